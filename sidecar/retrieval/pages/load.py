"""Tells when there are more pages than the process can read without holding up its streams."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

ALWAYS_READ = 50  # so many pages under way are no overload, whatever else keeps the process busy
MAX_BACKLOG = 50  # pages that wait for a worker. Real ones then take under a second
BACKLOG_PER_ORIGIN = 12  # of another site's pages, no more than this count, since they cannot take every worker
MAX_BUSY_SHARE = 0.5  # of the event loop's time
WINDOW_S = 0.05
MAX_LAG_S = 0.02  # of the event loop. Where other programs take the cores, it lags although its own share is low


class Load:
    def __init__(self, backlog: Mapping[str, int]) -> None:
        """`backlog` tells how many pages of each origin are being parsed, or wait for a worker."""
        self._backlog = backlog
        self._reading = 0
        self._busy_share = 0.0
        self._lag_s = 0.0
        self._turn = asyncio.Lock()
        self._sampled_at = time.perf_counter()
        self._cpu_s = time.thread_time()

    @contextmanager
    def reading(self, pages: int) -> Iterator[None]:
        self._reading += pages
        try:
            yield
        finally:
            self._reading -= pages

    def is_too_high_for(self, origin: str) -> bool:
        """Many reads alone are no overload, since most of them only wait for the network."""
        self._sample()
        if self._reading < ALWAYS_READ:
            return False
        ahead = sum(pages if at == origin else min(pages, BACKLOG_PER_ORIGIN) for at, pages in self._backlog.items())
        return ahead > MAX_BACKLOG or self._busy_share > MAX_BUSY_SHARE or self._lag_s > MAX_LAG_S

    async def take_turn(self, wait_s: float) -> None:
        """Lets one search at a time go on, and the streams run in between. Even snippets take work to hand over."""
        with suppress(TimeoutError):
            async with asyncio.timeout(wait_s), self._turn:
                await asyncio.sleep(0)

    def _sample(self) -> None:
        now = time.perf_counter()
        if now - self._sampled_at >= WINDOW_S:
            cpu_s = time.thread_time()
            self._busy_share = (cpu_s - self._cpu_s) / (now - self._sampled_at)
            self._sampled_at, self._cpu_s = now, cpu_s
            asyncio.get_running_loop().call_soon(self._note_lag, now)

    def _note_lag(self, since: float) -> None:
        self._lag_s = (self._lag_s + time.perf_counter() - since) / 2
