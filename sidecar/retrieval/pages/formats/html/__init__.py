"""Reads an HTML page: parse it, write down its blocks, drop the clutter, and check that what is left is the page."""

import re
from itertools import islice

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from sidecar.evidence.document import Block, Document
from sidecar.evidence.passages import block_text
from sidecar.retrieval.pages.formats.errors import Refresh, Unreadable
from sidecar.retrieval.pages.formats.html import clutter, walls
from sidecar.retrieval.pages.formats.html.blocks import BlockReader
from sidecar.retrieval.pages.formats.html.metadata import Metadata, offers_of, read_metadata, texts_of

MAX_OPEN_STYLES = 20
MAX_OFFERS = 5

_PRICE = re.compile(r"[$€£¥₹] ?(\d[\d.,]*+)|(?<![\d.,])(\d[\d.,]*+) ?(?:[$€£¥₹]|[A-Z]{3}\b)")
# A tag such as <b class=x> whose end tag is not the next tag.
_OPEN_STYLE = re.compile(
    r"<(b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/][^>]*+(?:>|\Z)(?![^<]*+</\1>)", re.IGNORECASE
)


def read_html(html: str, url: str) -> Document:
    tree = parse(html)
    metadata = read_metadata(tree, url)
    blocks = _read_content(tree, metadata.base_url)
    is_shell = False
    if walls.is_short(blocks):
        blocks, is_shell = _check_short_page(html, blocks, metadata)
    return Document(metadata.title, metadata.date, _with_prices(blocks, metadata), is_shell=is_shell)


def read_fragment(html: str, url: str) -> list[Block]:
    """All the blocks of some HTML that stands inside another format."""
    tree = parse(html)
    tree.strip_tags(["script", "style"])
    return _walk(tree.body, url).blocks


def parse(html: str) -> LexborHTMLParser:
    """HTML's rules copy each unclosed <b> into every later paragraph, so a few thousand of them take gigabytes.

    Of tags that are alike, only three are copied. So on a page with many that may be unclosed, they are made alike.
    """
    if len({tag[0] for tag in _OPEN_STYLE.finditer(html)}) > MAX_OPEN_STYLES:
        html = _OPEN_STYLE.sub(r"<\1>", html)
    try:
        return LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    except SelectolaxError as error:  # any text is valid HTML, so the parser fails only for want of memory
        raise MemoryError from error


def _read_content(tree: LexborHTMLParser, url: str) -> list[Block]:
    for formula in tree.css('script[type^="math/tex"]'):
        formula.replace_with(formula.text())
    tree.strip_tags(["script", "style"])
    reader = _walk(clutter.main_element(tree), url)
    return clutter.without_clutter(reader.blocks, reader.regions)


def _walk(root: LexborNode | None, url: str) -> BlockReader:
    reader = BlockReader(url)
    if root is not None:
        reader.read(root)
    return reader


def _check_short_page(html: str, blocks: list[Block], metadata: Metadata) -> tuple[list[Block], bool]:
    """Gives the blocks if they are the page, and else what the file holds besides them. Also tells which it is."""
    tree = parse(html)  # with its scripts again
    refreshes_without_scripts = tree.css_first('noscript meta[http-equiv="refresh" i]') is not None
    machinery = walls.machinery_of(tree)
    is_shell = walls.is_shell(blocks, machinery)
    if metadata.refresh and (is_shell or not refreshes_without_scripts):
        raise Refresh(metadata.refresh)

    stated = _stated_blocks(metadata)
    has_more = walls.length_of(stated) > max(walls.MAX_TERSE_WALL, 2 * walls.length_of(blocks))
    if walls.is_wall(blocks, machinery, metadata):
        if not has_more:
            raise Unreadable("wall")
    elif not is_shell:
        return [*blocks, *stated] if has_more else blocks, False
    if not stated and not any(offers_of(metadata.things)):
        raise Unreadable("shell", "a browser would have to run its scripts" if machinery.has_script else "")
    return stated, True


def _stated_blocks(metadata: Metadata) -> list[Block]:
    texts = dict.fromkeys(filter(None, [*texts_of(metadata.things), metadata.description.strip()]))
    return read_fragment("".join(f"<div>{text}</div>" for text in texts).replace("\n", "<br>"), metadata.base_url)


def _with_prices(blocks: list[Block], metadata: Metadata) -> tuple[Block, ...]:
    """Many shops fill in the price with a script, and state it only for search engines. It goes under the title."""
    offers = list(islice(offers_of(metadata.things), MAX_OFFERS))
    if not offers:
        return tuple(blocks)
    text = " ".join(map(block_text, blocks))
    shown = {_digits(price[1] or price[2]) for price in _PRICE.finditer(text)}
    lines = dict.fromkeys(line for price, line in offers if _digits(price) and _digits(price) not in shown)
    place = next((at + 1 for at, block in enumerate(blocks) if block.kind == "heading" and block.level == 1), 0)
    return (*blocks[:place], *(Block("paragraph", " ".join(line.split())) for line in lines), *blocks[place:])


def _digits(number: str) -> str:
    """The same for 1,299.00 and 1299."""
    return re.sub(r"[.,]00?$|\D", "", number.rstrip(".,")).lstrip("0")
