"""Tells when there are more pages than the process can read without holding up its streams."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager

from sidecar.retrieval.pages.shares import Tally

ALWAYS_READ = 50  # so many pages under way are no overload, whatever else keeps the process busy
MAX_BACKLOG = 50  # pages that wait for a worker. Real ones then take under a second
PER_OTHER_ORIGIN = 12  # no more of another site's pages count, so that one site cannot put all others on snippets
MAX_BUSY_SHARE = 0.5  # of the event loop's time
MAX_LAG_S = 0.02  # of the event loop. Where other programs take the cores, it lags although its own share is low
WINDOW_S = 0.05


class Load:
    def __init__(self, backlog: Mapping[str, int]) -> None:
        """`backlog` tells how many pages of each origin are being parsed, or wait for a worker."""
        self._backlog = backlog
        self._reading = Tally()  # the pages of the searches that are waiting, by origin
        self._busy_share = 0.0
        self._lags_until = 0.0
        self._sampled_at = time.perf_counter()
        self._cpu_s = time.thread_time()

    @contextmanager
    def reading(self, origins: Iterable[str]) -> Iterator[None]:
        with ExitStack() as stack:
            for origin in origins:
                stack.enter_context(self._reading.counting(origin))
            yield

    def is_too_high_for(self, origin: str) -> bool:
        """Many reads alone are no overload, since most of them only wait for the network."""
        self._sample()
        is_strained = (
            self._busy_share > MAX_BUSY_SHARE
            or time.perf_counter() < self._lags_until
            or _pages_against(origin, self._backlog) > MAX_BACKLOG
        )
        return is_strained and _pages_against(origin, self._reading) >= ALWAYS_READ

    def _sample(self) -> None:
        now = time.perf_counter()
        if now - self._sampled_at >= WINDOW_S:
            cpu_s = time.thread_time()
            self._busy_share = (cpu_s - self._cpu_s) / (now - self._sampled_at)
            self._sampled_at, self._cpu_s = now, cpu_s
            asyncio.get_running_loop().call_soon(self._note_lag, now)

    def _note_lag(self, since: float) -> None:
        """A lag counts for a few times its own length, which is long enough for the next sample."""
        now = time.perf_counter()
        if now - since > MAX_LAG_S:
            self._lags_until = now + 4 * (now - since)


def _pages_against(origin: str, pages: Mapping[str, int]) -> int:
    return sum(count if other == origin else min(count, PER_OTHER_ORIGIN) for other, count in pages.items())
