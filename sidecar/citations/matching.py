"""Scores how well each source fits a claim, by the words that they share.

A term weighs more the rarer it is in the evidence. A source earns for the terms in its best few sentences, for the
terms anywhere in it, and for neighbouring terms that share a sentence. There is no index: a source meets few claims,
so each term is looked up when a claim first has it.
"""

import re
from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from math import log

from msgspec import Struct

from sidecar.citations.claims import Claim, folded, terms_of
from sidecar.citations.source_text import FoundTerm, SourceText
from sidecar.evidence.sources import Source
from sidecar.evidence.text import clip

# These were tuned with `make eval`.
BEST_SENTENCES = 3
BEST_SHARE, WHOLE_SHARE, PAIR_SHARE = 0.4, 0.3, 0.3
MISSING_NUMBER = 0.5  # the factor for a source that lacks one of the claim's numbers
MISSING_NAME = 0.8
ASKED_WEIGHT = 0.6  # for a term of the question, which every result was chosen for

MAX_QUOTE = 400  # characters
_NOWHERE: set[int] = set()


class Match(Struct, frozen=True):
    source: Source
    score: float = 0.0  # from 0 to 1
    sentence: str = ""  # the source's best


class _Term(Struct, frozen=True):
    weight: float
    places: dict[int, set[int]]  # the sentences that hold it, by their source's number


class Matcher:
    """For one set of sources. `asked` holds the question's terms."""

    def __init__(self, sources: list[Source], asked: Collection[str]) -> None:
        self.texts = {source.number: SourceText(source) for source in sources}
        self._asked = asked
        self._sentences = sum(len(text.sentences) for text in self.texts.values())
        self._terms: dict[str, _Term] = {}

    def best(self, claim: Claim, at_least: float) -> Match | None:
        """The source that fits best, if it passes that score and holds the claim's key terms. The first wins a tie."""
        terms = self._terms_of(claim)
        total = sum([term.weight for term in terms])
        # Most claims, and most sources, have too few of the terms to be worth a closer look.
        if _highest_score([term.weight for term in terms if term.places], len(terms), total) <= at_least:
            return None
        held: defaultdict[int, list[float]] = defaultdict(list)
        for term in terms:
            for number in term.places:
                held[number].append(term.weight)
        best = None
        for number, weights in sorted(held.items()):
            if _highest_score(weights, len(terms), total) <= at_least:
                continue
            if claim.key_terms and not self.places_of_all(claim.key_terms, number):
                continue
            if (score := self._score(claim, terms, number)) > at_least:
                best, at_least = number, score
        return None if best is None else self.match(claim, best)

    def match(self, claim: Claim, number: int) -> Match:
        text, terms = self.texts[number], self._terms_of(claim)
        if not (found := _found_in(number, terms)):
            return Match(text.source)
        sentence = text.best_sentence(found, among=self.places_of_all(claim.key_terms, number))
        return Match(text.source, self._score(claim, terms, number), excerpt(sentence, claim.text, MAX_QUOTE))

    def places_of_all(self, terms: list[str], number: int) -> set[int]:
        """The sentences of a source that hold every one of these terms."""
        places = [self._term(term).places.get(number, _NOWHERE) for term in terms]
        return set.intersection(*places) if places else _NOWHERE

    def others_have_more(self, claim: Claim, own: Collection[Source]) -> bool:
        """Whether another source has a term of the claim that one of these lacks."""
        return any(term.places and source.number not in term.places for term in self._terms_of(claim) for source in own)

    def has_any(self, terms: list[str]) -> bool:
        return any(self._term(term).places for term in terms)

    def _score(self, claim: Claim, terms: list[_Term], number: int) -> float:
        found = _found_in(number, terms)
        by_sentence: defaultdict[int, float] = defaultdict(float)
        for weight, places in found:
            for place in places:
                by_sentence[place] += weight
        best = sorted(sorted(by_sentence), key=by_sentence.__getitem__, reverse=True)[:BEST_SENTENCES]

        total = sum(term.weight for term in terms)
        in_best = sum(weight for weight, places in found if not places.isdisjoint(best)) / total
        in_whole = sum(weight for weight, _ in found) / total
        in_order = [term.places.get(number, _NOWHERE) for term in terms]
        pairs = [not first.isdisjoint(second) for first, second in pairwise(in_order)]
        in_pairs = sum(pairs) / len(pairs) if pairs else 1
        score = BEST_SHARE * in_best + WHOLE_SHARE * in_whole + PAIR_SHARE * in_pairs
        if claim.numbers and not claim.numbers <= self.texts[number].numbers:
            score *= MISSING_NUMBER
        if any(number not in self._term(name).places for name in claim.names):
            score *= MISSING_NAME
        return score

    def _terms_of(self, claim: Claim) -> list[_Term]:
        return [self._terms.get(term) or self._term(term) for term in claim.terms]

    def _term(self, term: str) -> _Term:
        if term not in self._terms:
            places = {number: found for number, text in self.texts.items() if (found := text.find(term))}
            holders = sum(map(len, places.values()))
            weight = log(1 + self._sentences / max(holders, 1))
            self._terms[term] = _Term(weight * ASKED_WEIGHT if term in self._asked else weight, places)
        return self._terms[term]


def _found_in(number: int, terms: list[_Term]) -> list[FoundTerm]:
    return [(term.weight, term.places[number]) for term in terms if number in term.places]


def _highest_score(weights: list[float], terms: int, total: float) -> float:
    """What a source would score that had these of a claim's terms all in one sentence."""
    if not weights:
        return 0.0
    pairs = (len(weights) - 1) / (terms - 1) if terms > 1 else 1
    return (BEST_SHARE + WHOLE_SHARE) * sum(weights) / total + PAIR_SHARE * pairs


def excerpt(sentence: str, claim: str, limit: int) -> str:
    """The run of whole words, at most `limit` characters long, that has most of the claim's terms."""
    if len(sentence) <= limit:
        return sentence
    terms = terms_of(claim)
    starts = [0]
    for gap in re.finditer(r"[ \uff0c\u3001]", sentence):
        if gap.end() - starts[-1] >= limit // 8:
            starts.append(gap.end())
    windows = {
        window: folded(window) for start in starts if (window := clip(sentence[start : start + limit + 1], limit))
    }
    return max(windows, key=lambda window: sum(term in windows[window] for term in terms))
