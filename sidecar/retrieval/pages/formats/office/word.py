"""Reads a Word file as it looks with its tracked changes accepted."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from sidecar.evidence.document import Block
from sidecar.evidence.line import Line, link_target
from sidecar.evidence.text import raised
from sidecar.retrieval.pages.formats.grid import Cell, table_of
from sidecar.retrieval.pages.formats.office.package import Package, attribute, number

MAX_COLUMNS = 63  # as in Word

_UNREAD = ("del", "moveFrom", "Fallback", "pPr")  # a Fallback repeats its neighbour for older programs
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MATH_SIGNS = {"sup": "^", "sub": "_", "den": "/", "num": ""}
_CODE_STYLE = re.compile(r"\bcode\b|preformatted|verbatim")
_FIXED_WIDTH = re.compile(r"Mono\b|Courier|Consolas|Menlo")
_OFF = ("0", "false", "off")


def read_word(package: Package, name: str) -> Iterator[Block]:
    reader = _Reader(package, name)
    # Each line of a listing is a paragraph.
    for kind, run in groupby(reader.blocks_of(package.part(name)), lambda block: block.kind):
        if kind != "code":
            yield from run
        elif (code := "\n".join(block.text for block in run)).strip():
            yield Block("code", code.lstrip("\n").rstrip())
    for notes in filter(package.names.__contains__, ("word/footnotes.xml", "word/endnotes.xml")):
        yield from (
            block for block in _Reader(package, notes).blocks_of(package.part(notes)) if block.text or block.rows
        )


class _Reader:
    def __init__(self, package: Package, name: str) -> None:
        self._targets = package.targets(name)
        self._styles = {attribute(style, "styleId"): style for style in package.part("word/styles.xml")}
        numbering = package.part("word/numbering.xml")
        kinds = {attribute(kind, "abstractNumId"): kind for kind in numbering.iterfind("abstractNum")}
        self._lists = {
            attribute(each, "numId"): kinds.get(_value(each, "abstractNumId")) for each in numbering.iterfind("num")
        }
        self._counts: dict[str, dict[int, int]] = {}  # the last number at each level of each list

    def blocks_of(self, parent: Element) -> Iterator[Block]:
        for child in parent:
            if child.tag == "p":
                yield from self._paragraph(child)
                for box in _outermost(child, "txbxContent"):
                    yield from self.blocks_of(box)
            elif child.tag == "tbl":
                yield from self._table(child)
            elif child.tag not in _UNREAD:
                yield from self.blocks_of(child)

    def _paragraph(self, paragraph: Element) -> Iterator[Block]:
        line = Line()
        self._add_text(paragraph, line)
        style = self._styles.get(_value(paragraph, "pPr/pStyle"), Element("style"))
        style_name = _value(style, "name").lower()  # Word keeps its own styles' names in English
        if _CODE_STYLE.search(style_name) or _is_typewritten(paragraph):
            yield Block("code", line.text_from(0))
            return
        text, links = line.finish()
        if not text:
            return
        anchors = tuple(attribute(mark, "name") for mark in paragraph.iter("bookmarkStart"))
        block = Block("paragraph", text, anchors=anchors, links=links)
        listing = paragraph.find("pPr/numPr")
        if listing is None:
            listing = style.find("pPr/numPr")
        if level := _heading_level(paragraph, style, style_name):
            yield replace(block, kind="heading", level=level)
        elif listing is not None and _value(listing, "numId") in self._lists:
            depth = min(number(_value(listing, "ilvl"), 0), 8)
            yield replace(block, kind="item", level=depth + 1, marker=self._marker(_value(listing, "numId"), depth))
        else:
            yield block

    def _marker(self, list_id: str, depth: int) -> str:
        kind = self._lists[list_id]
        levels = [] if kind is None else kind.findall("lvl")
        if depth >= len(levels) or _value(levels[depth], "numFmt") in ("bullet", "none"):
            return "-"
        counts = {level: count for level, count in self._counts.get(list_id, {}).items() if level <= depth}
        counts[depth] = counts.get(depth, number(_value(levels[depth], "start"), 1) - 1) + 1
        self._counts[list_id] = counts
        return f"{counts[depth]}."

    def _add_text(self, parent: Element, line: Line) -> None:
        for child in parent:
            if child.tag == "r":
                line.pieces.append(_text_of_run(child, line.pieces[-1][-1:] if line.pieces else ""))
            elif child.tag == "hyperlink":
                line.set_link(link_target(self._targets.get(attribute(child, "id"), ""), ""))
                self._add_text(child, line)
                line.set_link("")
            elif child.tag in _MATH_SIGNS:
                term = "".join(text.text or "" for text in child.iter("t"))
                line.pieces.append(term and _MATH_SIGNS[child.tag] + (term if term.isalnum() else f"({term})"))
            elif child.tag not in _UNREAD:
                self._add_text(child, line)

    def _table(self, table: Element) -> Iterator[Block]:
        rows = list(_outermost(table, "tr"))
        if max((len(list(_outermost(row, "tc"))) for row in rows), default=0) < 2:  # only a frame around some text
            for row in rows:
                yield from self.blocks_of(row)
            return
        cells = []
        above: dict[int, str] = {}
        for row in rows:
            column = min(number(_value(row, "trPr/gridBefore"), 0), MAX_COLUMNS)
            cells.append([Cell("")] * column)
            for cell in _outermost(row, "tc"):
                merge = cell.find("tcPr/vMerge")
                if merge is None or attribute(merge, "val") == "restart":
                    above[column] = " ".join(" ".join(map(_words_of, self.blocks_of(cell))).split())
                span = min(number(_value(cell, "tcPr/gridSpan"), 1), MAX_COLUMNS) or 1
                cells[-1].append(Cell(above.get(column, ""), span))
                column += span
        marked = sum(row.find("trPr/tblHeader") is not None for row in rows)
        if block := table_of(cells, marked or 1):
            yield block


def _text_of_run(run: Element, before: str) -> str:
    text = "".join((child.text or "") if child.tag == "t" else _CHARACTERS.get(child.tag, "") for child in run)
    looks = run.find("rPr")
    if looks is None or not text.strip():
        return text
    if _is_on(looks, "vanish"):
        return ""
    if _is_on(looks, "strike") or _is_on(looks, "dstrike"):
        return f" ~~{text.strip()}~~ "
    place = _value(looks, "vertAlign")
    if place in ("superscript", "subscript"):
        return raised(place[:3], text.strip(), before, "") + " " * text.endswith(" ")
    return text


def _heading_level(paragraph: Element, style: Element, style_name: str) -> int:
    if named := re.fullmatch(r"title|heading (\d)", style_name):
        return max(1, min(int(named[1] or 1), 6))
    outline = number(_value(paragraph, "pPr/outlineLvl") or _value(style, "pPr/outlineLvl"), 9)  # 9 is body text
    return min(outline + 1, 6) if outline < 9 else 0


def _is_typewritten(paragraph: Element) -> bool:
    runs = paragraph.findall("r")
    return bool(runs) and all(_FIXED_WIDTH.search(attribute(run.find("rPr/rFonts"), "ascii")) for run in runs)


def _words_of(block: Block) -> str:
    return block.text or "; ".join(map(" ".join, block.rows))


def _outermost(parent: Element, tag: str) -> Iterator[Element]:
    for child in parent:
        if child.tag == tag:
            yield child
        elif len(child) and child.tag not in _UNREAD:
            yield from _outermost(child, tag)


def _value(element: Element, path: str) -> str:
    return attribute(element.find(path), "val")


def _is_on(looks: Element, name: str) -> bool:
    return looks.find(name) is not None and _value(looks, name) not in _OFF
