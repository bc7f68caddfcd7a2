"""Ranks the passages of all of a search's results together.

A passage is scored by BM25 over its text and the headings above it. It then gains from a good neighbour, a good page
and an early place. Last, the best are put in the order in which each adds the most to those before it.

There is no index, since a page meets few queries: each term is counted in each folded passage by `bytes.count`.
"""

import heapq
import re
from bisect import bisect_right
from collections.abc import Generator
from itertools import compress, count, repeat
from math import log

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence.page import Page
from sidecar.evidence.passages import USUAL_PASSAGE, Passage
from sidecar.evidence.terms import Term, exact_spellings, fold, query_terms

SPARE = 3  # times the size is ranked, so that enough is left once passages already shown are dropped
K1, B = 0.6, 0.5
# A term in these counts as so many mentions in the text.
TITLE_MENTIONS = 0.5
PATH_MENTIONS = 1.0
HEADING_WEIGHT = 1.0  # of a term's weight is added where the passage's own heading holds it
NEIGHBOUR_SHARE = 0.3  # of the better neighbour's score: an answer often follows the words that were asked for
INHERITED_SHARE = 0.0
# These are added to a score that is scaled to 0-1.
OPENING_BONUS = 0.2  # for a page's first passage; it fades over the next few
SECTION_BONUS = 0.1
PAGE_BONUS = 0.25  # times the best score in the same page
RANK_PENALTY = 0.06  # for each step down the engine's order
SNIPPET_PENALTY = 0.3  # where the page that it was cut from has been read
EXACT_BONUS = 0.5
NEW_WORDS_BONUS = 0.5  # times the share of its words that no better passage has
NEW_NAMES_BONUS = 0.4  # in full for one new name or number in every NAME_CHARS characters
NAME_CHARS = 40
WHOLE_SHARE = 0.75
CODE_BONUS = 0.0

_NAME = re.compile(r"(?<=[^.!?\n] )[A-Z]\w+|\d+")


class MatchedText(Struct, frozen=True):
    result: int
    is_snippet: bool
    page: Page
    hits: list[dict[int, float]]  # for each term, the passages that hold it and how much it counts in each
    holders: list[int]  # for each term, how many passages hold it in their own text


class _Candidate(Struct, frozen=True):
    score: float
    text: MatchedText
    at: int


class Ranking:
    """Does most of the work as each page arrives. Its methods yield wherever their caller may pause them."""

    def __init__(self, query: str) -> None:
        self.terms = query_terms(query)
        self.texts: list[MatchedText] = []
        self._exact = [re.compile(rf"(?<![\w-]){re.escape(word)}(?![\w-])") for word in exact_spellings(query)]

    @property
    def has_matches(self) -> bool:
        return any(hits for text in self.texts for hits in text.hits)

    def add(self, result: int, page: Page, is_snippet: bool = False) -> Generator[None, None, None]:
        title = fold(page.title)
        counted: dict[bytes, dict[int, int]] = {}
        hits = []
        for term in self.terms:
            counted[term.folded] = _count(term, page, counted.get(term.stem))
            yield
            hits.append(_strengths(term, page, counted[term.folded], term.folded in title))
            yield
        self.texts.append(MatchedText(result, is_snippet, page, hits, list(map(len, counted.values()))))

    def best(self, chars: int) -> Generator[None, None, tuple[Passage, ...]]:
        """More than enough passages for `chars` characters, best first, and after those each other result's best."""
        texts = list(self.texts)
        scores = yield from self._scores(texts)
        top = max((max(row, default=0) for row in scores), default=0)
        read = {text.result for text in texts if not text.is_snippet}
        candidates: list[_Candidate] = []
        for text, row in zip(texts, scores, strict=True):
            penalty = RANK_PENALTY * text.result + SNIPPET_PENALTY * (text.is_snippet and text.result in read)
            candidates += yield from _in_context(text, row, top or 1, penalty, 1 + 2 * SPARE * chars // USUAL_PASSAGE)
        candidates.sort(key=lambda candidate: -candidate.score)

        shortlist = yield from self._shortlist(candidates, chars)
        # With no match there is nothing to vary, and the openings stay in their order.
        ordered = (yield from _most_varied(shortlist)) if top else [passages for _, passages in shortlist]
        best = [passage for passages in ordered for passage in passages]
        listed = {passage.source for passage in best}
        for candidate in candidates:
            if candidate.text.result not in listed:
                listed.add(candidate.text.result)
                best.append(_passage(candidate.text, candidate.at))
        return tuple(best)

    def _scores(self, texts: list[MatchedText]) -> Generator[None, None, list[list[float]]]:
        """BM25, for each passage of each text."""
        total = sum(len(text.page) for text in texts)
        scores = [[0.0] * len(text.page) for text in texts]
        for number, term in enumerate(self.terms):
            holders = sum(text.holders[number] for text in texts)
            weight = term.weight * log(1 + (total - holders + 0.5) / (holders + 0.5))
            for text, row in zip(texts, scores, strict=True):
                for at, strength in text.hits[number].items():
                    row[at] += weight * strength
                yield
        return scores

    def _shortlist(
        self, candidates: list[_Candidate], chars: int
    ) -> Generator[None, None, list[tuple[float, list[Passage]]]]:
        """The best candidates' scores and passages. A piece of code brings the rest of its block."""
        shortlist = []
        taken: set[tuple[int, int]] = set()
        room = SPARE * chars
        for candidate in candidates:
            passage = _passage(candidate.text, candidate.at)
            if (passage.source, passage.id) in taken:
                continue
            passages = [passage, *_rest_of_code(candidate.text, candidate.at, int(chars * WHOLE_SHARE))]
            taken.update((each.source, each.id) for each in passages)
            words = " ".join((*passage.headings[-1:], passage.text))
            exact = sum(bool(spelling.search(words)) for spelling in self._exact) / (len(self._exact) or 1)
            is_code = any(block.kind == "code" for block in passage.blocks)
            shortlist.append((candidate.score + EXACT_BONUS * exact + CODE_BONUS * is_code, passages))
            room -= len(words)
            if room < 0:
                break
            yield
        return shortlist


def _count(term: Term, page: Page, among: dict[int, int] | None) -> dict[int, int]:
    """How often each passage mentions the term. `among` are the only passages that could."""
    if among is not None:
        return {at: mentions for at in among if (mentions := page.folded[at].count(term.folded))}
    counts = list(map(bytes.count, page.folded, repeat(term.folded)))
    return {at: counts[at] for at in compress(count(), counts)}


def _strengths(term: Term, page: Page, counts: dict[int, int], in_title: bool) -> dict[int, float]:
    """How much the term counts in each passage: more for more mentions, but less for each further one."""
    around = TITLE_MENTIONS * in_title
    mentions = {at: number / (1 - B + B * len(page.folded[at]) / USUAL_PASSAGE) for at, number in counts.items()}
    strengths = dict.fromkeys(range(len(page)), _saturated(around)) if around else {}
    for at, number in mentions.items():
        strengths[at] = _saturated(number + around)
    for section in compress(count(), map(bytes.count, page.folded_paths, repeat(term.folded))):
        heading = page.folded_headings[section]
        extra = HEADING_WEIGHT * (term.folded in heading) * _brevity(heading)
        for at in page.section(section):
            strengths[at] = _saturated(mentions.get(at, 0) + max(around, PATH_MENTIONS)) + extra
    return strengths


HEADING_CHARS = 60


def _brevity(heading: bytes) -> float:
    return min(1, HEADING_CHARS / (len(heading) or 1))


def _saturated(mentions: float) -> float:
    return mentions / (mentions + K1)


def _in_context(
    text: MatchedText, scores: list[float], top: float, penalty: float, most: int
) -> Generator[None, None, list[_Candidate]]:
    """A text's best passages, with what each gains from its neighbours, its page and its place."""
    page = text.page
    base = PAGE_BONUS * max(scores, default=0) / top - penalty
    starts = set(page.section_starts)
    matches = heapq.nlargest(most, range(len(scores)), key=scores.__getitem__)
    yield
    places = {near for at in matches for near in (at - 1, at, at + 1) if 0 <= near < len(scores)}
    places.update(range(min(len(scores), 5)))
    candidates = []
    for at in sorted(places):
        before = scores[at - 1] if at and at not in starts else 0
        after = scores[at + 1] if at + 1 < len(scores) and at + 1 not in starts else 0
        near = max(before, after)
        score = max(scores[at], INHERITED_SHARE * near) + NEIGHBOUR_SHARE * near
        score *= 1 + SECTION_BONUS * (at in starts)
        candidates.append(_Candidate(base + score / top + 2 * OPENING_BONUS / (at + 2), text, at))
    yield
    return candidates


def _passage(text: MatchedText, at: int) -> Passage:
    """A snippet stands before its page's text."""
    return replace(text.page.passage(at), source=text.result, id=at - len(text.page) - 1 if text.is_snippet else at)


def _rest_of_code(text: MatchedText, at: int, limit: int) -> list[Passage]:
    """The other pieces of the code block that a passage is a piece of, nearest first. None if they are too long."""
    passage = _passage(text, at)
    if not passage.blocks or passage.blocks[0].kind != "code":
        return []
    starts = text.page.block_starts
    first, last = starts[at], bisect_right(starts, starts[at]) - 1
    if sum(text.page.sizes[first : last + 1]) > limit:
        return []
    places = sorted(range(first, last + 1), key=lambda place: abs(place - at))
    return [_passage(text, place) for place in places[1:]]


def _most_varied(shortlist: list[tuple[float, list[Passage]]]) -> Generator[None, None, list[list[Passage]]]:
    """Reorders so that each passage adds the most. Five reports of one event mostly say the same."""
    covered: set[str] = set()
    words: dict[int, tuple[set[str], set[str], int]] = {}
    # A bonus only falls as more is covered, so a passage needs a fresh look only when it comes to the top.
    heap = [(-score - NEW_WORDS_BONUS - NEW_NAMES_BONUS, number) for number, (score, _) in enumerate(shortlist)]
    heapq.heapify(heap)
    ordered: list[list[Passage]] = []
    while heap:
        _, number = heapq.heappop(heap)
        score, passages = shortlist[number]
        if number not in words:
            text = passages[0].text
            words[number] = (
                {word[:8] for word in text.lower().split() if len(word) > 3},
                set(_NAME.findall(text)),
                len(text),
            )
        plain, names, length = words[number]
        new_words = len(plain - covered) / (len(plain) or 1)
        new_names = min(1, len(names - covered) * NAME_CHARS / (length + NAME_CHARS))
        cost = -score - NEW_WORDS_BONUS * new_words - NEW_NAMES_BONUS * new_names
        if ordered and heap and cost > heap[0][0]:
            heapq.heappush(heap, (cost, number))
        else:
            ordered.append(passages)
            covered |= plain | names
        yield
    return ordered
