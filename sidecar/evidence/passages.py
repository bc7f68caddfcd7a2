"""Cuts a text into passages of whole sentences, and folds them so that a query's words can be counted in them."""

import re
import unicodedata

from msgspec import Struct

# In characters. Only a long sentence makes a passage longer than the usual.
MIN_PASSAGE, USUAL_PASSAGE, MAX_PASSAGE = 60, 260, 400

# A full stop after one or two letters, the first a capital, belongs to an initial or to "Dr."
_SENTENCE_END = (
    r"[.!?\n\u061f\u06d4\u0964\u3002\uff01\uff1f]"
    r"(?:(?<=[\n\u3002\uff01\uff1f])|(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)[\"\u201d\u2019)]?(?=\s))"
)
_SENTENCE = re.compile(rf"(?s).+?(?:{_SENTENCE_END}|\Z)")
_PASSAGE = re.compile(
    rf"""(?sx) \S (?:
        .{{0,{USUAL_PASSAGE}}}+ \Z                               # the rest of the text
      | .{{{MIN_PASSAGE},{USUAL_PASSAGE}}} {_SENTENCE_END}       # as many sentences as fit
      | .{{{USUAL_PASSAGE},{MAX_PASSAGE - 3}}}? (?:{_SENTENCE_END}|\Z)  # a long one
      | .{{{MIN_PASSAGE},{MAX_PASSAGE - 2}}} [\s\uff0c]          # a longer one, cut at a space
      | .{{{MAX_PASSAGE - 1}}}
    )"""
)
# Accents, Hebrew and Arabic vowel points and soft hyphens, which writers put in or leave out as they please.
_OPTIONAL = re.compile("[\xad\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f\u200b\u200d]+")
_PUNCTUATION = re.compile("[\xa1-\xbf\u060c\u061b\u061f\u06d4\u0964\u0965\u2000-\u206f\u3001-\u3004\u3008-\u301f]")
_ASCII_PUNCTUATION = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))


class SplitText(Struct, frozen=True):
    passages: tuple[str, ...]
    folded: tuple[bytes, ...]  # the same passages, through `fold`


def split(text: str) -> SplitText:
    passages = tuple(dict.fromkeys(map(str.rstrip, _PASSAGE.findall(text))))
    return SplitText(passages, tuple(map(fold, passages)))


def sentences(text: str) -> list[str]:
    """Each with the white space before it, so that joining them gives the text back."""
    return _SENTENCE.findall(text)


def fold(text: str) -> bytes:
    """Without case, accents or punctuation, and with a space on each side of every word."""
    if not text.isascii():
        text = _PUNCTUATION.sub(" ", _OPTIONAL.sub("", unicodedata.normalize("NFKD", text)))
    return f" {text.casefold()} ".encode(errors="replace").translate(_ASCII_PUNCTUATION)
