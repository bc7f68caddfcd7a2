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
        self._hits: dict[str, set[int]] = {}

    @cached_property
    def numbers(self) -> set[str]:
        return numbers_in_text(f"{self.source.title} {self.source.date or ''} {self.source.text}")

    @cached_property
    def language(self) -> str:
        return language_of(self.source.text)

    def hits(self, term: str) -> set[int]:
        """The places of the sentences that hold a term."""
        if term not in self._hits:
            places = self._hits[term] = set()
            position = self._folded.find(term)
            while position >= 0 and len(places) < MAX_HITS:
                place = bisect(self._ends, position)
                places.add(place)
                position = self._folded.find(term, self._ends[place])
        return self._hits[term]

    def match(self, claim: Claim, weights: dict[str, float]) -> Match:
        """`weights` has one for each of the claim's terms, and they add up to 1."""
        found = {term: places for term in weights if (places := self.hits(term))}
        if not found:
            return Match(self.source)
        by_sentence: defaultdict[int, float] = defaultdict(float)
        for term, places in found.items():
            for place in places:
                by_sentence[place] += weights[term]
        ranked = sorted(by_sentence, key=lambda place: (-by_sentence[place], place))
        best = set(ranked[:BEST_SENTENCES])

        in_best = sum(weights[term] for term, places in found.items() if places & best)
        in_whole = sum(weights[term] for term in found)
        pairs = [bool(self.hits(first) & self.hits(second)) for first, second in pairwise(claim.terms)]
        in_pairs = sum(pairs) / len(pairs) if pairs else 1
        score = BEST_SHARE * in_best + WHOLE_SHARE * in_whole + PAIR_SHARE * in_pairs
        if claim.numbers and not claim.numbers <= self.numbers:
            score *= MISSING_NUMBER
        if not all(map(self.hits, claim.names)):
            score *= MISSING_NAME
        return Match(self.source, score, self._quote(ranked))

    def _quote(self, ranked: list[int]) -> str:
        """A title or a heading is quoted only where no sentence matches."""
        quotable = (place for place in ranked if place and not _NO_QUOTE.match(self.sentences[place]))
        sentence = self.sentences[next(quotable, ranked[0])]
        return clip(without_list_marker(sentence).lstrip("# ").strip(), MAX_QUOTE)


def match_all(claim: Claim, texts: Collection[SourceText], asked: Collection[str]) -> dict[int, Match]:
    """By the sources' numbers. `asked` holds the question's terms."""
    total = sum(len(text.sentences) for text in texts)
    weights = {}
    for term in claim.terms:
        holders = sum(len(text.hits(term)) for text in texts)
        weights[term] = log(1 + total / max(holders, 1)) * (ASKED_WEIGHT if term in asked else 1)
    whole = sum(weights.values())
    weights = {term: weight / whole for term, weight in weights.items()}
    return {text.source.number: text.match(claim, weights) for text in texts}


def excerpt(quote: str, claim: str, limit: int) -> str:
    """The run of whole words, at most `limit` characters long, that has most of the claim's terms."""
    if len(quote) <= limit:
        return quote
    terms = terms_of(claim)
    starts = [0, *(gap.end() for gap in re.finditer(r"[ \uff0c\u3001]", quote))]
    windows = {window: folded(window) for start in starts if (window := clip(quote[start:], limit))}
    return max(windows, key=lambda window: sum(term in windows[window] for term in terms))
