"""Finds the lines that only number the pages, with the running titles beside them."""

from collections import Counter
from collections.abc import Iterator

from sidecar.retrieval.pages.formats.pdf.lines import PrintedLine

MIN_PAGES = 3
MAX_FRONT_MATTER = 50  # pages that come before the one that is numbered 1


def without_page_numbers(pages: list[list[PrintedLine]], body_size: float) -> list[list[PrintedLine]]:
    """Such a line stands at the same height on many pages, and a number in it grows with the page."""
    counts = Counter(place for index, page in enumerate(pages) for place, _ in _numbered(page, index, body_size))
    common = {place for place, count in counts.items() if count >= max(MIN_PAGES, len(pages) / 4)}
    kept = []
    for index, page in enumerate(pages):
        numbering = [line for place, line in _numbered(page, index, body_size) if place in common]
        kept.append([line for line in page if not any(line is other for other in numbering)])
    return kept


def _numbered(page: list[PrintedLine], index: int, body_size: float) -> Iterator[tuple[tuple[int, int], PrintedLine]]:
    """The highest and the lowest line, each with its height and with how far a number in it is from the page's."""
    by_height = sorted(page, key=lambda line: line.top_baseline)
    for line in by_height[:1] + by_height[1:][-1:]:
        for word in set(line.text.split()) if line.size <= body_size else ():
            if word.isdecimal() and len(word) < 6 and abs(int(word) - index) <= MAX_FRONT_MATTER:
                yield (round(line.top_baseline), int(word) - index), line
