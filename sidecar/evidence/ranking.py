"""Ranks the passages of all of a search's results together.

A passage is scored by BM25 over its text and the headings above it (`matching.py`). It then gains from a good
neighbour, an early place, and a page that matches as a whole. Last, the best are put in the order in which each adds
the most (`variety.py`). `weights.py` has all the numbers.
"""

import heapq
import re
from bisect import bisect_right
from collections.abc import Generator
from itertools import compress
from math import log

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence import weights
from sidecar.evidence.matching import MatchedText, match
from sidecar.evidence.page import Page
from sidecar.evidence.passages import USUAL_PASSAGE, Passage
from sidecar.evidence.terms import exact_spellings, fold, query_terms
from sidecar.evidence.variety import Choice, most_varied_first

SPARE = 3  # times the size is ranked, so that enough is left once passages already shown are dropped
REACH = 2  # how many passages on each side gain from a match
OPENING_PASSAGES = 5
WHOLE_CODE_SHARE = 0.75  # of the size. A longer block of code gives only its best lines
ECHO_WORDS = 8  # a shorter query leaves no passage with nothing to say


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
        self._words = _plain_words(fold(query))

    @property
    def has_matches(self) -> bool:
        return any(hits for text in self.texts for hits in text.hits)

    def add(self, result: int, page: Page, is_snippet: bool = False) -> Generator[None, None, None]:
        self.texts.append((yield from match(self.terms, result, page, is_snippet)))

    def best(self, chars: int) -> Generator[None, None, tuple[Passage, ...]]:
        """More than enough passages for `chars` characters, best first, and after those each other result's best."""
        texts = sorted(self.texts, key=lambda text: text.result)  # the order of arrival must not break a tie
        term_weights = self._term_weights(texts)
        scores = []
        for text in texts:
            scores.append((yield from _scores(text, term_weights)))
        top = max((max(row, default=0) for row in scores), default=0)

        read = {text.result for text in texts if not text.is_snippet}
        most = 1 + 2 * SPARE * chars // USUAL_PASSAGE
        candidates: list[_Candidate] = []
        for text, row in zip(texts, scores, strict=True):
            bonus = weights.PAGE_MATCH * _held_share(text, term_weights)
            bonus -= weights.SNIPPET * (text.is_snippet and text.result in read)
            candidates += _in_context(text, row, top or 1, bonus, most)
            yield
        candidates.sort(key=lambda candidate: -candidate.score)

        choices = yield from self._choices(candidates, [weight / (top or 1) for weight in term_weights], chars)
        if top:  # with no match there is nothing to vary, and the openings stay in their order
            choices = yield from most_varied_first(choices)
        best = [passage for choice in choices for passage in choice.passages]
        listed = {passage.source for passage in best}
        for candidate in candidates:
            if candidate.text.result not in listed:
                listed.add(candidate.text.result)
                best.append(_passage(candidate.text, candidate.at))
        return tuple(best)

    def _term_weights(self, texts: list[MatchedText]) -> list[float]:
        """The fewer passages hold a term, the more it weighs."""
        total = sum(len(text.page) for text in texts)
        holders = (sum(text.holders[number] for text in texts) for number in range(len(self.terms)))
        return [
            term.weight * log(1 + (total - held + 0.5) / (held + 0.5))
            for term, held in zip(self.terms, holders, strict=True)
        ]

    def _choices(
        self, candidates: list[_Candidate], term_weights: list[float], chars: int
    ) -> Generator[None, None, list[Choice]]:
        """Decodes the best candidates, and weighs what only their own words can tell."""
        choices = []
        taken: set[tuple[int, int]] = set()
        room = SPARE * chars
        for candidate in candidates:
            text, at = candidate.text, candidate.at
            passage = _passage(text, at)
            if (passage.source, passage.id) in taken:
                continue
            passages = [passage, *_rest_of_code(text, at, passage, int(chars * WHOLE_CODE_SHARE))]
            taken.update((each.source, each.id) for each in passages)
            words = passage.text
            echo = self._echo_share(text.page.folded[at])
            exact = self._exact_share(" ".join((*passage.headings[-1:], words)))
            score = candidate.score + weights.EXACT_SPELLING * exact * (1 - echo) - weights.ECHO * echo
            term_scores = {term: term_weights[term] * hits[at] for term, hits in enumerate(text.hits) if at in hits}
            choices.append(Choice(passages, words, score, {} if echo > 0.5 else term_scores))
            room -= len(words) + sum(map(len, passage.headings[-1:]))
            if room < 0:
                break
            yield
        return choices

    def _exact_share(self, words: str) -> float:
        return sum(bool(spelling.search(words)) for spelling in self._exact) / (len(self._exact) or 1)

    def _echo_share(self, folded: bytes) -> float:
        """0 where half of a passage's words are its own, and 1 where all are the query's."""
        if len(self._words) < ECHO_WORDS or not (words := _plain_words(folded)):
            return 0
        return max(2 * len(words & self._words) / len(words) - 1, 0)


def _plain_words(folded: bytes) -> set[bytes]:
    """Without numbers, since two copies of a log differ in their times and versions."""
    return set(filter(bytes.isalpha, folded.split()))


def _scores(text: MatchedText, term_weights: list[float]) -> Generator[None, None, list[float]]:
    scores = [0.0] * len(text.page)
    for weight, hits in zip(term_weights, text.hits, strict=True):
        for at, strength in hits.items():
            scores[at] += weight * strength
        yield
    return scores


def _held_share(text: MatchedText, term_weights: list[float]) -> float:
    """A reply in a forum may share no word with the query, but its thread does."""
    return sum(compress(term_weights, text.hits)) / (sum(term_weights) or 1)


def _in_context(text: MatchedText, scores: list[float], top: float, bonus: float, most: int) -> list[_Candidate]:
    """A text's best passages and their neighbours, with what each gains from the others and from its place."""
    starts = set(text.page.section_starts)
    floor = min(scores, default=0)  # the title gives this to every passage, so it is not passed on
    matches = heapq.nlargest(most, range(len(scores)), key=scores.__getitem__)
    gains = dict.fromkeys((*matches, *range(min(len(scores), OPENING_PASSAGES))), 0.0)
    for start in matches:
        for step in (1, -1):
            gain = scores[start] - floor
            for at in range(start + step, start + step * (REACH + 1), step):
                if not 0 <= at < len(scores):
                    break
                gain *= _passed_share(text.page, max(at, at - step), starts)
                gains[at] = max(gains.get(at, 0), gain)

    candidates = []
    for at in sorted(gains):
        score = max(scores[at], floor + gains[at]) + weights.NEIGHBOUR_ADDED * gains[at]
        score *= 1 + weights.SECTION_OPENING * (at in starts)
        candidates.append(_Candidate(score / top + 2 * weights.PAGE_OPENING / (at + 2) + bonus, text, at))
    return candidates


def _passed_share(page: Page, at: int, section_starts: set[int]) -> float:
    """How much of a score passes between a passage and the one before it."""
    if page.is_bound[at]:
        return weights.BOUND_NEIGHBOUR
    return weights.NEIGHBOUR_SECTION if at in section_starts else weights.NEIGHBOUR


def _passage(text: MatchedText, at: int) -> Passage:
    """A snippet stands before its page's text."""
    return replace(text.page.passage(at), source=text.result, id=at - len(text.page) - 1 if text.is_snippet else at)


def _rest_of_code(text: MatchedText, at: int, passage: Passage, limit: int) -> list[Passage]:
    """The other pieces of the code block that a passage is a piece of, nearest first. None if they are too long."""
    if not passage.blocks or passage.blocks[0].kind != "code":
        return []
    starts = text.page.block_starts
    first, last = starts[at], bisect_right(starts, starts[at]) - 1
    if sum(text.page.sizes[first : last + 1]) > limit:
        return []
    places = sorted(range(first, last + 1), key=lambda place: abs(place - at))
    return [_passage(text, place) for place in places[1:]]
