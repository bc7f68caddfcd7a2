"""A document that is cut and folded, ready to be ranked. The worker that parsed it does this too.

A long manual has thousands of passages, and a search uses a few. So they stay encoded until one is asked for: that is
cheap to send between processes and to cache, and gives the garbage collector nothing to walk.
"""

import re
import sys

from msgspec import Struct, msgpack
from msgspec.structs import replace

from sidecar.evidence.document import Document
from sidecar.evidence.passages import Passage, cut_section, split_into_sections
from sidecar.evidence.terms import fold
from sidecar.evidence.writing import added_size

_PRICE = re.compile(r"\$ ?\d[\d,.]|[\u20ac\xa3\xa5\u20b9]")

_encoder = msgpack.Encoder()
_decoder = msgpack.Decoder(Passage)


class Page(Struct, frozen=True):
    title: str
    date: str | None
    is_cut: bool  # the file goes on past what was read
    anchors: dict[str, int] = {}  # the passage that each URL fragment leads to
    # One entry for each passage:
    encoded: list[bytes] = []
    folded: list[bytes] = []
    sizes: list[int] = []  # what it adds to the text of the passages before it, in an opened page
    block_starts: list[int] = []  # the passage in which its first block starts
    is_bound: list[bool] = []  # it goes on with the block before it, or comes after a colon
    # One entry for each section:
    section_starts: list[int] = []
    folded_paths: list[bytes] = []  # all its headings
    folded_headings: list[bytes] = []  # its own
    is_shell: bool = False  # as in `Document`

    def __len__(self) -> int:
        return len(self.encoded)

    def passage(self, at: int) -> Passage:
        return _decoder.decode(self.encoded[at])

    def section(self, number: int) -> range:
        """The places of a section's passages."""
        is_last = number + 1 == len(self.section_starts)
        return range(self.section_starts[number], len(self) if is_last else self.section_starts[number + 1])

    def memory_size(self) -> int:
        parts = (self.encoded, self.folded, self.folded_paths, self.folded_headings, self.anchors)
        return sum(sum(map(len, part)) + 64 * len(part) for part in parts) + 64 * len(self) + sys.getsizeof(self.title)


def index_document(document: Document) -> Page:
    page = Page(document.title, document.date, document.is_cut, is_shell=document.is_shell)
    sections = split_into_sections(document)
    after_colon = False
    for section in sections:
        start = len(page)
        passages = cut_section(section, start)
        if section is sections[-1] and not document.is_cut:
            passages[-1] = replace(passages[-1], ends_page=True)
        page.section_starts.append(start)
        page.folded_paths.append(fold(" ".join(section.headings)))
        page.folded_headings.append(fold(_name(section.headings[-1])) if section.headings else b"")
        for anchor in section.anchors:
            page.anchors.setdefault(anchor, start)
        for passage in passages:
            page.encoded.append(_encoder.encode(passage))
            text = passage.text
            page.folded.append(fold(text) + _implied_words(passage, text))
            page.is_bound.append(passage.continues_block or after_colon)
            after_colon = text.endswith((":", "\uff1a"))
            page.sizes.append(added_size(passage))
            page.block_starts.append(page.block_starts[-1] if passage.continues_block else passage.id)
            for block in passage.blocks:
                for anchor in block.anchors:
                    page.anchors.setdefault(anchor, passage.id)
    return page


def _name(heading: str) -> str:
    """A signature's parameters are not what its entry defines."""
    return heading.partition("(")[0] or heading


def _implied_words(passage: Passage, text: str) -> bytes:
    """A query may ask for an example or a price, and neither calls itself so."""
    for block in passage.blocks:
        if block.kind == "code":
            return b"example" + fold(block.language)
    return b"price cost " if ("$" in text or not text.isascii()) and _PRICE.search(text) else b""
