"""Reads an HTML page: parse it, write down its blocks, drop the clutter, and check that what is left is the page."""

import re
from itertools import islice

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

from sidecar.evidence.document import Block, Document
from sidecar.retrieval.pages.formats.errors import Refresh, Unreadable
from sidecar.retrieval.pages.formats.html import clutter, walls
from sidecar.retrieval.pages.formats.html.blocks import BlockReader
from sidecar.retrieval.pages.formats.html.metadata import Metadata, offers_of, read_metadata, texts_of

MAX_OPEN_STYLES = 20
MAX_OFFERS = 5

# A tag such as <b class=x> whose end tag is not the next tag.
_OPEN_STYLE = re.compile(
    r"<(b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u)[\s/][^>]*+(?:>|\Z)(?![^<]*+</\1>)", re.IGNORECASE
)


def read_html(html: str, url: str) -> Document:
    tree = parse(html)
    metadata = read_metadata(tree, url)
    blocks = _read_content(tree, metadata.base_url)
    if walls.is_short(blocks):
        blocks = _check_short_page(html, blocks, metadata)
    blocks += _unstated_prices(blocks, metadata)
    return Document(metadata.title, metadata.date, tuple(blocks))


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


def _check_short_page(html: str, blocks: list[Block], metadata: Metadata) -> list[Block]:
    """Gives the blocks if they are the page, and else what the file holds besides them."""
    tree = parse(html)  # with its scripts again
    machinery = walls.machinery_of(tree)
    is_shell = walls.is_shell(blocks, machinery)
    if metadata.refresh:
        is_for_all_browsers = tree.css_first('noscript meta[http-equiv="refresh" i]') is None
        if is_shell or is_for_all_browsers:
            raise Refresh(metadata.refresh)

    is_wall = walls.is_wall(blocks, machinery, metadata.is_indexable)
    if not (is_wall or is_shell):
        return blocks
    stated = _stated_blocks(metadata)
    if is_wall and walls.is_short(stated):
        raise Unreadable("wall")
    if not stated and not any(offers_of(metadata.things)):
        raise Unreadable("shell", "a browser would have to run its scripts" if machinery.has_script else "")
    return stated


def _stated_blocks(metadata: Metadata) -> list[Block]:
    texts = dict.fromkeys(filter(None, [*texts_of(metadata.things), metadata.description.strip()]))
    return read_fragment("".join(f"<div>{text}</div>" for text in texts).replace("\n", "<br>"), metadata.base_url)


def _unstated_prices(blocks: list[Block], metadata: Metadata) -> list[Block]:
    """Many shops fill in the price with a script, and state it for search engines in JSON-LD."""
    offers = list(islice(offers_of(metadata.things), MAX_OFFERS))
    if not offers:
        return []
    text = " ".join(" ".join([block.text, *map(" ".join, block.rows)]) for block in blocks)
    numbers = {_digits(number) for number in re.findall(r"\d[\d.,]*", text)}
    lines = dict.fromkeys(line for price, line in offers if _digits(price) not in numbers and _digits(price))
    return [Block("paragraph", " ".join(line.split())) for line in lines]


def _digits(number: str) -> str:
    """The same for 1,299.00 and 1299."""
    return re.sub(r"[.,]00?$|\D", "", number.rstrip(".,")).lstrip("0")
