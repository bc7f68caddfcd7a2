"""Divides an opened page into parts that are read in order."""

from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from urllib.parse import unquote

from msgspec import Struct

from sidecar.evidence.page import Page
from sidecar.evidence.passages import Passage, split_passage
from sidecar.evidence.writing import opening_size, write_passages

PART_FACTOR = 4  # a part is this many times a search's size
# Escapes may make a part this much longer than was counted. Cutting it would leave a gap for a caller that keeps no
# record of where it ended, as over MCP.
LEEWAY = 0.25
_MOST_COUNTED = 200  # parts. Past that, their number is estimated


class Part(Struct, frozen=True):
    number: int
    total: int
    start: int  # the id of its first passage
    end: int  # and of the first that it does not hold whole
    rest: Passage | None = None  # what is left of that one, where the part holds its opening

    def ending_at(self, end: int, rest: Passage | None = None) -> "Part":
        """Cut short, so that at least one more part follows."""
        return Part(self.number, max(self.total, self.number + 1), self.start, end, rest)


class PageParts:
    def __init__(self, page: Page, size: int) -> None:
        self._page = page
        self._size = size
        self._offsets = [0, *accumulate(page.sizes)]

    @property
    def is_single(self) -> bool:
        return self._end(0) == len(self._page)

    def find(self, number: int, first_passage: int, got: Mapping[int, Part]) -> Part:
        """`got` are the parts that the model has had, by their numbers. A part past the last one is empty."""
        known = max((earlier for earlier in got if earlier < number), default=0)
        start = min(got[known].end, len(self._page)) if known else first_passage
        skipped, start = self._skip(start, number - known - 1)
        end = self._end(start)
        if start == end:
            return Part(number, known + skipped, start, end)
        counted, reached = self._skip(end, _MOST_COUNTED)
        uncounted = -((self._offsets[reached] - self._offsets[-1]) // self._size)
        return Part(number, number + counted + uncounted, start, end)

    def _skip(self, start: int, parts: int) -> tuple[int, int]:
        """How many of so many parts there are, and where they end."""
        skipped = 0
        while skipped < parts and start < len(self._page):
            start = self._end(start)
            skipped += 1
        return skipped, start

    def _end(self, start: int) -> int:
        page = self._page
        if start >= len(page):
            return start
        limit = self._offsets[start] + self._size - opening_size(page.passage(start))
        end = max(bisect_right(self._offsets, limit) - 1, start + 1)
        # A block that would be cut moves to the next part, unless that leaves this one half empty.
        block_start = page.block_starts[end] if end < len(page) else end
        return block_start if self._offsets[block_start] - self._offsets[start] > self._size // 2 else end


def split_to_fit(passage: Passage, title: str, size: int) -> tuple[Passage, Passage] | None:
    """For a passage that is longer than a part: the opening that can be written in `size` characters, and the rest."""
    chars = min(size, len(passage.text) - 1)
    while chars > 0:
        opening, rest = split_passage(passage, chars)
        excess = len(write_passages([opening], title, with_links=True)) - size
        if excess <= 0:
            return opening, rest
        chars = min(chars, len(opening.text)) - min(excess, max(chars // 4, 1))
    return None


def find_anchor(page: Page, anchor: str) -> int | None:
    return page.anchors.get(anchor, page.anchors.get(unquote(anchor)))
