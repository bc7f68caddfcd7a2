"""Reads a Word file as it looks with its tracked changes accepted."""

import re
from collections.abc import Iterator
from itertools import groupby
from xml.etree.ElementTree import Element

from msgspec.structs import replace

from sidecar.evidence.document import Block
from sidecar.evidence.line import Line, link_target
from sidecar.retrieval.pages.formats.grid import Cell, table_of
from sidecar.retrieval.pages.formats.office.formulas import formula
from sidecar.retrieval.pages.formats.office.numbering import BULLET, Numbering
from sidecar.retrieval.pages.formats.office.package import Package, attribute, number, value_at
from sidecar.retrieval.pages.formats.office.runs import Look, add_runs
from sidecar.retrieval.pages.formats.office.symbols import in_font

MAX_COLUMNS = 63  # as in Word

_UNREAD = ("del", "moveFrom", "Fallback", "pPr")  # a Fallback repeats its neighbour for older programs
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_PLACES: dict[str, Look] = {"superscript": "sup", "subscript": "sub"}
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
        self._numbering = Numbering(package.part("word/numbering.xml"))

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
        style = self._styles.get(value_at(paragraph, "pPr/pStyle"), Element("style"))
        style_name = value_at(style, "name").lower()  # Word keeps its own styles' names in English
        if _CODE_STYLE.search(style_name) or _is_typewritten(paragraph):
            yield Block("code", line.text_from(0))
            return
        text, links = line.finish()
        list_id, listed_depth = (
            value_at(paragraph, path) or value_at(style, path) for path in ("pPr/numPr/numId", "pPr/numPr/ilvl")
        )
        depth = min(number(listed_depth, 0), 8)
        is_deleted = paragraph.find("pPr/rPr/del") is not None and not text
        marker = "" if is_deleted else self._numbering.next_marker(list_id, depth)  # an empty item counts too
        if not text:
            return
        anchors = tuple(attribute(mark, "name") for mark in paragraph.iter("bookmarkStart"))
        block = Block("paragraph", text, anchors=anchors, links=links)
        if level := _heading_level(paragraph, style, style_name):
            if marker not in ("", BULLET):
                block = replace(block, text=f"{marker} {text}", links=())
            yield replace(block, kind="heading", level=level)
        elif marker:
            yield replace(block, kind="item", level=depth + 1, marker=marker)
        else:
            yield block

    def _add_text(self, parent: Element, line: Line) -> None:
        children = (child for child in parent if len(child))  # an empty one, such as a bookmark, parts no runs
        for look, run in groupby(children, lambda child: _look_of(child) if child.tag == "r" else None):
            if look is not None:
                add_runs(line, "".join(map(_text_of_run, run)), look)
                continue
            for child in run:
                if child.tag == "hyperlink":
                    line.set_link(link_target(self._targets.get(attribute(child, "id"), ""), ""))
                    self._add_text(child, line)
                    line.set_link("")
                elif child.tag == "oMath":
                    line.pieces.append(formula(child))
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
            column = min(number(value_at(row, "trPr/gridBefore"), 0), MAX_COLUMNS)
            cells.append([Cell("")] * column)
            for cell in _outermost(row, "tc"):
                merge = cell.find("tcPr/vMerge")
                if merge is None or attribute(merge, "val") == "restart":
                    above[column] = " ".join(" ".join(map(_words_of, self.blocks_of(cell))).split())
                span = min(number(value_at(cell, "tcPr/gridSpan"), 1), MAX_COLUMNS) or 1
                cells[-1].append(Cell(above.get(column, ""), span))
                column += span
        marked = sum(row.find("trPr/tblHeader") is not None for row in rows)
        if block := table_of(cells, marked or 1):
            yield block


def _text_of_run(run: Element) -> str:
    text = "".join(map(_characters_of, run))
    looks = run.find("rPr")
    if looks is None or not text.strip():
        return text
    return "" if _is_on(looks, "vanish") else in_font(text, attribute(looks.find("rFonts"), "ascii"))


def _look_of(run: Element) -> Look:
    looks = run.find("rPr")
    if looks is None:
        return ""
    if _is_on(looks, "strike") or _is_on(looks, "dstrike"):
        return "struck"
    return _PLACES.get(value_at(looks, "vertAlign"), "")


def _characters_of(element: Element) -> str:
    if element.tag == "sym" and re.fullmatch("[0-9A-Ca-cFf][0-9A-Fa-f]{3}", code := attribute(element, "char")):
        return in_font(chr(int(code, 16)), attribute(element, "font"))
    return (element.text or "") if element.tag == "t" else _CHARACTERS.get(element.tag, "")


def _heading_level(paragraph: Element, style: Element, style_name: str) -> int:
    if named := re.fullmatch(r"title|heading (\d)", style_name):
        return max(1, min(int(named[1] or 1), 6))
    outline = number(value_at(paragraph, "pPr/outlineLvl") or value_at(style, "pPr/outlineLvl"), 9)  # 9 is body text
    return min(outline + 1, 6) if outline < 9 else 0


def _is_typewritten(paragraph: Element) -> bool:
    runs = paragraph.findall("r")
    return bool(runs) and all(_FIXED_WIDTH.search(attribute(run.find("rPr/rFonts"), "ascii")) for run in runs)


def _words_of(block: Block) -> str:
    if block.marker not in ("", BULLET):
        return f"{block.marker} {block.text}"
    return block.text or "; ".join(map(" ".join, block.rows))


def _outermost(parent: Element, tag: str) -> Iterator[Element]:
    for child in parent:
        if child.tag == tag:
            yield child
        elif len(child) and child.tag not in _UNREAD:
            yield from _outermost(child, tag)


def _is_on(looks: Element, name: str) -> bool:
    return looks.find(name) is not None and value_at(looks, name) not in _OFF
