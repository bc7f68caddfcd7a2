"""Drops what surrounds a page's content. A ranker follows, so keeping content matters more than dropping clutter."""

import re
from itertools import accumulate

from selectolax.lexbor import LexborHTMLParser, LexborNode

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.html.blocks import Region
from sidecar.retrieval.pages.formats.limits import size_of

_NAMES = re.compile(r"cookie|consent|share|social|sidebar|related|newsletter|breadcrumb|footer|menu|\bnav|modal|popup")


def main_element(tree: LexborHTMLParser) -> LexborNode | None:
    body = tree.body
    main = tree.css_first('main, [role="main"]')
    if body and main and len(main.text(strip=True)) >= 0.3 * len(body.text(strip=True)):
        return main
    return body


def without_clutter(blocks: list[Block], regions: list[Region]) -> list[Block]:
    ends = [0, *accumulate(map(size_of, blocks))]
    dropped = {index for index, block in enumerate(blocks) if _is_only_links(block)}
    for region in regions:
        is_small = ends[region.end] - ends[region.start] < ends[-1] / 4
        if region.tag == "nav" or (is_small and _NAMES.search(region.attributes.get("class") or region.tag)):
            dropped.update(range(region.start, region.end))
    return [block for index, block in enumerate(blocks) if index not in dropped] or blocks


def _is_only_links(block: Block) -> bool:
    linked = sum(link.end - link.start for link in block.links)
    return block.kind in ("item", "paragraph") and 0.7 * len(block.text) < linked < 100
