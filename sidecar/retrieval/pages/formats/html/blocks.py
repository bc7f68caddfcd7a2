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
from sidecar.retrieval.pages.formats.html import pictures, tables
from sidecar.retrieval.pages.formats.html.code import (
    is_gutter,
    is_listing,
    is_styled_as_listing,
    numbers_the_lines_of,
    read_code,
)
from sidecar.retrieval.pages.formats.html.elements import (
    FOOTNOTE,
    Attributes,
    element_after,
    element_before,
    is_bold_line,
    is_folded_text,
    is_footnote,
    is_hidden,
    is_icon,
    is_in_sentence,
    is_mark,
    is_note_link,
    is_struck_out,
    list_style,
    only_text_of,
    stands_apart,
    styled_place,
)
from sidecar.retrieval.pages.formats.html.mathml import formula
from sidecar.retrieval.pages.formats.html.tabs import Tab, take_label
from sidecar.retrieval.pages.formats.numerals import numeral

# An element's handler runs up to its `yield`, then the children are read, and then the rest of it runs.
# A handler that ends without yielding has dealt with the children itself.
Steps = Iterator[None]
_DONE: Steps = iter(())

_UNREAD = frozenset("-comment head template select datalist iframe video audio canvas rp rt".split())  # noqa: SIM905
_BLOCKS = frozenset(
    """address article aside blockquote body caption center dialog div dl fieldset figcaption figure footer form header
    hgroup hr legend main nav noscript p section td th tr""".split()  # noqa: SIM905
)
_PANEL = re.compile(r"\btab(?:bed|s)?[-_]+(?:pane|panel|block)\b")
_CENTS = re.compile(r"[.,]\d\d")
MAX_BUTTON = 25  # characters; a longer label is a question that opens its answer
MAX_TAB = 60
MAX_DEPTH = 200  # deeper elements give only their text, as only unclosed tags nest so far


class List(Struct):
    """A list that is open."""

    number: int | None  # of its next item; None for bullets
    step: int = 1
    style: str = "1"

    def next_marker(self, value: str | None) -> str:
        if self.number is None:
            return "-"
        number = _number(value, self.number)
        self.number = number + self.step
        return f"{numeral(number, self.style)}."


class Region(Struct, gc=False):
    """An element, and the blocks that it holds: `blocks[start:end]`."""

    tag: str
    attributes: Attributes
    start: int
    end: int = 0

    @property
    def span(self) -> range:
        return range(self.start, self.end)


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
        self._lists: list[List] = []
        self._tabs: list[Tab] = []  # their panels are still to come
        self._term_depth = 0
        self._depth = 0  # counted for the tables whose records are being read
        self._in_cell = False
        self._in_code = False
        self._in_quotation = False
        self._is_struck = False

    def read(self, root: LexborNode) -> None:
        self._read_children(root)
        self._end_block()

    def _read_children(self, parent: LexborNode) -> None:
        """This keeps a stack of its own, because unclosed tags can nest deeper than Python may recurse."""
        open_elements: list[tuple[LexborNode, Steps | None]] = []
        max_open = MAX_DEPTH - self._depth
        node = parent.first_child
        while True:
            if node is None:
                if not open_elements:
                    return
                node, steps = open_elements.pop()
                if steps is not None:
                    next(steps, None)
            elif (tag := node.tag or "") == "-text":
                text = node.text_content or ""
                if self._line.pieces or not text.isspace():  # most white space only stands between blocks
                    self._line.pieces.append(text)
            elif tag not in _UNREAD:
                is_deep = len(open_elements) >= max_open
                steps = self._steps_when_deep(node, tag) if is_deep else self._steps_for(node, tag)
                if steps is None or next(steps, False) is None:
                    open_elements.append((node, steps))
                    node = node.first_child
                    continue
            node = node.next

    def _steps_for(self, node: LexborNode, tag: str) -> Steps | None:
        """Gives None for an element that only styles its text."""
        attributes = node.attributes
        if "role" in attributes and self._keep_tab(node, attributes):
            return _DONE
        if tag in _ALL_BLOCKS or "-" in tag:
            return self._block_in_cell(node, attributes) if self._in_cell else self._block(node, tag, attributes)

        handler = _INLINE.get(tag)
        if attributes:
            if anchor := attributes.get("id") or (tag == "a" and attributes.get("name")):
                self._anchors.append(anchor)
            if (self._in_cell or self._marker or "role" in attributes) and is_icon(node, tag):
                return self._picture(node, attributes)
            if pictures.is_stars(node, attributes):
                return self._picture(node, attributes)
            if is_hidden(attributes) and tag != "svg" and not is_folded_text(node) and not self._is_value(node):
                return _DONE
            if is_struck_out(attributes):
                return self._struck_as_well(handler, node, attributes)
            if handler is None and styled_place(attributes):
                return self._raised(node, attributes)
        pieces = self._line.pieces
        if pieces and pieces[-1][-1:].isalnum() and not self._in_code and stands_apart(node, pieces[-1][-1]):
            pieces.append(" ")
        return handler(self, node, attributes) if handler else None

    def _is_value(self, hidden: LexborNode) -> bool:
        """A cell's tick is often hidden only from screen readers, and its note alone would not say yes or no."""
        is_shown = self._in_cell and hidden.attributes.get("aria-hidden") == "true"
        return is_shown and pictures.is_tick_or_cross(hidden.text(strip=True))

    def _steps_when_deep(self, node: LexborNode, tag: str) -> Steps | None:
        """Many handlers look at all that an element holds, which for nested ones would take ever longer."""
        if tag == "pre" and not self._in_cell:
            return self._listing(node, {})
        if tag in _ALL_BLOCKS or tag == "br":
            self._break(node, {})
        return None

    # Blocks

    def _block(self, node: LexborNode, tag: str, attributes: Attributes) -> Steps:
        is_custom = "-" in tag  # such as <relative-time>, which may stand inside a sentence
        if self._line.pieces and not is_custom:
            self._end_block()
        start = len(self.blocks)
        handler = _STRUCTURES.get(tag)
        if attributes:
            if anchor := attributes.get("id"):
                self._anchors.append(anchor)
            handler = handler or self._structure_by_attributes(node, attributes)
        if attributes and is_struck_out(attributes):
            yield from self._struck_as_well(handler, node, attributes)
        elif handler:
            yield from handler(self, node, attributes)
        else:
            yield
        if self._line.pieces and not is_custom:
            self._end_block()
        if len(self.blocks) > start and (attributes or tag not in ("p", "li")):
            self.regions.append(Region(tag, attributes, start, len(self.blocks)))

    def _block_in_cell(self, node: LexborNode, attributes: Attributes) -> Steps:
        if is_hidden(attributes) and not is_folded_text(node):
            return
        if node.tag in ("li", "tr") and element_before(node):
            self._line.end_with(";")
        self._line.pieces.append(" ")
        if is_struck_out(attributes):
            yield from self._struck(node, attributes)
        else:
            yield
        self._line.pieces.append(" ")

    def _structure_by_attributes(self, node: LexborNode, attributes: Attributes) -> "Structure | None":
        if role := attributes.get("role"):
            return BlockReader._picture if pictures.is_stars(node, attributes) else _ROLES.get(role)
        if self._tabs and _PANEL.search(attributes.get("class") or ""):
            return BlockReader._panel
        if "aria-hidden" in attributes and is_gutter(node):  # line numbers that stand beside their listing
            return BlockReader._listing
        return BlockReader._listing if is_styled_as_listing(node, attributes) else None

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
        kind, level, marker = self._kind, self._level, ""
        if self._marker and kind == "paragraph":
            kind, level, marker = "item", max(1, len(self._lists)), "> " * self._in_quotation + self._marker
        elif self._in_quotation and kind == "paragraph":
            kind, level, marker = "item", 1, ">"
        anchors = self._take_anchors()
        self.blocks.append(Block(kind, text, level, self._term_depth, marker, anchors=anchors, links=links))
        self._marker = ""

    def _add(self, block: Block | None) -> None:
        if block is not None:
            self.blocks.append(replace(block, anchors=self._take_anchors(), term_depth=self._term_depth))
            self._marker = ""

    def _take_anchors(self) -> tuple[str, ...]:
        anchors = tuple(self._anchors)
        self._anchors.clear()
        return anchors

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

    def _paragraph(self, node: LexborNode, attributes: Attributes) -> Steps:
        """Many authors make a heading by making a line bold."""
        is_free = self._kind == "paragraph" and not (self._lists or self._term_depth or self._in_quotation)
        if is_free and is_bold_line(node):
            return self._as_kind("heading", 6)
        structure = self._structure_by_attributes(node, attributes) if attributes else None
        return structure(self, node, attributes) if structure else iter([None])

    def _block_quotation(self, node: LexborNode, attributes: Attributes) -> Steps:
        """Marked, or a forum's reply would seem to say what it only quotes."""
        outer, self._in_quotation = self._in_quotation, True
        yield
        self._end_block()
        self._in_quotation = outer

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

    def _keep_tab(self, node: LexborNode, attributes: Attributes) -> bool:
        """A tab's label is written later, above its panel."""
        if attributes["role"] == "tablist":
            self._tabs = []
        if attributes["role"] != "tab" or self._in_cell or self._kind != "paragraph":
            return False
        label = " ".join(node.text(separator=" ").split())
        if len(label) > MAX_TAB or node.css_first("h2, h3, h4, h5"):  # an accordion, whose panel follows at once
            return False
        self._tabs.append(Tab(label, attributes))
        return True

    def _panel(self, node: LexborNode, attributes: Attributes) -> Steps:
        label = take_label(self._tabs, attributes, is_hidden(attributes))
        outer_tabs, self._tabs = self._tabs, []
        yield from self._under_term(label)
        self._tabs = outer_tabs

    def _under_term(self, term: str) -> Steps:
        if not term:
            yield
            return
        start = len(self.blocks)
        self._add(Block("term", term, level=self._term_depth + 1))
        self._term_depth += 1
        yield
        self._end_block()
        self._term_depth -= 1
        if len(self.blocks) == start + 1:  # or it would share the next term's definition
            self.blocks[start] = replace(self.blocks[start], kind="paragraph", level=0)

    def _list(self, node: LexborNode, attributes: Attributes) -> Steps:
        if node.tag != "ol":
            self._lists.append(List(None))
        else:
            is_reversed = "reversed" in attributes
            first = sum(child.tag == "li" for child in node.iter()) if is_reversed else 1
            style = list_style(attributes)
            self._lists.append(List(_number(attributes.get("start"), first), -1 if is_reversed else 1, style))
        yield
        self._end_block()
        self._lists.pop()

    def _item(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._marker = self._lists[-1].next_marker(attributes.get("value")) if self._lists else "-"
        yield
        self._end_block()
        self._marker = ""

    def _listing(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._end_block()
        beside = element_after(node)
        if not (is_gutter(node) or (beside and beside.tag == "pre" and numbers_the_lines_of(node, beside))):
            self._add(read_code(node))
        return _DONE

    def _table(self, node: LexborNode, attributes: Attributes) -> Steps:
        groups = tables.rows_of(node)
        rows = [row for group in groups for row in group if row]
        shape = tables.shape_of(node, rows)
        if shape == "listing":
            self._add(read_code(node if len(rows) > 1 else rows[0][1].css_first("pre") or rows[0][1]))
        elif shape == "layout":
            yield
        else:
            for caption in tables.captions_of(node):
                self.read(caption)
            if shape == "grid":
                self._add(tables.read_table(groups, self._text_of_cell))
            else:
                self._read_records(groups)

    def _read_records(self, groups: list[list[tables.Row]]) -> None:
        """A cell is one line, which a listing is not. So each row is a term, and each value follows its header."""
        self._depth += MAX_DEPTH // 4
        for record in tables.records_of(groups, self._text_of_cell):
            for _ in self._under_term(record.name):
                for header, cell in record.fields:
                    self._line.pieces.append(f"{header}: " if header else "")
                    if cell is None:
                        self._line.pieces.append("as above")
                        self._end_block()
                    else:
                        self.read(cell)
        self._depth -= MAX_DEPTH // 4

    def _text_of_cell(self, cell: LexborNode) -> str:
        outer_line = self._line
        self._line, self._in_cell = Line(), True
        self._read_children(cell)
        text = " ".join(self._line.text_from(0).split())
        self._line, self._in_cell = outer_line, False
        if text and "~~" not in text and tables.is_struck_cell(cell):
            return f"~~{text}~~"
        return text or pictures.value_of_wordless(cell)

    # Inside a block

    def _break(self, node: LexborNode, attributes: Attributes) -> None:
        if self._in_cell and _is_between_figures(node):
            self._line.end_with(";")
        if self._in_cell or self._kind != "paragraph":
            self._line.pieces.append(" ")
        else:
            self._end_block()

    def _link(self, node: LexborNode, attributes: Attributes) -> Steps | None:
        href = attributes.get("href")
        if not href:
            return None
        if self._in_cell:  # a cell keeps no links
            return self._raised(node, attributes) if is_note_link(attributes) else None
        if href.startswith("#") and is_mark(node, attributes):
            return _DONE
        return self._linked_to(link_target(href, self._url))

    def _linked_to(self, url: str) -> Steps:
        self._line.set_link(url)
        yield
        self._line.set_link("")

    def _code(self, node: LexborNode, attributes: Attributes) -> Steps | None:
        if self._in_code:
            return None
        if (word := only_text_of(node)) and "\n" not in word:  # as most are, so they need no steps
            self._line.pieces.append(in_backticks(word))
            return _DONE
        if self._kind == "paragraph" and not self._in_cell and is_listing(node):
            return self._listing(node, attributes)
        return self._in_backticks()

    def _in_backticks(self) -> Steps:
        line, start = self._line, len(self._line.pieces)
        self._in_code = True
        yield
        self._in_code = False
        line.replace_from(start, in_backticks(line.text_from(start)))

    def _raised(self, node: LexborNode, attributes: Attributes) -> Steps:
        is_prose = not (self._in_cell or self._in_code)
        place = "sub" if node.tag == "sub" or styled_place(attributes) == "sub" else "sup"
        if is_prose and place == "sup" and is_footnote(node):
            return
        line, start = self._line, len(self._line.pieces)
        yield
        text = line.text_from(start).strip()
        if not (FOOTNOTE.fullmatch(text) or text.startswith("^")):  # an element inside may have raised it already
            before = line.pieces[start - 1][-1:] if start else ""
            if before.isdigit() and _CENTS.fullmatch(text):
                return
            after = (node.next.text_content or "")[:1] if node.next else ""
            if text.isdigit() and after in ("/", "\u2044") and node.next and node.next.text_content == after:
                line.replace_from(start, f" {text}")  # the top of a fraction, as in 1 1/2
                return
            line.replace_from(start, raised(place, text, before, after))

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
        text = line.text_from(start)
        if words := text.strip():
            line.replace_from(start, text.replace(words, f"~~{words}~~", 1))

    def _struck_as_well(self, handler: "Handler | None", node: LexborNode, attributes: Attributes) -> Steps:
        """A style can strike out an element that is also an item, a heading or a link."""
        for _ in self._struck(node, attributes):
            yield from (handler and handler(self, node, attributes)) or (None,)

    def _math(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._line.pieces.append(formula(node))
        return _DONE

    def _quotation(self, node: LexborNode, attributes: Attributes) -> Steps:
        self._line.pieces.append("“")
        yield
        self._line.pieces.append("”")

    def _button(self, node: LexborNode, attributes: Attributes) -> Steps:
        """A button's label is content where it names what the button unfolds, or where a sentence names the button."""
        unfolds = "aria-expanded" in attributes and "aria-controls" in attributes and "aria-haspopup" not in attributes
        label = node.text(strip=True)
        is_question = len(label) > MAX_BUTTON or label.endswith(("?", "\uff1f"))
        if unfolds or self._in_cell or self._kind != "paragraph" or is_question or is_in_sentence(node):
            self._line.pieces.append(" ")
            yield
            self._line.pieces.append(" ")

    def _label(self, node: LexborNode, attributes: Attributes) -> None:
        """Tabs that work without a script are the labels of radio buttons."""
        if node.parent is not None and "tab" in (node.parent.attributes.get("class") or "") and "for" in attributes:
            if element_before(node) is None:
                self._tabs = []
            self._tabs.append(Tab(" ".join(node.text().split())[:MAX_TAB], attributes))
        self._line.pieces.append(" ")

    def _input(self, node: LexborNode, attributes: Attributes) -> None:
        if attributes.get("type") == "checkbox" and (self._in_cell or (self._marker and "disabled" in attributes)):
            self._line.pieces.append("☑ " if "checked" in attributes else "☐ ")
        elif "readonly" in attributes and attributes.get("type", "text") == "text":
            value = attributes.get("value") or ""
            if not value.startswith(("http", "<")):  # a command to copy, and no means of sharing the page
                self._line.pieces.append(f" {in_backticks(value)} ")

    def _text_area(self, node: LexborNode, attributes: Attributes) -> Steps:
        if ("readonly" in attributes or "\n" in node.text().strip()) and not (self._in_cell or is_hidden(attributes)):
            return self._listing(node, attributes)
        return _DONE

    def _picture(self, node: LexborNode, attributes: Attributes) -> Steps:
        words = pictures.label_of(node) if self._in_cell else pictures.words_in_prose(node)
        if self._in_cell:
            opens_item = node.parent is not None and node.parent.tag == "li" and element_before(node) is None
        else:
            opens_item = bool(self._marker) and len(self._line.pieces) < 3 and not self._line.text_from(0).strip()
        # A tick is often only a bullet, but a cross turns its item into the opposite.
        if not words and opens_item and pictures.mark_of(node) == pictures.CROSS:
            words = pictures.CROSS
        if words:
            self._line.pieces.append(f" {words} " if self._in_cell or opens_item else words)
        return _DONE


Handler = Callable[[BlockReader, LexborNode, Attributes], Steps | None]
Structure = Callable[[BlockReader, LexborNode, Attributes], Steps]

_STRUCTURES: dict[str, Structure] = {
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), BlockReader._heading),
    **dict.fromkeys(("ul", "ol", "menu"), BlockReader._list),
    **dict.fromkeys(("pre", "xmp", "listing"), BlockReader._listing),
    "p": BlockReader._paragraph,
    "blockquote": BlockReader._block_quotation,
    "li": BlockReader._item,
    "dt": BlockReader._term,
    "dd": BlockReader._definition,
    "details": BlockReader._details,
    "summary": BlockReader._summary,
    "table": BlockReader._table,
}
_ALL_BLOCKS = _BLOCKS.union(_STRUCTURES)
_ROLES: dict[str, Structure] = {
    "heading": BlockReader._heading,
    "table": BlockReader._table,
    "grid": BlockReader._table,
    "tabpanel": BlockReader._panel,
}
_INLINE: dict[str, Handler] = {
    **dict.fromkeys(("code", "tt", "samp", "kbd"), BlockReader._code),
    **dict.fromkeys(("sup", "sub"), BlockReader._raised),
    **dict.fromkeys(("del", "s", "strike"), BlockReader._struck),
    **dict.fromkeys(("img", "svg"), BlockReader._picture),
    "a": BlockReader._link,
    "br": BlockReader._break,
    "q": BlockReader._quotation,
    "math": BlockReader._math,
    "button": BlockReader._button,
    "label": BlockReader._label,
    "input": BlockReader._input,
    "textarea": BlockReader._text_area,
}


def _is_between_figures(line_break: LexborNode) -> bool:
    """With only a space between them, 10 and 200 would read as one number."""
    before, after = (((node and node.text_content) or "").strip() for node in (line_break.prev, line_break.next))
    return before[-1:].isdigit() and after[:1].isdigit()


def _number(value: str | None, default: int) -> int:
    return int(value) if value and re.fullmatch(r"-?\d{1,9}", value) else default
