"""Counts a Word file's lists and headings. Their numbers are not in the text, which may still cite "clause 3.2"."""

import re
from xml.etree.ElementTree import Element

from sidecar.retrieval.pages.formats.numerals import numeral
from sidecar.retrieval.pages.formats.office.package import attribute, number, value_at

BULLET = "-"
MAX_PATTERN = 60  # characters

_STYLES = {"lowerLetter": "a", "upperLetter": "A", "lowerRoman": "i", "upperRoman": "I"}
_PLACE = re.compile("%([1-9])")


class Numbering:
    def __init__(self, part: Element) -> None:
        self._kinds = {attribute(kind, "abstractNumId"): kind.findall("lvl") for kind in part.iterfind("abstractNum")}
        self._lists = {attribute(each, "numId"): each for each in part.iterfind("num")}
        self._counts: dict[str, dict[int, int]] = {}  # the last number at each level; lists of one kind count together
        self._started: set[tuple[str, int]] = set()

    def next_marker(self, list_id: str, depth: int) -> str:
        """Gives "" if there is no such list."""
        if list_id not in self._lists:
            return ""
        kind = value_at(self._lists[list_id], "abstractNumId")
        levels = self._kinds.get(kind, [])[: depth + 1]
        if depth >= len(levels) or value_at(levels[depth], "numFmt") in ("bullet", "none"):
            return BULLET
        last = self._counts.get(kind, {})
        counts = {at: last.get(at, number(value_at(level, "start"), 1)) for at, level in enumerate(levels)}
        counts[depth] += depth in last
        if (list_id, depth) not in self._started:
            self._started.add((list_id, depth))
            counts[depth] = number(self._restart_of(list_id, depth), counts[depth])
        self._counts[kind] = counts

        is_legal = levels[depth].find("isLgl") is not None  # "Article II" has a "Section 2.1"
        styles = ["1" if is_legal else _STYLES.get(value_at(level, "numFmt"), "1") for level in levels]
        numerals = {str(at + 1): numeral(count, styles[at]) for at, count in counts.items()}
        pattern = value_at(levels[depth], "lvlText")[:MAX_PATTERN]
        return " ".join(_PLACE.sub(lambda place: numerals.get(place[1], ""), pattern).split()) or BULLET

    def _restart_of(self, list_id: str, depth: int) -> str:
        overrides = self._lists[list_id].iterfind("lvlOverride")
        return next(
            (value_at(each, "startOverride") for each in overrides if attribute(each, "ilvl") == str(depth)), ""
        )
