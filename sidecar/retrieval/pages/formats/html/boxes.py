"""Ends a box's heading with its box, so that the text after a note does not stand under the note's title."""

import re
from itertools import accumulate

from msgspec.structs import replace

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.html.blocks import Region

MAX_BOX = 50  # blocks

_BOX = re.compile(r"(?<![\w-])(?:note|tip|warning|caution|important|admonition|callout|alert|sidebar)(?![\w-])")


def with_closed_boxes(blocks: list[Block], regions: list[Region]) -> list[Block]:
    """A box's only heading becomes a term, and the rest of the box its definition."""
    headings = [0, *accumulate(block.kind == "heading" for block in blocks)]
    blocks = blocks.copy()
    for region in regions:
        title = blocks[region.start]
        if title.kind != "heading" or title.level == 1 or not 1 < len(region.span) <= MAX_BOX:
            continue
        is_box = region.tag == "aside" or _BOX.search(region.attributes.get("class") or "")
        if is_box and headings[region.end] - headings[region.start] == 1:
            blocks[region.start] = replace(title, kind="term", level=title.term_depth + 1)
            for at in region.span[1:]:
                block = blocks[at]
                blocks[at] = replace(block, level=block.level + (block.kind == "term"), term_depth=block.term_depth + 1)
    return blocks
