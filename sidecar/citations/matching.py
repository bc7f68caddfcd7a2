"""Scores how well each source fits a claim, by the words that they share.

A term weighs more the rarer it is in the evidence. A source earns for the terms in its best few sentences, for the
terms anywhere in it, and for neighbouring terms that share a sentence. There is no index: a source meets few claims,
so each term is looked up when a claim first has it.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from itertools import accumulate, pairwise
from math import log

from msgspec import Struct

from sidecar.citations.claims import Claim, folded, language_of, numbers_in_text, terms_of, without_list_marker
from sidecar.evidence.passages import sentences
from sidecar.evidence.sources import Source
from sidecar.evidence.text import clip

# These were tuned with `make eval`.
BEST_SENTENCES = 3
BEST_SHARE, WHOLE_SHARE, PAIR_SHARE = 0.4, 0.3, 0.3
MISSING_NUMBER = 0.5  # the factor for a source that lacks one of the claim's numbers
MISSING_NAME = 0.8
ASKED_WEIGHT = 0.6  # for a term of the question, which every result was chosen for

MAX_QUOTE = 400  # characters
MAX_HITS = 50  # the sentences of one source that are noted for one term
_NOWHERE: set[int] = set()
_NO_QUOTE = re.compile(r"\s*(?:#{1,6} |```|\[\u2026]\s*\Z)")  # a heading, a fence or the mark of a cut


class Match(Struct, frozen=True):
    source: Source
    score: float = 0.0  # from 0 to 1
    sentence: str = ""  # the source's best


class SourceText:
    """One source's title and text, cut into sentences."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.sentences = [source.title, *(sentence for sentence in sentences(source.text) if not sentence.isspace())]
        parts = [folded(sentence) for sentence in self.sentences]
        self._folded = "".join(parts)
        self._ends = list(accumulate(map(len, parts)))

    @cached_property
    def numbers(self) -> set[str]:
        return numbers_in_text(f"{self.source.title} {self.source.date or ''} {self.source.text}")

    @cached_property
    def language(self) -> str:
        return language_of(self.source.text)

    def find(self, term: str) -> set[int]:
        """The places of the sentences that hold a term."""
        places: set[int] = set()
        position = self._folded.find(term)
        while position >= 0 and len(places) < MAX_HITS:
            place = bisect(self._ends, position)
            places.add(place)
            position = self._folded.find(term, self._ends[place])
        return places

    def quote(self, ranked: list[int]) -> str:
        """The first of these sentences. A title or a heading is quoted only where no sentence matches."""
        quotable = (place for place in ranked if place and not _NO_QUOTE.match(self.sentences[place]))
        sentence = self.sentences[next(quotable, ranked[0])]
        return clip(without_list_marker(sentence).lstrip("# ").strip(), MAX_QUOTE)


class _Term(Struct, frozen=True):
    weight: float
    places: dict[int, set[int]]  # the sentences that hold it, by their source's number


class Matcher:
    """For one set of sources. `asked` holds the question's terms."""

    def __init__(self, sources: list[Source], asked: Collection[str]) -> None:
        self.sources = sources
        self.texts = {source.number: SourceText(source) for source in sources}
        self._asked = asked
        self._sentences = sum(len(text.sentences) for text in self.texts.values())
        self._terms: dict[str, _Term] = {}

    def best(self, claim: Claim, at_least: float) -> Match | None:
        """The source that fits best, if it reaches that score. Of equals, the first wins."""
        terms = self._terms_of(claim)
        total = sum(term.weight for term in terms)
        held: defaultdict[int, list[float]] = defaultdict(list)
        for term in terms:
            for number in term.places:
                held[number].append(term.weight)
        best = None
        for number, weights in sorted(held.items()):
            # Most sources have too few of the terms to be worth a closer look.
            most_pairs = (len(weights) - 1) / (len(terms) - 1) if len(terms) > 1 else 1
            if (BEST_SHARE + WHOLE_SHARE) * sum(weights) / total + PAIR_SHARE * most_pairs < at_least:
                continue
            match = self.match(claim, number)
            if match.score >= at_least and not (best and best.score >= match.score):
                best, at_least = match, match.score
        return best

    def match(self, claim: Claim, number: int) -> Match:
        text, terms = self.texts[number], self._terms_of(claim)
        found = [(term.weight, term.places[number]) for term in terms if number in term.places]
        if not found:
            return Match(text.source)
        by_sentence: defaultdict[int, float] = defaultdict(float)
        for weight, places in found:
            for place in places:
                by_sentence[place] += weight
        ranked = sorted(sorted(by_sentence), key=by_sentence.__getitem__, reverse=True)

        best = ranked[:BEST_SENTENCES]
        total = sum(term.weight for term in terms)
        in_best = sum(weight for weight, places in found if not places.isdisjoint(best)) / total
        in_whole = sum(weight for weight, _ in found) / total
        in_order = [term.places.get(number, _NOWHERE) for term in terms]
        pairs = [not first.isdisjoint(second) for first, second in pairwise(in_order)]
        in_pairs = sum(pairs) / len(pairs) if pairs else 1
        score = BEST_SHARE * in_best + WHOLE_SHARE * in_whole + PAIR_SHARE * in_pairs
        if claim.numbers and not claim.numbers <= text.numbers:
            score *= MISSING_NUMBER
        if any(number not in self._term(name).places for name in claim.names):
            score *= MISSING_NAME
        return Match(text.source, score, text.quote(ranked))

    def _terms_of(self, claim: Claim) -> list[_Term]:
        return list(map(self._term, claim.terms))

    def _term(self, term: str) -> _Term:
        if term not in self._terms:
            places = {number: found for number, text in self.texts.items() if (found := text.find(term))}
            holders = sum(map(len, places.values()))
            weight = log(1 + self._sentences / max(holders, 1))
            self._terms[term] = _Term(weight * ASKED_WEIGHT if term in self._asked else weight, places)
        return self._terms[term]


def excerpt(quote: str, claim: str, limit: int) -> str:
    """The run of whole words, at most `limit` characters long, that has most of the claim's terms."""
    if len(quote) <= limit:
        return quote
    terms = terms_of(claim)
    starts = [0, *(gap.end() for gap in re.finditer(r"[ \uff0c\u3001]", quote))]
    windows = {window: folded(window) for start in starts if (window := clip(quote[start:], limit))}
    return max(windows, key=lambda window: sum(term in windows[window] for term in terms))
