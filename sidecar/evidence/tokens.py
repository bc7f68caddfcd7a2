"""Guesses what a text costs in tokens, since the model's tokenizer is out of reach."""

import re
from math import ceil
from string import ascii_letters

USUAL_CHARS_PER_TOKEN = 3
MOST_CHARS_PER_TOKEN = 8
_SAMPLE_CHARS = 20_000
_SAMPLE_PIECE = 500

_LETTERS = f"{ascii_letters} ".encode()
# These cost a token more: Armenian, Hebrew, most Indian scripts, Lao to Vietnamese's accents, and Korean.
_RARE = re.compile("[\u0530-\u05ff\u0980-\u0dff\u0e80-\u1fff\uac00-\ud7af]+")
_ENGLISH = (b" the ", b" of ", b" and ", b" to ")


def estimate_tokens(text: str) -> int:
    """On the high side. The rates are SmolLM2's, whose tokenizer is among the poorest outside English."""
    plain = text.encode("ascii", "ignore")
    signs = len(plain.translate(None, _LETTERS))  # digits and punctuation are a token each
    letters = len(plain) - signs
    # A letter costs half as much in English, which is known by its commonest words.
    words = max(0.22 * letters, 0.45 * letters - 12 * sum(map(plain.count, _ENGLISH)))
    if len(plain) == len(text):
        return ceil(signs + words)
    encoded = text.encode(errors="replace")
    rare = sum(map(len, _RARE.findall(text)))
    return ceil(signs + words + 0.9 * (len(encoded) - len(plain)) - 0.65 * (len(text) - len(plain)) + rare)


def estimate_from_sample(text: str) -> int:
    """For a text of any length, such as a whole conversation. It reads evenly spaced pieces."""
    stride = _SAMPLE_PIECE * (len(text) // _SAMPLE_CHARS + 1)
    sample = "".join(text[start : start + _SAMPLE_PIECE] for start in range(0, len(text), stride))
    return estimate_tokens(sample) * len(text) // max(len(sample), 1)


def usual_tokens(chars: int) -> int:
    """For a text that is not known yet."""
    return chars // USUAL_CHARS_PER_TOKEN


def fewest_tokens(chars: int) -> int:
    """No tokenizer gives fewer for ordinary text."""
    return chars // MOST_CHARS_PER_TOKEN
