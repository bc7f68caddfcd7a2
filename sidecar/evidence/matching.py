"""Counts a query's terms in one page, and says how much each counts in each passage, as BM25 does.

There is no index, since a page meets few queries: each term is counted in each folded passage by `bytes.count`.
"""

from collections.abc import Generator, Sequence
from itertools import compress, count, repeat

from msgspec import Struct

from sidecar.evidence import weights
from sidecar.evidence.page import Page
from sidecar.evidence.passages import USUAL_PASSAGE
from sidecar.evidence.terms import Term, fold

USUAL_HEADING, SHORTEST_HEADING = 30, 8  # characters


class MatchedText(Struct, frozen=True):
    result: int
    is_snippet: bool
    page: Page
    hits: list[dict[int, float]]  # for each term, the passages that hold it and how much it counts in each
    holders: list[int]  # for each term, how many passages hold it in their own text


def match(terms: Sequence[Term], result: int, page: Page, is_snippet: bool) -> Generator[None, None, MatchedText]:
    title = fold(page.title)
    counted: dict[bytes, dict[int, int]] = {}
    hits = []
    for term in terms:
        counted[term.folded] = _count(term, page, counted.get(term.stem))
        yield
        hits.append(_strengths(term, page, counted[term.folded], term.folded in title))
        yield
    return MatchedText(result, is_snippet, page, hits, list(map(len, counted.values())))


def _count(term: Term, page: Page, among: dict[int, int] | None) -> dict[int, int]:
    """How often each passage mentions the term. `among` are the only passages that could."""
    if among is not None:
        return {at: mentions for at in among if (mentions := page.folded[at].count(term.folded))}
    counts = list(map(bytes.count, page.folded, repeat(term.folded)))
    return {at: counts[at] for at in compress(count(), counts)}


def _strengths(term: Term, page: Page, counts: dict[int, int], in_title: bool) -> dict[int, float]:
    """How much the term counts in each passage: more for more mentions, but less for each further one."""
    above = weights.TITLE_MENTIONS * in_title
    mentions = {
        at: number / (1 - weights.B + weights.B * len(page.folded[at]) / USUAL_PASSAGE) for at, number in counts.items()
    }
    strengths = dict.fromkeys(range(len(page)), _saturated(above)) if above else {}
    for at, number in mentions.items():
        strengths[at] = _saturated(number + above)

    above = max(above, weights.PATH_MENTIONS)
    for section in compress(count(), map(bytes.count, page.folded_paths, repeat(term.folded))):
        heading = page.folded_headings[section]
        extra = _heading_strength(heading) if term.folded in heading else 0
        for at in page.section(section):
            strengths[at] = _saturated(mentions.get(at, 0) + above) + extra
            extra *= 1 - weights.HEADING_FADE
    return strengths


def _heading_strength(heading: bytes) -> float:
    """A heading that is little more than the term most likely defines it."""
    brevity = USUAL_HEADING / max(len(heading), SHORTEST_HEADING)
    return float(weights.OWN_HEADING * brevity**weights.HEADING_BREVITY)


def _saturated(mentions: float) -> float:
    return mentions / (mentions + weights.K1)
