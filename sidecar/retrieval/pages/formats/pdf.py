"""Reads a PDF. It holds only characters and their places, so paragraphs, headings and code are told by their looks."""

import ctypes
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import pypdfium2  # type: ignore[import-untyped]
import pypdfium2.raw as pdfium  # type: ignore[import-untyped]
from msgspec import Struct

from sidecar.evidence.document import Block, BlockKind, Document
from sidecar.retrieval.pages.formats.dates import iso_date
from sidecar.retrieval.pages.formats.errors import Unreadable
from sidecar.retrieval.pages.formats.limits import MAX_CHARACTERS

HEADING_SIZE = 1.15  # times the size of the body's type
MAX_HEADING = 120  # characters
MAX_INDENT = 120

_BREAK = "\ufffe"  # PDFium puts this for a hyphen that ends a line, and joins the two lines
_BROKEN_WORD = re.compile(rf"\b(\w*+){_BREAK}(?=(\w*))")
_FIXED_WIDTH = re.compile(rb"(?i)mono(?!type)|courier|consol|menlo|typewriter|code|cmtt|sftt|txtt|nimbusmon")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_ITEM = re.compile(r"(?:[•◦▪‣●\uf0b7]\s?|[\u2013-]\s|(\d{1,3})[.)]\s)")


class PrintedLine(Struct, frozen=True):
    text: str
    left: float
    top_baseline: float
    bottom_baseline: float  # lower than the top one where a hyphen joined two lines
    size: float
    pitch: float  # the width of each character if the font is a typewriter's, and else 0


def read_pdf(body: bytes) -> Document:
    with closing(_open(body)) as pdf:
        pages: list[list[PrintedLine]] = []
        room = MAX_CHARACTERS
        while len(pages) < len(pdf) and room > 0:
            pages.append(_lines_of_page(pdf, len(pages)))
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

    blocks = []
    for number, page in enumerate(pages, 1):
        if page:
            blocks.append(Block("heading", f"Page {number}", level=1, anchors=(f"page={number}",)))
            blocks += _blocks_of(page, body_size, compounds)
    return Document(title, date, tuple(blocks), is_cut)


def _open(body: bytes) -> pypdfium2.PdfDocument:
    try:
        return pypdfium2.PdfDocument(body)
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == pdfium.FPDF_ERR_PASSWORD
        raise Unreadable("broken", "the PDF needs a password" if is_locked else "the PDF is damaged") from error


def _lines_of_page(pdf: pypdfium2.PdfDocument, index: int) -> list[PrintedLine]:
    with closing(pdf[index]) as page, closing(page.get_textpage()) as characters:
        lines = []
        start = 0  # PDFium counts in UTF-16
        for text in characters.get_text_range(errors="replace").split("\r\n"):
            if words := text.strip():
                first = start + len(text) - len(text.lstrip())
                lines.append(_measure(characters.raw, text.rstrip(), first, first + _units(words) - 1))
            start += _units(text) + 2
        return lines


def _units(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def _measure(characters: object, text: str, first: int, last: int) -> PrintedLine:
    """Looks at three characters only, since each question to PDFium takes time."""
    first, middle, last = (
        pdfium.FPDFText_GetCharIndexFromTextIndex(characters, at) for at in (first, (first + last) // 2, last)
    )
    left, top, bottom = ctypes.c_double(), ctypes.c_double(), ctypes.c_double()
    pdfium.FPDFText_GetCharOrigin(characters, last, left, bottom)
    pdfium.FPDFText_GetCharOrigin(characters, first, left, top)
    size = min(_size_of(characters, first), _size_of(characters, last))
    pitch = 0.0
    # A space that PDFium put between two words has no font.
    fonts = filter(None, (_font_of(characters, at) for at in (first, middle, last)))
    if _FIXED_WIDTH.search(next(fonts, b"")) and all(map(_FIXED_WIDTH.search, fonts)):
        box = pdfium.FS_RECTF()
        pdfium.FPDFText_GetLooseCharBox(characters, first, box)
        pitch = box.right - box.left
    return PrintedLine(text.strip(), left.value, top.value, bottom.value, size, pitch)


def _size_of(characters: object, index: int) -> float:
    matrix = pdfium.FS_MATRIX()
    pdfium.FPDFText_GetMatrix(characters, index, matrix)
    scale = abs(complex(matrix.c, matrix.d))
    return float(round(pdfium.FPDFText_GetFontSize(characters, index) * scale, 1))


def _font_of(characters: object, index: int) -> bytes:
    name = ctypes.create_string_buffer(128)
    pdfium.FPDFText_GetFontInfo(characters, index, name, len(name), None)
    return name.value


def _blocks_of(page: list[PrintedLine], body_size: float, compounds: set[str]) -> Iterator[Block]:
    lengths = sorted(len(line.text) for line in page if _BREAK not in line.text) or [0]
    full_length = lengths[len(lengths) * 4 // 5]
    for kind, run in groupby(page, lambda line: _kind_of(line, body_size)):
        if kind == "code":
            yield Block("code", _as_code(list(run)))
            continue
        for lines in _paragraphs(list(run), 0 if kind == "heading" else full_length):
            text = _mend_hyphens(" ".join(" ".join(line.text for line in lines).split()), compounds)
            if not text.isascii():
                text = text.translate(_LIGATURES)
            if kind == "heading":
                yield Block("heading", text, level=2)
            elif (item := _ITEM.match(text)) and text[item.end() :]:
                yield Block("item", text[item.end() :], level=1, marker=f"{item[1]}." if item[1] else "-")
            else:
                yield Block("paragraph", text)


def _kind_of(line: PrintedLine, body_size: float) -> BlockKind:
    if line.size > HEADING_SIZE * body_size and 2 < len(line.text) < MAX_HEADING:
        return "heading"
    return "code" if line.pitch > 0 else "paragraph"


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
    if drop > 1.7 * line.size or _ITEM.match(line.text):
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
    return code.replace(_BREAK, "-\n")


def _mend_hyphens(text: str, compounds: set[str]) -> str:
    """A word that was broken at a line's end is joined, unless the document spells it with a hyphen elsewhere."""

    def mend(broken: re.Match[str]) -> str:
        head, tail = broken.groups()
        is_compound = f"{head}-{tail}".lower() in compounds or not tail.isalpha() or tail.istitle()
        return f"{head}-" if is_compound else head

    return _BROKEN_WORD.sub(mend, text).replace(_BREAK, "-") if _BREAK in text else text
