"""Is a page's content kept, and its clutter dropped? WCXB's pages are read as the workers read them."""

import gzip
import json
import re
import sys
import time
from collections import Counter
from statistics import fmean
from unittest import mock

import msgspec
from selectolax.lexbor import LexborHTMLParser

from evals.harness import print_table
from sidecar.retrieval.pages.formats import Refresh, Unreadable, read_document
from sidecar.retrieval.pages.formats.html import clutter

SPLITS = ("dev", "test")
HEAD = ["", "F1", "Precision", "Recall", "Pages that lose half", "CPU a page"]


class Page(msgspec.Struct):
    url: str
    body: bytes
    expected: Counter


class Score(msgspec.Struct):
    precision: float
    recall: float

    @property
    def f1(self):
        return 2 * self.precision * self.recall / (self.precision + self.recall or 1)


async def run(options):
    pages = load(options.wcxb, options.split, used_by(options.exclude) if options.exclude else set())
    if not pages:
        sys.exit(f"{options.wcxb} has no pages in {options.split}/ground-truth")
    rows = [measure("all the page's text", all_text, pages), measure("the sidecar", sidecar_text, pages)]
    for rule in clutter.RULES if options.each_rule else ():
        with mock.patch.object(clutter, "RULES", [other for other in clutter.RULES if other is not rule]):
            rows.append(measure(f"without {rule.__name__}", sidecar_text, pages))
    print(f"{len(pages)} pages of {options.split}/")
    print_table(HEAD, rows)


def load(folder, split, excluded):
    pages = []
    for file in sorted((folder / split / "ground-truth").glob("*.json")):
        if f"wcxb:{split}/{file.stem}" not in excluded:
            label = json.loads(file.read_bytes())
            body = gzip.decompress((folder / split / "html" / f"{file.stem}.html.gz").read_bytes())
            expected = words_of(label["ground_truth"].get("main_content") or "")
            pages.append(Page(label.get("url") or "https://page.example/", body, expected))
    return pages


def used_by(questions):
    return {page for line in questions.read_bytes().splitlines() for page in json.loads(line)["results"]}


def sidecar_text(page):
    try:
        return text_of(read_document(page.body, "text/html", "utf-8", page.url).blocks)
    except (Unreadable, Refresh):
        return ""


def all_text(page):
    tree = LexborHTMLParser(page.body.decode(errors="replace"))
    tree.strip_tags(["script", "style"])
    return tree.body.text(separator=" ") if tree.body else ""


def text_of(blocks):
    return "\n".join(" ".join([block.text, *map(" ".join, block.rows)]) for block in blocks)


def measure(name, read, pages):
    started = time.process_time()
    texts = [read(page) for page in pages]
    cpu_s = time.process_time() - started
    scores = [score(words_of(text), page.expected) for text, page in zip(texts, pages, strict=True)]
    return [
        name,
        f"{fmean(each.f1 for each in scores):.3f}",
        f"{fmean(each.precision for each in scores):.3f}",
        f"{fmean(each.recall for each in scores):.3f}",
        f"{fmean(each.recall < 0.5 for each in scores):.1%}",
        f"{1000 * cpu_s / len(pages):.1f} ms",
    ]


def words_of(text):
    return Counter(re.findall(r"\w+", text.lower()))


def score(found, expected):
    """WCXB's own measure: the words that both texts have, in any order."""
    if not (found and expected):
        return Score(1, 1) if found == expected else Score(0, 0)
    shared = (found & expected).total()
    return Score(shared / found.total(), shared / expected.total())
