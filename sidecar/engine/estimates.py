"""How many tokens a text takes, before the model server has counted them.

Tokenizers agree on English. On code, German or Chinese, a poor one needs up to three times the tokens of a good one.
So an estimate is a range, and a *weight* from 0 to 1 says where in that range a model's tokenizer lies. The weight is
learnt from the server's counts, for each script apart.
"""

import unicodedata
from collections import Counter

from msgspec import Struct

from sidecar.evidence.tokens import estimate_from_sample

BYTES_PER_TOKEN = 4  # for a good tokenizer, in any script
LEAST_SPREAD = 500  # in a narrower range, the template's own tokens would decide the weight
_MARGIN = 0.1  # the next text will not be quite like this one
_SAMPLE_CHARS = 200


class TokenRange(Struct, frozen=True):
    low: int = 0
    high: int = 0
    script: str = "LATIN"

    @classmethod
    def of(cls, text: str, extra: int = 0) -> "TokenRange":
        """`extra` are tokens that every tokenizer needs beside the text."""
        high = estimate_from_sample(text)
        size = len(text) if text.isascii() else len(text.encode(errors="replace"))
        return cls(min(size // BYTES_PER_TOKEN, high) + extra, high + extra, _script(text))

    def __add__(self, other: "TokenRange") -> "TokenRange":
        script = self.script if self.spread >= other.spread else other.script
        return TokenRange(self.low + other.low, self.high + other.high, script)

    @property
    def spread(self) -> int:
        return self.high - self.low

    def at(self, weight: float) -> int:
        return self.low + round(weight * self.spread)

    def weight_of(self, count: int) -> float | None:
        """None where the range is too narrow to tell."""
        if self.spread < LEAST_SPREAD:
            return None
        return min(max((count - self.low) / self.spread, 0) + _MARGIN, 1)


def _script(text: str) -> str:
    """The one that takes most of the text's bytes, by the first word of its characters' Unicode names."""
    if text.isascii():
        return "LATIN"
    sizes: Counter[str] = Counter()
    for char, count in Counter(text[:: len(text) // _SAMPLE_CHARS + 1]).items():
        if char.isalpha():
            sizes[unicodedata.name(char, "LATIN").partition(" ")[0]] += count * len(char.encode())
    return max(sizes, key=sizes.__getitem__, default="LATIN")
