"""Asks PDFium for a page's lines: their text, place and type. Each question takes time, so few are asked."""

import ctypes
import re
from contextlib import closing

import pypdfium2  # type: ignore[import-untyped]
import pypdfium2.raw as pdfium  # type: ignore[import-untyped]
from msgspec import Struct

from sidecar.evidence.text import raised

BREAK = "\ufffe"  # PDFium puts this for a hyphen that ends a line, and joins the two lines
# In units of the type's size:
WIDE_LINE = 0.48  # its width for each character. Prose is narrower, so only such a line is searched for gaps
CELL_GAP = 1.8  # from the start of a word's last character to the next word
MIN_RISE = 0.2  # of an exponent above its number

_FIXED_WIDTH = re.compile(rb"(?i)mono(?!type)|courier|consol|menlo|typewriter|code|cmtt|sftt|txtt|nimbusmon")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_SPACE = re.compile(" +")
_FIGURE = re.compile(r"\d(?:[.,\u2212\u2013-]?\d)++")
_BULLET = re.compile(r"\W|\(?\w{1,2}[.)]|[\d.]+\.\d*")


class PrintedCell(Struct, frozen=True):
    text: str
    left: float
    right: float


class PrintedLine(Struct, frozen=True):
    text: str
    left: float
    top_baseline: float
    bottom_baseline: float  # lower than the top one where a hyphen joined two lines
    size: float
    pitch: float  # the width of each character if the font is a typewriter's, and else 0
    cells: tuple[PrintedCell, ...]  # if wide gaps part it, as they do a table's row


def lines_of_page(pdf: pypdfium2.PdfDocument, index: int) -> list[PrintedLine]:
    with closing(pdf[index]) as page, closing(page.get_textpage()) as characters:
        ruler = _Ruler(characters.raw)
        lines = []
        start = 0
        for text in characters.get_text_range(errors="replace").split("\r\n"):
            if words := text.strip():
                lines.append(ruler.measure(words, start + len(text) - len(text.lstrip())))
            start += _units(text) + 2
        return lines


class _Ruler:
    """Measures one page's characters."""

    def __init__(self, characters: object) -> None:
        self._characters = characters
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._matrix = pdfium.FS_MATRIX()
        self._font_name = ctypes.create_string_buffer(128)
        self._last_size = 0.0

    def measure(self, text: str, start: int) -> PrintedLine:
        """`start` is where the line stands in the page's text."""
        first = pdfium.FPDFText_GetCharIndexFromTextIndex(self._characters, start)
        last = pdfium.FPDFText_GetCharIndexFromTextIndex(self._characters, start + _units(text) - 1)
        (left, top), (right, bottom) = self._origin_of(first), self._origin_of(last)
        size = self._size_of(first)
        if size != self._last_size:  # it may only be a large initial, or a footnote's number
            size = self._last_size = self._size_of(last) if size < self._last_size else min(size, self._size_of(last))
        pitch = self._pitch_of(first, last)
        is_measurable = not pitch and last - first == len(text) - 1
        may_have_gaps = is_measurable and right - left > WIDE_LINE * size * len(text)
        cells = self._cells_of(text, first, size) if may_have_gaps else ()
        words = self._words_of(text, first, size) if is_measurable else _spelt_out(text)
        return PrintedLine(words, left, top, bottom, size, pitch, cells)

    def _words_of(self, text: str, first: int, size: float) -> str:
        """Keeps an exponent or a footnote's number apart from the number before it, or 2^31 would read as 231."""

        def with_exponent(figure: re.Match[str]) -> str:
            start, end = first + figure.start(), first + figure.end()
            floor = self._origin_of(start)[1] + MIN_RISE * size
            if self._origin_of(end - 1)[1] <= floor or self._size_of(end - 1) >= self._size_of(start):
                return figure[0]
            place = next(at - start for at in range(start, end) if self._origin_of(at)[1] > floor)
            return figure[0][:place] + raised("sup", figure[0][place:].replace("\u2013", "-"), "", "")

        return _spelt_out(_FIGURE.sub(with_exponent, text))

    def _cells_of(self, text: str, first: int, size: float) -> tuple[PrintedCell, ...]:
        cells = []
        start, left = 0, self._origin_of(first)[0]
        for space in _SPACE.finditer(text):
            before, after = self._origin_of(first + space.start() - 1)[0], self._origin_of(first + space.end())[0]
            if after - before > CELL_GAP * size:
                words = self._words_of(text[start : space.start()], first + start, size)
                cells.append(PrintedCell(words, left, before + size / 2))
                start, left = space.end(), after
        if not cells or (len(cells) == 1 and _BULLET.fullmatch(cells[0].text)):
            return ()
        words = self._words_of(text[start:], first + start, size)
        cells.append(PrintedCell(words, left, self._origin_of(first + len(text) - 1)[0] + size / 2))
        return tuple(cells)

    def _origin_of(self, index: int) -> tuple[float, float]:
        pdfium.FPDFText_GetCharOrigin(self._characters, index, self._x, self._y)
        return self._x.value, self._y.value

    def _size_of(self, index: int) -> float:
        pdfium.FPDFText_GetMatrix(self._characters, index, self._matrix)
        scale = abs(complex(self._matrix.c, self._matrix.d))
        return float(round(pdfium.FPDFText_GetFontSize(self._characters, index) * scale, 1))

    def _pitch_of(self, first: int, last: int) -> float:
        for index in (first, (first + last) // 2, last):
            has_font = pdfium.FPDFText_GetFontInfo(self._characters, index, self._font_name, len(self._font_name), None)
            # A space that PDFium put between two words has no font.
            if (has_font or index == first) and not (has_font and _FIXED_WIDTH.search(self._font_name.value)):
                return 0
        box = pdfium.FS_RECTF()
        pdfium.FPDFText_GetLooseCharBox(self._characters, first, box)
        return float(box.right - box.left)


def _spelt_out(text: str) -> str:
    return text if text.isascii() else text.translate(_LIGATURES)


def _units(text: str) -> int:
    """PDFium counts in UTF-16."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2
