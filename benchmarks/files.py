"""A report of so many pages, in each format that the sidecar reads. Only its last page has the answer."""

import io
import random
import textwrap
from functools import cache
from html import escape
from itertools import zip_longest
from typing import NamedTuple

import docx
import openpyxl
import pptx

from benchmarks.pages import FACT, words
from tests.retrieval.pages.formats import pdfs

QUESTION = "What does the harbourmaster expect?"


class Page(NamedTuple):
    """About 2,500 characters, as on a printed page."""

    heading: str
    paragraphs: list[str]
    rows: list[list[str]]


@cache
def make(format, count):
    dice = random.Random(count)

    def paragraph():
        return " ".join(f"{words(dice, 14).capitalize()}." for _ in range(5))

    def row():
        return [words(dice, 2), str(dice.randrange(1000)), str(dice.randrange(1000))]

    pages = [
        Page(
            f"Chapter {number}", [paragraph() for _ in range(4)], [["Pier", "High", "Low"], *(row() for _ in range(8))]
        )
        for number in range(1, count + 1)
    ]
    pages[-1].paragraphs.insert(0, f"On Friday {FACT.decode()}.")
    return WRITERS[format](pages)


def html(pages):
    pieces = ["<!doctype html><title>Report</title><main>"]
    for number, page in enumerate(pages, 1):
        rows = "".join(f"<tr><td>{'<td>'.join(map(escape, row))}" for row in page.rows)
        pieces += [f'<h2 id="page-{number}">{page.heading}</h2>', *(f"<p>{text}" for text in page.paragraphs)]
        pieces.append(f"<table>{rows}</table>")
    return "\n".join(pieces).encode()


def markdown(pages):
    pieces = []
    for page in pages:
        header, *rows = (f"| {' | '.join(row)} |" for row in page.rows)
        pieces += [f"## {page.heading}", *page.paragraphs, "\n".join([header, "|---|---|---|", *rows])]
    return "\n\n".join(pieces).encode()


def text(pages):
    return "\n\n".join(line for page in pages for line in (page.heading, *page.paragraphs)).encode()


def pdf(pages):
    def lines(page):
        wrapped = [line for paragraph in page.paragraphs for line in textwrap.wrap(paragraph, 90)]
        texts = [page.heading, *wrapped, *map("   ".join, page.rows)]
        return [pdfs.line(text, 740 - 13 * place) for place, text in enumerate(texts)]

    return pdfs.pdf(*map(lines, pages))


def word(pages):
    document = docx.Document()
    for page in pages:
        document.add_heading(page.heading)
        for paragraph in page.paragraphs:
            document.add_paragraph(paragraph)
        _fill(document.add_table(len(page.rows), 3), page.rows)
    return _saved(document)


def powerpoint(pages):
    deck = pptx.Presentation()
    for page in pages:
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text, slide.placeholders[1].text = page.heading, "\n".join(page.paragraphs)
        _fill(slide.shapes.add_table(len(page.rows), 3, 0, 0, 10**6, 10**6).table, page.rows)
    return _saved(deck)


def excel(pages):
    book = openpyxl.Workbook()
    book.active.append(["Pier", "High", "Low", "Remark"])
    for page in pages:
        for row, remark in zip_longest(page.rows[1:], page.paragraphs):
            book.active.append([*row, remark])
    return _saved(book)


def _fill(table, rows):
    for row, values in zip(table.rows, rows, strict=True):
        for cell, value in zip(row.cells, values, strict=True):
            cell.text = value


def _saved(file):
    data = io.BytesIO()
    file.save(data)
    return data.getvalue()


WRITERS = {
    "html": html,
    "markdown": markdown,
    "text": text,
    "pdf": pdf,
    "docx": word,
    "pptx": powerpoint,
    "xlsx": excel,
}
# The others are known by their first bytes.
CONTENT_TYPES = {"html": "text/html", "markdown": "text/markdown", "text": "text/plain"}
