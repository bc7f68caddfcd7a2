"""Which size of evidence a model's server reads in about three seconds. No I/O.

A queue or hidden thinking makes a round look slow, and a prompt cache makes it look fast. So a round gives only bounds
on the speed. The lower bound alone can raise the size, and the upper bound alone can lower it.
"""

from collections import deque

from sidecar.types import SIZE_CHARS, SizeName, size_tokens
from sidecar.upstream.profile import ReadingSpeed

RAISE_WITHIN_S = 3.0
LOWER_BEYOND_S = 4.5  # between the two, the size stays as it is
AGREEING_ROUNDS = 3
RECENT_ROUNDS = 8  # the size is lowered only when all of these were too slow for it
RECENT_TEXTS = 256

_SIZES = tuple(SIZE_CHARS)


class SpeedHistory:
    def __init__(self) -> None:
        self.size: SizeName | None = None
        self._rounds: deque[ReadingSpeed] = deque(maxlen=RECENT_ROUNDS)
        self._texts: deque[int] = deque(maxlen=RECENT_TEXTS)

    @property
    def tokens_per_second(self) -> int | None:
        """The median of the lower bounds."""
        speeds = sorted(speed.at_least for speed in self._rounds)
        return round(speeds[len(speeds) // 2]) if speeds else None

    def add(self, speed: ReadingSpeed) -> None:
        if speed.text_key is not None:
            if speed.text_key in self._texts:  # the server may have cached that text
                return
            self._texts.append(speed.text_key)
        now = _SIZES.index(self.size or "medium")
        if speed.at_most == float("inf") and _largest(speed.at_least, RAISE_WITHIN_S) < now:
            return  # it was slow, but that may have had any cause
        self._rounds.append(speed)
        needed = 1 if speed.is_exact and not self.size else AGREEING_ROUNDS
        if len(self._rounds) < needed:
            return
        proved = min(_largest(recent.at_least, RAISE_WITHIN_S) for recent in list(self._rounds)[-needed:])
        possible = max(_largest(recent.at_most, LOWER_BEYOND_S) for recent in self._rounds)
        self.size = _SIZES[max(proved, min(now, possible))]


def _largest(tokens_per_second: float, seconds: float) -> int:
    """The index of the largest size that is read in that time, or else of the smallest."""
    fitting = (place for place, name in enumerate(_SIZES) if size_tokens(name) <= tokens_per_second * seconds)
    return max(fitting, default=0)
