"""Reads an HTML page: parse it, write down its blocks, drop the clutter, and check that what is left is the page."""

import re
from itertools import compress, islice

from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block, Document
from sidecar.evidence.passages import block_text
from sidecar.retrieval.pages.formats.errors import Refresh, Unreadable
from sidecar.retrieval.pages.formats.html import clutter, walls
from sidecar.retrieval.pages.formats.html.blocks import BlockReader
from sidecar.retrieval.pages.formats.html.boxes import with_closed_boxes
from sidecar.retrieval.pages.formats.html.metadata import Metadata, offers_of, read_metadata, texts_of
from sidecar.retrieval.pages.formats.html.tree import landmarks_of, parse, remove_scripts

MAX_OFFERS = 5

_PRICE = re.compile(r"[$€£¥₹] ?(\d[\d.,]*+)|(?<![\d.,])(\d[\d.,]*+) ?(?:[$€£¥₹]|[A-Z]{3}\b)")


def read_html(html: str, url: str) -> Document:
    tree = parse(html)
    landmarks = landmarks_of(tree)
    metadata = read_metadata(landmarks, url)
    remove_scripts(landmarks)
    reader = _walk(clutter.element_to_read(tree.body, landmarks), metadata.base_url)
    is_content = clutter.find_content(reader.blocks, reader.regions)
    blocks = list(compress(with_closed_boxes(reader.blocks, reader.regions), is_content))
    is_shell = False
    if walls.is_short(blocks):
        blocks, is_shell = _check_short_page(html, blocks, metadata)
    return Document(metadata.title, metadata.date, _with_prices(blocks, metadata), is_shell=is_shell)


def read_fragment(html: str, url: str) -> list[Block]:
    """All the blocks of some HTML that stands inside another format."""
    tree = parse(html)
    tree.strip_tags(["script", "style"])
    return _walk(tree.body, url).blocks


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
