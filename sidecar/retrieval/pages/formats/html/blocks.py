"""Walks a page's elements once, and writes down their blocks.

Nothing is judged to be clutter here. The walk notes which blocks each element holds, and `clutter.py` then chooses.
"""

import re
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace
from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block, BlockKind
from sidecar.evidence.line import Line, in_backticks, link_target
from sidecar.evidence.text import raised
from sidecar.retrieval.pages.formats.html import tables
from sidecar.retrieval.pages.formats.html.code import is_gutter, read_code
from sidecar.retrieval.pages.formats.html.mathml import formula

Attributes = dict[str, str | None]
# An element's handler runs up to its `yield`, then the children are read, and then the rest of it runs.
# A handler that ends without yielding has dealt with the children itself.
Steps = Iterator[None]

_UNREAD = frozenset(("-comment", "head", "template", "select", "datalist", "iframe", "video", "audio", "canvas", "rp"))
_BLOCKS = frozenset(
    """address article aside blockquote body caption center dialog div dl fieldset figcaption figure footer form header
    hgroup hr legend main nav noscript p section td th tr""".split()  # noqa: SIM905
)
_HIDING_STYLE = re.compile(r"display: ?none|visibility: ?hidden")
_KEEPS_SPACES = re.compile(r"white-space: ?pre(?![-\w])")
_FOOTNOTE = re.compile(r"\[(?:\d+|[a-z]+ [\w ]+)\]")  # [2], [note 2] or [citation needed]
_ICON = re.compile(r"(?<![a-z])(?:(check|checkmark|tick|yes)|cross|times|xmark|close|x|no)(?![a-z]|-[a-z]{4})")
MAX_BUTTON = 25  # characters; a longer label is a question that opens its answer


class Region(Struct):
    """An element, and the blocks that it holds: `blocks[start:end]`."""

    tag: str
    attributes: Attributes
    start: int
    end: int = 0

    @property
    def span(self) -> range:
        return range(self.start, self.end)


def is_hidden(attributes: Attributes) -> bool:
    if "hidden" in attributes or attributes.get("aria-hidden") == "true":
        return True
    style = attributes.get("style")
    return bool(style and _HIDING_STYLE.search(style))


class BlockReader:
    def __init__(self, url: str) -> None:
        self.blocks: list[Block] = []
        self.regions: list[Region] = []  # an element comes after those inside it
        self._url = url
        self._line = Line()
        self._anchors: list[str] = []  # these lead to the next block
        self._kind: BlockKind = "paragraph"
        self._level = 0
        self._marker = ""  # of the item whose first block is still to come
        self._lists: list[int | None] = []  # the next number of each open list; None for bullets
        self._term_depth = 0
        self._in_cell = False
        self._in_code = False
        self._is_struck = False

    def read(self, root: LexborNode) -> None:
        self._read_children(root)
        self._end_block()

    def _read_children(self, parent: LexborNode) -> None:
        """This keeps a stack of its own, because unclosed tags can nest deeper than Python may recurse."""
        open_elements: list[tuple[LexborNode, Steps | None]] = []
        node = parent.first_child
        while node is not None or open_elements:
            if node is None:
                node, steps = open_elements.pop()
                if steps is not None:
                    next(steps, None)
            elif (tag := node.tag or "") == "-text":
                self._line.pieces.append(node.text_content or "")
            elif tag not in _UNREAD:
                steps = self._steps_for(node, tag)
                if steps is None or next(steps, False) is None:
                    open_elements.append((node, steps))
                    node = node.first_child
                    continue
            node = node.next

    def _steps_for(self, node: LexborNode, tag: str) -> Steps | None:
        """Gives None for an element that only styles its text."""
        attributes = node.attributes
        if tag in _BLOCKS or tag in _STRUCTURES or "-" in tag:
            return self._block(node, tag, attributes)
        if attributes:
            if is_hidden(attributes) and not node.css_first("math, p"):
                return iter(())
            if anchor := attributes.get("id") or (tag == "a" and attributes.get("name")):
                self._anchors.append(anchor)
        if self._in_cell and tag in ("img", "svg", "i", "span", "input"):
            self._add_icon(node, attributes)
        handler = _INLINE.get(tag)
        return handler(self, node, attributes) if handler else None

    # Blocks

    def _block(self, node: LexborNode, tag: str, attributes: Attributes) -> Steps:
        is_custom = "-" in tag  # such as <relative-time>, which may stand inside a sentence
        if self._in_cell:
            if not is_hidden(attributes):
                self._line.pieces.append("; " if tag == "li" and _follows_an_item(node) else " ")
                self._add_icon(node, attributes)
                yield
                self._line.pieces.append(" ")
            return

        if not is_custom:
            self._end_block()
        region = Region(tag, attributes, len(self.blocks))
        if anchor := attributes.get("id"):
            self._anchors.append(anchor)
        handler = _STRUCTURES.get(tag) or _structure_by_attributes(attributes)
        if handler:
            yield from handler(self, node, attributes)
        else:
            yield
        if not is_custom:
            self._end_block()
        region.end = len(self.blocks)
        if region.end > region.start:
            self.regions.append(region)

    def _end_block(self) -> None:
        line = self._line
        if not line.pieces:
            return
        self._line = Line(line.link)
        text, links = line.finish()
        if not text:
            return
        if self._is_struck:
            text, links = f"~~{text}~~", ()
        if self._kind == "paragraph" and self._marker:
            self._add(Block("item", text, level=max(1, len(self._lists)), marker=self._marker, links=links))
        else:
            self._add(Block(self._kind, text, level=self._level, links=links))

    def _add(self, block: Block | None) -> None:
        if block is None:
            return
        if self._anchors or self._term_depth:
            block = replace(block, anchors=tuple(self._anchors), term_depth=self._term_depth)
            self._anchors.clear()
        self.blocks.append(block)
        self._marker = ""

    def _as_kind(self, kind: BlockKind, level: int) -> Steps:
        outer = self._kind, self._level
        start = len(self.blocks)
        self._kind, self._level = kind, level
        yield
        self._end_block()
        self._kind, self._level = outer
        # A heading that was never closed holds the paragraphs after it.
        for index in range(start + 1, len(self.blocks)):
            if self.blocks[index].kind == kind == "heading":
                self.blocks[index] = replace(self.blocks[index], kind="paragraph", level=0)

    def _heading(self, node: LexborNode, attributes: Attributes) -> Steps:
        level = attributes.get("aria-level") or (node.tag or "")[1:]
        return self._as_kind("heading", int(level) if level in ("1", "2", "3", "4", "5", "6") else 2)

    def _term(self, node: LexborNode, attributes: Attributes) -> Steps:
        return self._as_kind("term", self._term_depth + 1)

    def _definition(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._term_depth += 1
        yield
        self._end_block()
        self._term_depth -= 1

    def _details(self, node: LexborNode, attributes: Attributes) -> Steps:
        outer_depth = self._term_depth
        yield
        self._end_block()
        self._term_depth = outer_depth

    def _summary(self, node: LexborNode, attributes: Attributes) -> Steps:
        """It names the rest of its <details>, as a term names its definition."""
        yield from self._term(node, attributes)
        if node.parent is not None and node.parent.tag == "details":
            self._term_depth += 1

    def _list(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._lists.append(_number(attributes.get("start"), 1) if node.tag == "ol" else None)
        yield
        self._end_block()
        self._lists.pop()

    def _item(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._marker = "-"
        if self._lists and (number := self._lists[-1]) is not None:
            number = _number(attributes.get("value"), number)
            self._marker = f"{number}."
            is_reversed = node.parent is not None and "reversed" in node.parent.attributes
            self._lists[-1] = number + 1
            if is_reversed:
                self._marker = "-"
        yield
        self._end_block()
        self._marker = ""

    def _listing(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._end_block()
        if not is_gutter(node):
            self._add(read_code(node))
        return iter(())

    def _table(self, node: LexborNode, attributes: Attributes) -> Steps:
        groups = tables.rows_of(node)
        rows = [row for group in groups for row in group if row]
        if tables.is_listing(rows):
            self._add(read_code(node if len(rows) > 1 else rows[0][1].css_first("pre") or rows[0][1]))
        elif tables.holds_data(node, rows):
            for child in node.iter():
                if child.tag == "caption":
                    self.read(child)
            self._add(tables.read_table(groups, self._text_of_cell))
        else:
            yield

    def _text_of_cell(self, cell: LexborNode) -> str:
        outer_line = self._line
        self._line, self._in_cell = Line(), True
        self._add_icon(cell, cell.attributes)
        self._read_children(cell)
        text = " ".join(self._line.text_from(0).split())
        self._line, self._in_cell = outer_line, False
        # A tick is often hidden from screen readers, with nothing in its place.
        return text or " ".join(cell.text().split())

    # Inside a block

    def _break(self, node: LexborNode, attributes: Attributes) -> None:
        if self._in_cell or self._kind != "paragraph":
            self._line.pieces.append(" ")
        else:
            self._end_block()

    def _link(self, node: LexborNode, attributes: Attributes) -> Steps:
        href = attributes.get("href") or ""
        if href.startswith("#") and not self._in_cell and _is_mark(node, attributes, self._kind):
            return
        self._line.set_link(link_target(href, self._url) if href else "")
        yield
        self._line.set_link("")

    def _code(self, node: LexborNode, attributes: Attributes) -> Steps:
        if self._in_code:
            yield
            return
        text = node.text()
        if self._kind == "paragraph" and not self._in_cell and _is_listing(node, text):
            yield from self._listing(node, attributes)
            return
        line, start = self._line, len(self._line.pieces)
        self._in_code = True
        yield
        self._in_code = False
        line.replace_from(start, in_backticks(line.text_from(start)))

    def _raised(self, node: LexborNode, attributes: Attributes) -> Steps:
        is_prose = not (self._in_cell or self._in_code)
        if is_prose and node.tag == "sup" and _is_footnote(node):
            return
        line, start = self._line, len(self._line.pieces)
        yield
        text = line.text_from(start).strip()
        if not _FOOTNOTE.fullmatch(text):
            before = line.pieces[start - 1][-1:] if start else ""
            after = (node.next.text_content or "")[:1] if node.next else ""
            line.replace_from(start, raised(node.tag or "", text, before, after))

    def _struck(self, node: LexborNode, attributes: Attributes) -> Steps:
        if self._is_struck:
            yield
            return
        line, start = self._line, len(self._line.pieces)
        self._is_struck = True
        yield
        self._is_struck = False
        if self._line is not line:  # it held whole blocks, which have their marks already
            line, start = self._line, 0
        if text := line.text_from(start).strip():
            line.replace_from(start, f" ~~{text}~~ ")

    def _math(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._line.pieces.append(formula(node))
        return iter(())

    def _button(self, node: LexborNode, attributes: Attributes) -> Steps:
        if self._in_cell or self._kind != "paragraph" or len(node.text(strip=True)) > MAX_BUTTON:
            self._line.pieces.append(" ")
            yield
            self._line.pieces.append(" ")

    def _drawing(self, node: LexborNode, attributes: Attributes) -> Steps:
        return iter(())

    def _add_icon(self, node: LexborNode, attributes: Attributes) -> None:
        """In a table, a picture is often the value."""
        if node.tag == "input":
            if attributes.get("type") == "checkbox":
                self._line.pieces.append("☑" if "checked" in attributes else "☐")
            return
        if node.tag == "svg" and (title := node.css_first("title")):
            self._line.pieces.append(f" {title.text()} ")
            return
        is_picture = node.tag in ("img", "svg") or (node.first_child is None and node.tag in ("i", "span"))
        if not is_picture:
            return
        label = attributes.get("alt") or attributes.get("aria-label") or attributes.get("title")
        if not label and (icon := _ICON.search(attributes.get("class") or "")):
            label = "✓" if icon[1] else "✗"
        if label:
            self._line.pieces.append(f" {label} ")


Handler = Callable[[BlockReader, LexborNode, Attributes], Steps | None]

_STRUCTURES: dict[str, Callable[[BlockReader, LexborNode, Attributes], Steps]] = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), BlockReader._heading),
    **dict.fromkeys(("ul", "ol", "menu"), BlockReader._list),
    **dict.fromkeys(("pre", "xmp", "listing"), BlockReader._listing),
    "li": BlockReader._item,
    "dt": BlockReader._term,
    "dd": BlockReader._definition,
    "details": BlockReader._details,
    "summary": BlockReader._summary,
    "table": BlockReader._table,
}
_INLINE: dict[str, Handler] = {
    **dict.fromkeys(("code", "tt", "samp"), BlockReader._code),
    **dict.fromkeys(("sup", "sub"), BlockReader._raised),
    **dict.fromkeys(("del", "s", "strike"), BlockReader._struck),
    **dict.fromkeys(("svg", "textarea"), BlockReader._drawing),
    "a": BlockReader._link,
    "br": BlockReader._break,
    "math": BlockReader._math,
    "button": BlockReader._button,
}


def _structure_by_attributes(attributes: Attributes) -> Callable[[BlockReader, LexborNode, Attributes], Steps] | None:
    role = attributes.get("role")
    if role in ("table", "grid"):
        return BlockReader._table
    if role == "heading":
        return BlockReader._heading
    style = attributes.get("style")
    return BlockReader._listing if style and _KEEPS_SPACES.search(style) else None


def _number(value: str | None, default: int) -> int:
    return int(value) if value and re.fullmatch(r"-?\d{1,9}", value) else default


def _follows_an_item(node: LexborNode) -> bool:
    earlier = node.prev
    while earlier is not None and not earlier.is_element_node:
        earlier = earlier.prev
    return earlier is not None


def _is_listing(code: LexborNode, text: str) -> bool:
    """Whether a <code> outside any <pre> has lines of its own. One in a sentence may only be wrapped in the source."""
    if code.first_child is not None and code.first_child.next is not None and code.css_first("br, div"):
        return True
    if "\n" not in text.strip():
        return False
    return code.parent is not None and code.parent.text().strip() == text.strip()


def _is_mark(link: LexborNode, attributes: Attributes, kind: BlockKind) -> bool:
    """Whether a link within the page is only a heading's ¶, or a footnote's number."""
    text = link.text(strip=True)
    if len(text) > 5 or link.css_first("[id], [name]") not in (None, link):
        return False
    if text in ("¶", "#", "§", "🔗", "↩", "↩︎"):
        return True
    is_raised = link.first_child is not None and link.first_child.tag == "sup"
    return is_raised or attributes.get("role") == "doc-noteref"


def _is_footnote(sup: LexborNode) -> bool:
    return bool(_FOOTNOTE.fullmatch(sup.text(strip=True)) or sup.css_first('a[href*="#"]'))
