"""Cuts a text down to the sentences that bear on a query."""

import re
from collections.abc import Iterator
from math import log

GAP = " … "
MAX_SENTENCE = 300
MAX_TERMS = 24
STEM_LENGTH = 6  # a cut that joins the forms of a word in most languages
# The share of a sentence's score that passes to the next one and to the one before. An answer tends to
# follow the words that were asked for: under a heading, or after "It".
FORWARD, BACKWARD = 0.6, 0.3
# Words of the title say what the whole page is about. The rest of the query says where in it to look.
IN_TITLE = 0.25

# A full stop after one or two letters, the first a capital, belongs to an initial or to "Dr."
_SENTENCE_END = re.compile(r"[.!?\n。\uff01\uff1f](?:(?<![.!?])|(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)\s)")
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han, Hangul
_TERM = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]+(?:\.\d+)*)")
_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|es|e|s|y)$")
_FILLER = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|in|is|it|its|many|much|of|on|or|s"
    "|that|the|there|this|to|was|were|what|when|where|which|who|why|will|with"
)


def best_passages(text: str, query: str, limit: int, title: str = "") -> str:
    """At most `limit` characters of `text`, in its own order. With no match, that is its opening."""
    if len(text) <= limit:
        return text
    sentences = list(_sentences(text, min(limit, MAX_SENTENCE)))
    scores = _scores(sentences, query, title.casefold())
    chosen: set[int] = set()
    room = limit + len(GAP)
    for index in sorted(range(len(sentences)), key=scores.__getitem__, reverse=True):
        room -= len(sentences[index]) + len(GAP)
        if room < 0:
            break
        chosen.add(index)
    pieces = ((" " if index - 1 in chosen else GAP) + sentences[index] for index in sorted(chosen))
    return "".join(pieces).removeprefix(GAP)


def _sentences(text: str, longest: int) -> Iterator[str]:
    start = 0
    for end in [*(match.end() for match in _SENTENCE_END.finditer(text)), len(text)]:
        while end - start > longest:
            space = text.rfind(" ", start + longest // 2, start + longest)
            cut = space + 1 if space >= 0 else start + longest
            if piece := text[start:cut].strip():
                yield piece
            start = cut
        if sentence := text[start:end].strip():
            yield sentence
        start = end


def _terms(query: str) -> list[str]:
    """Word stems, and pairs of characters in scripts that are written without spaces."""
    words = (pair or word for pair, word in _TERM.findall(query.casefold()))
    stems = (
        _ENDING.sub("", word)[:STEM_LENGTH] if word.isalpha() else word for word in words if not _FILLER.fullmatch(word)
    )
    return list(dict.fromkeys(stems))[:MAX_TERMS]


def _holds(sentence: str, term: str) -> bool:
    """A short term must open a word: "eat" is not in "threat". A long one may be part of a compound."""
    return (
        len(term) > 4
        or not term.isascii()
        or any(not (before[-1:].isalnum() and before[-1].isascii()) for before in sentence.split(term)[:-1])
    )


def _scores(sentences: list[str], query: str, title: str) -> list[float]:
    """A term counts for more the fewer sentences hold it."""
    folded = [sentence.casefold() for sentence in sentences]
    scores = [0.0] * len(folded)
    for term in _terms(query):
        holders = [index for index, sentence in enumerate(folded) if term in sentence and _holds(sentence, term)]
        weight = log(1 + len(folded) / (len(holders) or 1)) * (IN_TITLE if term in title else 1)
        for index in holders:
            scores[index] += weight
    for index in range(1, len(scores)):
        scores[index] = max(scores[index], scores[index - 1] * FORWARD)
    for index in range(len(scores) - 1, 0, -1):
        scores[index - 1] = max(scores[index - 1], scores[index] * BACKWARD)
    return scores
