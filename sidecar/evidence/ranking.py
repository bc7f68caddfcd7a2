"""Ranks the passages of all of a search's results together, with BM25.

There is no index, since a page meets few queries: each term is counted in each folded passage by `bytes.count`.
"""

import heapq
import re
import unicodedata
from bisect import bisect
from collections.abc import Generator
from itertools import accumulate, compress, count, repeat
from math import log

from msgspec import Struct

from sidecar.evidence.passages import USUAL_PASSAGE, SplitText, fold
from sidecar.types import Passage

MAX_TERMS = 64
STEM_LENGTH = 5  # a cut that joins the forms of a word in most languages
ALPHABET_RUN = 4  # letters of Thai and its neighbours that say about as much as two Chinese characters
K1, B = 0.6, 0.5
NEIGHBOUR_SHARE = 0.3  # of the better neighbour's score: an answer often follows the words that were asked for
# These are added to a score that is scaled to 0-1. They were tuned with `make eval`.
OPENING_BONUS = 0.2  # for a page's first passage; it fades over the next few
PAGE_BONUS = 0.25  # times the best score in the same page
RANK_PENALTY = 0.06  # for each step down the engine's order
SNIPPET_PENALTY = 0.3  # where the page that it was cut from has been read
NEW_WORDS_BONUS = 0.5  # times the share of its words that no better passage has
NEW_NAMES_BONUS = 0.4  # in full for one new name or number in every NAME_CHARS characters
NAME_CHARS = 40

_NAME = re.compile(r"(?<=[^.!?\n] )[A-Z]\w+|\d+")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LONG_NUMBER = re.compile(r"\b\d++(?:[-.,:/]\d++)+")  # a version, a date or an amount, which also counts as a whole
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\s{_UNSPACED}]+)")
_ARABIC_ARTICLE = re.compile("^[\u0648\u0628\u0641]?\u0627\u0644(?=...)")
_FILLER = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|in|is|it|its|many|much|of|on|or|s"
    "|that|the|there|this|to|was|were|what|when|where|which|who|why|will|with"
)


class _Text(Struct, frozen=True):
    result: int
    is_snippet: bool
    passages: tuple[str, ...]
    hits: list[list[tuple[int, float]]]  # for each term, the passages that hold it and how much it counts in each


class Ranking:
    """Does most of the work as each page arrives. Its methods yield wherever their caller may pause them."""

    def __init__(self, query: str) -> None:
        self._terms = query_terms(query)
        self._texts: list[_Text] = []

    def add(self, result: int, text: SplitText, is_snippet: bool = False) -> Generator[None, None, None]:
        damping = [K1 * (1 - B + B * len(passage) / USUAL_PASSAGE) for passage in text.passages]
        hits = []
        for term in self._terms:
            counts = list(map(bytes.count, text.folded, repeat(term)))
            hits.append([(at, counts[at] / (counts[at] + damping[at])) for at in compress(count(), counts)])
            yield
        self._texts.append(_Text(result, is_snippet, text.passages, hits))

    def best(self, chars: int) -> Generator[None, None, tuple[Passage, ...]]:
        """The best passages, best first: `chars` characters of them, and after those each other result's best."""
        texts = list(self._texts)
        total = sum(len(text.passages) for text in texts)
        holders = [sum(map(len, hits)) for hits in zip(*(text.hits for text in texts), strict=True)]
        weights = [log(1 + (total - held + 0.5) / (held + 0.5)) for held in holders]
        scores = []
        for text in texts:
            row = [0.0] * len(text.passages)
            for weight, hits in zip(weights, text.hits, strict=True):
                for at, share in hits:
                    row[at] += weight * share
            scores.append(row)
            yield
        top = max((max(row, default=0) for row in scores), default=0)
        read = {text.result for text in texts if not text.is_snippet}
        shortlist = []
        for text, row in zip(texts, scores, strict=True):
            penalty = RANK_PENALTY * text.result + SNIPPET_PENALTY * (text.is_snippet and text.result in read)
            shortlist += _shortlist(text, row, top or 1, penalty, chars)
            yield
        shortlist.sort()
        length = accumulate(len(passage.text) for _, passage in shortlist)
        kept = shortlist[: 1 + bisect(list(length), chars)]
        # With no match there is nothing to vary, and the openings stay in their order.
        best = (yield from _most_varied(kept)) if top else [passage for _, passage in kept]
        others = {passage.source: passage for _, passage in reversed(shortlist)}
        for passage in best:
            others.pop(passage.source, None)
        return (*best, *others.values())


def query_terms(query: str) -> list[bytes]:
    """Word stems, and short runs of characters in scripts that are written without spaces."""
    terms = [fold(number).decode() for number in _LONG_NUMBER.findall(query)]
    for run, word in _WORD.findall(unicodedata.normalize("NFC", fold(query).decode())):
        if run:
            size = ALPHABET_RUN if run[0] < "\u3000" else 2
            terms += [run[start : start + size] for start in range(max(len(run) - size + 1, 1))]
        elif _FILLER.fullmatch(word):
            continue
        elif word.isdigit() or len(word) < STEM_LENGTH - 1:
            terms.append(f" {word} ")
        elif "\u0590" <= word[0] <= "\u06ff":  # Hebrew and Arabic join small words to the front of the next
            terms.append(_ARABIC_ARTICLE.sub("", word)[: STEM_LENGTH - 1])
        else:
            terms.append(f" {word[:STEM_LENGTH]}")
    return [unicodedata.normalize("NFKD", term).encode() for term in dict.fromkeys(terms)][:MAX_TERMS]


def _shortlist(text: _Text, scores: list[float], top: float, penalty: float, chars: int) -> list[tuple[float, Passage]]:
    """One text's best passages, each after its cost: the lower, the better."""
    base = penalty - PAGE_BONUS * max(scores, default=0) / top
    nearby = map(max, [0.0, *scores], [*scores[1:], 0.0])
    costs = [
        base - (score + NEIGHBOUR_SHARE * near) / top - 2 * OPENING_BONUS / place
        for place, score, near in zip(count(2), scores, nearby)
    ]
    first = -len(scores) if text.is_snippet else 0  # a snippet stands before its page's text
    best = sorted(range(len(costs)), key=costs.__getitem__)[: 1 + 2 * chars // USUAL_PASSAGE]
    return [(costs[at], Passage(text.result, first + at, text.passages[at])) for at in best]


def _most_varied(ranked: list[tuple[float, Passage]]) -> Generator[None, None, list[Passage]]:
    """Reorders so that each passage adds the most. Five reports of one event mostly say the same."""
    covered: set[str] = set()
    words: dict[Passage, tuple[set[str], set[str]]] = {}
    # A bonus only falls as more is covered, so a passage needs a fresh look only when it comes to the top.
    heap = [(cost - NEW_WORDS_BONUS - NEW_NAMES_BONUS, cost, passage) for cost, passage in ranked]
    ordered = []
    while heap:
        _, cost, passage = heapq.heappop(heap)
        text = passage.text
        if passage not in words:
            words[passage] = {word[:8] for word in text.lower().split() if len(word) > 3}, set(_NAME.findall(text))
        plain, names = words[passage]
        new_names = min(1, len(names - covered) * NAME_CHARS / (len(text) + NAME_CHARS))
        now = cost - NEW_WORDS_BONUS * len(plain - covered) / (len(plain) or 1) - NEW_NAMES_BONUS * new_names
        if heap and now > heap[0][0]:
            heapq.heappush(heap, (now, cost, passage))
        else:
            ordered.append(passage)
            covered |= plain | names
        yield
    return ordered
