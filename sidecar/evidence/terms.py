"""Folds text, and turns a query into the terms that are counted in folded text."""

import re
import unicodedata
from collections.abc import Container
from itertools import pairwise

from msgspec import Struct

from sidecar.evidence import weights

MAX_TERMS = 64
STEM_LENGTH = 5  # a cut that joins the forms of a word in most languages
ALPHABET_RUN = 4  # letters of Thai and its neighbours that say about as much as two Chinese characters

# Accents, Hebrew and Arabic vowel points and soft hyphens, which writers put in or leave out as they please.
_OPTIONAL = re.compile("[\xad\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u200b\u200d]+")
_PUNCTUATION = re.compile("[\xa1-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u206f\u3001-\u3004\u3008-\u301f]")
_ASCII_PUNCTUATION = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
_SIGN_IN_NAME = re.compile(r"(?:\+\+|#)(?<!\w\w\+\+)(?<!\w\w#)(?:(?<=[a-z]\+\+)|(?<=[a-z]#))")  # C++, C#, g++
_SIGN_NAMES = {"++": "plus ", "#": "sharp "}

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\s{_UNSPACED}]+)")
_LONG_NUMBER = re.compile(r"\b\d++(?:[-.,:/]\d++)+")  # a version, a date or an amount
_COMPOUND = re.compile(r"(?<![A-Za-z\d])[A-Za-z\d]++(?:[-_./:]{1,2}[A-Za-z\d]++)+")
_ARABIC_ARTICLE = re.compile("^[\u0648\u0628\u0641]?\u0627\u0644(?=...)")
_FILLER = re.compile(
    "a|an|and|are|as|at|be|by|can|did|do|does|for|from|has|have|how|i|in|is|it|its|many|much|of|on|or|s"
    "|that|the|there|this|to|vs|was|were|what|when|where|which|who|why|will|with"
)
# Written so, a word means something else than in lower case: WHO, RETURNING, The Who, -z.
_EXACT = re.compile(r"\b[A-Z]{2,}\b|\bThe [A-Z]\w+|(?<!\S)--?[A-Za-z][\w-]*")


class Term(Struct, frozen=True):
    folded: bytes
    weight: float = 1.0
    stem: bytes = b""  # of a longer term. Only a passage that holds the stem can hold the term


def fold(text: str) -> bytes:
    """Without case, accents or punctuation, and with a space on each side of every word."""
    if not text.isascii():
        text = _PUNCTUATION.sub(" ", _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)))
    text = text.casefold()
    if "#" in text or "++" in text:
        text = _SIGN_IN_NAME.sub(lambda sign: _SIGN_NAMES[sign[0]], text)
    return f" {text} ".encode(errors="replace").translate(_ASCII_PUNCTUATION)


def stems(text: str, keep: Container[str] = ()) -> list[bytes]:
    """Whole numbers, word stems, and short runs in scripts without spaces. Filler words go, but for those in `keep`."""
    found = [fold(number) for number in _LONG_NUMBER.findall(text)]
    for run, word in _words(text):
        if run:
            size = ALPHABET_RUN if run[0] < "\u3000" else 2
            found += (_encode(run[start : start + size]) for start in range(max(len(run) - size + 1, 1)))
        elif word in keep or not _FILLER.fullmatch(word):
            found.append(_stem(word))
    return list(dict.fromkeys(found))[:MAX_TERMS]


def query_terms(query: str) -> list[Term]:
    """The stems, and then the longer terms that make a match closer: names, whole words and pairs of words."""
    words = [word for _, word in _words(query)]
    meant = {word for _, word in _words(" ".join(exact_spellings(query)))}
    terms = {stem: Term(stem) for stem in stems(query, meant) or stems(query, words)}

    longer = [Term(fold(name), weights.COMPOUND) for name in _COMPOUND.findall(query)]
    for word in words:
        if len(word) > STEM_LENGTH and not word.isdigit():
            longer.append(Term(_encode(f" {word}"), weights.WHOLE_WORD, _stem(word)))
    for first, second in pairwise(words):
        if first and second and _stem(first) in terms and _stem(second) in terms:
            longer.append(Term(_encode(f" {first} {second} "), weights.WORD_PAIR, _stem(first)))
    for term in longer:
        terms.setdefault(term.folded, term)
    return list(terms.values())[:MAX_TERMS]


def exact_spellings(query: str) -> list[str]:
    return list(dict.fromkeys(_EXACT.findall(query)))[:MAX_TERMS]


def _words(text: str) -> list[tuple[str, str]]:
    """Each is a run in a script without spaces, or else a word."""
    return _WORD.findall(unicodedata.normalize("NFC", fold(text).decode()))


def _stem(word: str) -> bytes:
    if word.isdigit() or len(word) < STEM_LENGTH - 1:
        return _encode(f" {word} ")
    if "\u0590" <= word[0] <= "\u06ff":  # Hebrew and Arabic join small words to the front of the next
        return _encode(_ARABIC_ARTICLE.sub("", word)[: STEM_LENGTH - 1])
    return _encode(f" {word[:STEM_LENGTH]}")


def _encode(term: str) -> bytes:
    return unicodedata.normalize("NFKD", term).encode()
