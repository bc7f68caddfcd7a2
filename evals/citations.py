"""Do the links lead to a source that supports their sentence? Judged answers go through the sidecar's own filter."""

import gzip
import re
import sys
import time
from collections import Counter

import msgspec

from evals.harness import print_table
from sidecar.citations.attribution import Attributor
from sidecar.citations.linker import CitationLinker
from sidecar.citations.sentences import FULL_STOPS
from sidecar.evidence.sources import Evidence, Source, Sources

ENDING = re.compile(rf"[{FULL_STOPS}]*[\"\u201d)]?\s*\Z")
LIST_MARKER = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)])\s+|")
TOKEN = re.compile(r"\s?\w+|.", re.DOTALL)


class Page(msgspec.Struct):
    title: str
    text: str


class Sentence(msgspec.Struct):
    text: str
    marks: list[int]  # what the system that wrote it cited
    supported_by: list[int]
    not_supported_by: list[int]
    verdict: str | None  # against all the sources together

    @property
    def is_judged(self):
        return bool(self.marks) and set(self.marks) <= {*self.supported_by, *self.not_supported_by}


class Answer(msgspec.Struct):
    question: str
    system: str
    sources: list[Page]
    sentences: list[Sentence]


def ending_with(text, numbers):
    marks = "".join(f"[{number}]" for number in numbers)
    end = ENDING.search(text).start()
    return f"{text[:end]} {marks}{text[end:]}" if marks else text


def opening_with_one(text):
    start = LIST_MARKER.match(text).end()
    return f"{text[:start]}According to [1], {text[start:]}"


HABITS = {
    "no marks": lambda sentence: sentence.text,
    "`[1]` each time": lambda sentence: ending_with(sentence.text, [1]),
    '"According to [1]," each time': lambda sentence: opening_with_one(sentence.text),
    "its own marks": lambda sentence: ending_with(sentence.text, sentence.marks),
}


def load(path):
    """ExpertQA's `post_hoc` systems wrote first and looked for sources later, which no model here does."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        answers = msgspec.json.Decoder(Answer).decode_lines(file.read())
    return [answer for answer in answers if not answer.system.startswith("post_hoc")]


def links_of(answer, habit):
    """For each sentence, the numbers that it links to. Each stands on a line of its own, and is fed token by token."""
    sources = Sources()
    pages = enumerate(answer.sources, 1)
    sources.restore(Evidence("", tuple(Source(n, page.title, f"https://{n}.example/", page.text) for n, page in pages)))
    linker = CitationLinker(Attributor(sources, lambda *roles: [(0, answer.question)]), adds_links=True)
    linked = []
    for sentence in answer.sentences:
        known = len(linker.citations)
        for token in TOKEN.findall(habit(sentence).strip() + "\n\n"):
            linker.feed(token)
        linked.append({citation.source.number for citation in linker.citations[known:]})
    return linked


def count(answers, habit):
    counts = Counter()
    for answer in answers:
        for sentence, linked in zip(answer.sentences, links_of(answer, habit), strict=True):
            right = linked & set(sentence.supported_by)
            counts["sentences"] += 1
            if sentence.is_judged:
                counts.update(judged=1, links=len(linked), right_links=len(right))
                counts.update(supported=bool(sentence.supported_by), found=bool(right))
            if sentence.verdict == "unsupported":
                counts.update(unsupported=1, unsupported_linked=bool(linked))
    return counts


def percent(part, whole):
    return f"{100 * part / whole:.1f}" if whole else ""


async def run(paths):
    rows = []
    for path in paths:
        try:
            answers = load(path)
        except (OSError, EOFError, ValueError) as error:
            sys.exit(f"Cannot read {path}: {error}")
        for label, habit in HABITS.items():
            started = time.process_time()
            counts = count(answers, habit)
            milliseconds = 1000 * (time.process_time() - started) / max(counts["sentences"], 1)
            precision = percent(counts["right_links"], counts["links"])
            recall = percent(counts["found"], counts["supported"])
            gained = percent(counts["unsupported_linked"], counts["unsupported"]) if label == "no marks" else ""
            name = path.name.partition(".")[0]
            rows.append([name, label, counts["judged"], precision, recall, gained, f"{milliseconds:.2f}"])
    head = ["Set", "The model writes", "Judged", "Precision", "Recall", "Unsupported, and linked", "ms a sentence"]
    print_table(head, rows)
