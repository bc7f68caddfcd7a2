"""Reads Markdown or plain text into a `Document`: a snippet, a provider's full text or a Markdown file.

Nothing says which of the two a provider's text is. So a Markdown parser finds only the blocks, and inside them only
what is surely markup goes. `vector<int>` and `__init__` stay as they are.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sidecar.evidence.document import Block, Document, Link
from sidecar.evidence.line import Line, link_target
from sidecar.evidence.text import plain

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

MAX_WRAPPED_LINE = 130  # a longer line is a paragraph of its own

HtmlReader = Callable[[str, str], list[Block]]

_CODE_SPAN = re.compile(r"(```.*?```|`[^`\n]+`)")
_DESTINATION = r"""\(<?((?:[^()\s<>]|\([^()\s]*+\))*+)>?(?: ["'][^"\n]*["'])?\)"""
_IMAGE = re.compile(rf"!\[([^\[\]]*+)\]{_DESTINATION}")
# Code comes first, so that brackets inside it are passed over.
_LINK = re.compile(rf"`[^`\n]+`|(?<![A-Za-z\d_\]])\[([^\[\]]*+)\](?:{_DESTINATION}|\[([^\[\]]*+)\])?")
_LINK_EDGE = "\ufdd0"  # Unicode keeps this code point for a program's own use
_HTML_BLOCK = re.compile(r"<(?:!--|/?(?:table|div|p|h[1-6]|[uod]l|pre|details|summary|picture|center)[\s>])")
_OWN_ANCHOR = re.compile(r" \{ ?#([\w.:-]+) ?\}$")


def document_from_text(text: str, url: str = "", read_html: HtmlReader | None = None) -> Document:
    """`url` is where relative links start from. `read_html` reads the HTML that stands between Markdown's blocks."""
    text = text.replace(_LINK_EDGE, "").replace("\r\n", "\n").replace("\r", "\n")
    reader = _Reader(text, url, read_html)
    if "\n" in text.strip() or read_html:
        reader.read_markdown()
    else:  # most snippets, whose "1." or "#" opens no list or heading
        reader.add_words(Block("paragraph"), text)
    title = next((block.text for block in reader.blocks if block.kind == "heading" and block.level == 1), "")
    return Document(title, blocks=tuple(reader.blocks))


@cache
def _parser(has_html: bool) -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("js-default", {"html": has_html, "inline_definitions": True})
    return parser.disable(["inline", "linkify", "replacements", "smartquotes", "text_join"])


class _Reader:
    def __init__(self, text: str, url: str, read_html: HtmlReader | None) -> None:
        self.blocks: list[Block] = []
        self._text = text
        self._lines = text.split("\n")
        self._url = url
        self._read_html = read_html
        self._found: dict[str, Any] = {}  # where the parser leaves the targets of [links][by-name]
        self._slugs: Counter[str] = Counter()
        self._depth = 0  # of lists
        self._open_details = 0
        self._marker = ""  # of the item whose first block is still to come

    def read_markdown(self) -> None:
        rows: list[list[str]] = []
        opening = None
        for token in _parser(self._read_html is not None).parse(self._text, self._found):
            match token.type:
                case "list_item_open":
                    self._depth += 1
                    self._marker = f"{token.info}." if token.info else "-"
                case "list_item_close":
                    self._depth -= 1
                    self._marker = ""
                case "fence":
                    self._add_code(token.content, "".join(re.findall(r"^[\w+#-]{1,20}", token.info.strip())))
                case "code_block":
                    self._add_code(token.content if token.level else self._source_of(token))
                case "definition" if token.meta["label"].startswith("^"):  # a footnote of one word looks like one
                    self.add_words(Block("paragraph"), self._source_of(token))
                case "tr_open":
                    rows.append([])
                case "table_close":
                    self._add(Block("table", rows=tuple(map(tuple, rows)), header_rows=int(len(rows) > 1)))
                    rows = []
                case "inline" if rows:
                    rows[-1].append(self._words_of(_IMAGE.sub(r"\1", token.content))[0])
                case "inline" if opening and opening.type == "heading_open":
                    self._add_heading(token.content, int(opening.tag[1]))
                case "inline" | "html_block":
                    self._add_paragraph(token)
            opening = token

    def add_words(self, block: Block, source: str) -> None:
        text, links = self._words_of(source)
        if text:
            self._add(replace(block, text=text, links=links))
            self._marker = ""

    def _add(self, block: Block) -> None:
        """The Markdown inside a <details> stands under its summary."""
        self.blocks.append(replace(block, term_depth=block.term_depth + self._open_details))

    def _add_heading(self, source: str, level: int) -> None:
        """Its anchor is the one that it names, or else the one that GitHub would give it."""
        if named := _OWN_ANCHOR.search(source):
            source, anchor = source[: named.start()], named[1]
        else:
            slug = re.sub(r"[^\w -]", "", self._words_of(source)[0].lower()).replace(" ", "-")
            anchor = f"{slug}-{self._slugs[slug]}" if self._slugs[slug] else slug
            self._slugs[slug] += 1
        self.add_words(Block("heading", level=level, anchors=(anchor,)), source)

    def _add_paragraph(self, token: "Token") -> None:
        if self._read_html and _HTML_BLOCK.match(token.content.lstrip()):
            for block in self._read_html(token.content, self._url):
                self._add(block)
            opened = token.content.count("<details") - token.content.count("</details")
            self._open_details = max(0, self._open_details + opened)
            return
        lines = token.content.strip().split("\n")
        is_outermost = token.level == (1 if token.type == "inline" else 0)
        if is_outermost and any(line.startswith(("  ", "\t")) for line in lines):
            self._add_code(self._source_of(token))  # in plain text, code has no fence
            return
        is_wrapped = max(map(len, lines)) <= MAX_WRAPPED_LINE
        for source in [" ".join(lines)] if is_wrapped else lines:
            self.add_words(
                Block("item", level=self._depth, marker=self._marker) if self._marker else Block("paragraph"), source
            )

    def _add_code(self, code: str, language: str = "") -> None:
        if code.strip():
            self._add(Block("code", code.lstrip("\n").rstrip(), language=language))

    def _source_of(self, token: "Token") -> str:
        start, end = token.map or (0, 0)
        return "\n".join(self._lines[start:end])

    def _words_of(self, source: str) -> tuple[str, tuple[Link, ...]]:
        parts = _CODE_SPAN.split(source)
        parts[::2] = (_IMAGE.sub("", prose).replace("\\_", "_") for prose in parts[::2])
        urls: list[str] = []

        def mark(link: re.Match[str]) -> str:
            href = self._href_of(link)
            if href is None:
                return link[0]
            urls.append(link_target(href, self._url))
            return f"{_LINK_EDGE}{link[1]}{_LINK_EDGE}"

        marked = _LINK.sub(mark, "".join(parts))
        pieces = plain(marked, 2 * len(marked)).split(_LINK_EDGE)
        line = Line()
        has_all_edges = len(pieces) == 2 * len(urls) + 1
        for index, piece in enumerate(pieces):
            line.set_link(urls[index // 2] if index % 2 and has_all_edges else "")
            line.pieces.append(piece)
        return line.finish()

    def _href_of(self, link: re.Match[str]) -> str | None:
        words, destination, name = link.groups()
        if words is None or (words.startswith("^") and destination is None):
            return None
        if destination is not None:
            return destination if re.search("[/.#:]|^[A-Z]{4}", destination) else None  # not handlers [0](x)
        reference = self._found.get("references", {}).get((name or words).upper())
        return str(reference["href"]) if reference else None
