"""Reads a PDF. It holds only characters and their places, so each kind of block is told by its looks."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import pypdfium2  # type: ignore[import-untyped]
import pypdfium2.raw as pdfium  # type: ignore[import-untyped]

from sidecar.evidence.document import Block, BlockKind, Document
from sidecar.retrieval.dates import iso_date
from sidecar.retrieval.pages.formats.errors import Unreadable
from sidecar.retrieval.pages.formats.limits import MAX_CHARACTERS
from sidecar.retrieval.pages.formats.pdf.lines import BREAK, PrintedLine, lines_of_page
from sidecar.retrieval.pages.formats.pdf.margins import without_page_numbers
from sidecar.retrieval.pages.formats.pdf.tables import table_of_lines, with_wrapped_cells

HEADING_SIZE = 1.15  # times the size of the body's type
MAX_HEADING = 120  # characters
CARRIED_HEADINGS = 2
MAX_INDENT = 120

_BROKEN_WORD = re.compile(rf"\b(\w*+){BREAK}(?=(\w*))")
_ITEM = re.compile(r"(?:[•◦▪‣●\uf0b7]\s?|[\u2013-]\s|(\d{1,3})[.)]\s)")


def read_pdf(body: bytes) -> Document:
    with closing(_open(body)) as pdf:
        pages: list[list[PrintedLine]] = []
        room = MAX_CHARACTERS
        while len(pages) < len(pdf) and room > 0:
            pages.append(lines_of_page(pdf, len(pages)))
            room -= sum(len(line.text) for line in pages[-1])
        is_cut = len(pages) < len(pdf)
        title = pdf.get_metadata_value("Title")
        date = iso_date(pdf.get_metadata_value("CreationDate"))

    lines = [line for page in pages for line in page]
    if not lines:
        raise Unreadable("shell", "the PDF holds only pictures")
    sizes: Counter[float] = Counter()
    for line in lines:
        sizes[line.size] += len(line.text)
    body_size = sizes.most_common(1)[0][0]
    compounds = {word.strip(".,;:()").lower() for line in lines if "-" in line.text for word in line.text.split()}
    pages = [with_wrapped_cells(page) for page in without_page_numbers(pages, body_size)]
    return Document(title, date, tuple(_blocks_by_page(pages, body_size, compounds)), is_cut)


def _blocks_by_page(pages: list[list[PrintedLine]], body_size: float, compounds: set[str]) -> list[Block]:
    """Each page opens with its number, and then with the headings of the section that goes on there."""
    pages_by_size = Counter(
        size for page in pages for size in {line.size for line in page if _kind_of(line, body_size) == "heading"}
    )
    # A size that only one page of many has is a cover's. It ranks lowest, so that it heads no later section.
    sizes = sorted(pages_by_size, key=lambda size: (pages_by_size[size] > 1 or len(pages) < 10, size), reverse=True)
    levels = {size: min(2 + rank, 6) for rank, size in enumerate(sizes)}

    blocks: list[Block] = []
    section: list[Block] = []  # the headings that are open
    for number, page in enumerate(pages, 1):
        if not page:
            continue
        blocks.append(Block("heading", f"Page {number}", level=1, anchors=(f"page={number}",)))
        is_top = True
        for block in _blocks_of(page, body_size, levels, compounds):
            if block.kind == "heading":
                section = [heading for heading in section if heading.level < block.level]
            if is_top:
                blocks += section[-CARRIED_HEADINGS:]
                is_top = False
            blocks.append(block)
            if block.kind == "heading":
                section.append(block)
    return blocks


def _open(body: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(body)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pdfium.FPDF_ERR_PASSWORD
        raise Unreadable("broken", "the PDF needs a password" if is_locked else "the PDF is damaged") from error


def _blocks_of(
    page: list[PrintedLine], body_size: float, levels: dict[float, int], compounds: set[str]
) -> Iterator[Block]:
    lengths = sorted(len(line.text) for line in page if BREAK not in line.text) or [0]
    full_length = lengths[len(lengths) * 4 // 5]
    for kind, run in groupby(page, lambda line: _kind_of(line, body_size)):
        if kind == "code":
            yield Block("code", _as_code(list(run)))
            continue
        if kind == "table":
            yield table_of_lines(list(run))
            continue
        for lines in _paragraphs(list(run), 0 if kind == "heading" else full_length):
            text = _mend_hyphens(" ".join(" ".join(line.text for line in lines).split()), compounds)
            if kind == "heading":
                yield Block("heading", text, level=levels[lines[0].size])
            elif (item := _ITEM.match(text)) and text[item.end() :]:
                yield Block("item", text[item.end() :], level=1, marker=f"{item[1]}." if item[1] else "-")
            else:
                yield Block("paragraph", text)


def _kind_of(line: PrintedLine, body_size: float) -> BlockKind:
    if line.size > HEADING_SIZE * body_size and 2 < len(line.text) < MAX_HEADING:
        return "heading"
    return "code" if line.pitch > 0 else "table" if line.cells else "paragraph"


def _paragraphs(lines: list[PrintedLine], full_length: int) -> Iterator[list[PrintedLine]]:
    paragraph = [lines[0]]
    for line in lines[1:]:
        if _continues(paragraph[-1], line, full_length):
            paragraph.append(line)
        else:
            yield paragraph
            paragraph = [line]
    yield paragraph


def _continues(above: PrintedLine, line: PrintedLine, full_length: int) -> bool:
    """A table's rows and a list's entries stay apart, so that no value moves to another's name."""
    drop = above.bottom_baseline - line.top_baseline
    if drop > 1.7 * line.size or _ITEM.match(line.text) or (not full_length and line.size != above.size):
        return False
    if abs(drop) < line.size / 2:  # PDFium also ends a line at a raised or lowered character
        return True
    last_word = above.text.rpartition(" ")[2]
    is_full = len(above.text) >= 0.75 * full_length
    return is_full and (not full_length or not last_word[-1].isdigit() or line.text[0].islower())


def _as_code(lines: list[PrintedLine]) -> str:
    """A PDF indents by moving the pen, so the spaces are worked out from where each line starts."""
    margin = min(line.left for line in lines)
    indents = (min(round((line.left - margin) / line.pitch), MAX_INDENT) for line in lines)
    code = "\n".join(" " * indent + line.text for indent, line in zip(indents, lines, strict=True))
    return code.replace(BREAK, "-\n")


def _mend_hyphens(text: str, compounds: set[str]) -> str:
    """A word that was broken at a line's end is joined, unless the document spells it with a hyphen elsewhere."""

    def mend(broken: re.Match[str]) -> str:
        head, tail = broken.groups()
        is_compound = f"{head}-{tail}".lower() in compounds or not tail.isalpha() or tail.istitle()
        return f"{head}-" if is_compound else head

    return _BROKEN_WORD.sub(mend, text).replace(BREAK, "-") if BREAK in text else text
