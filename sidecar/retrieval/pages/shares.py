"""Shares of the connections and the memory for pages, so that no one caller or site can take them all."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from weakref import WeakValueDictionary

from sidecar.retrieval.pages.errors import Busy

MB = 2**20
MAX_CONNECTIONS = 512
CONNECTIONS_PER_CALLER = 192
CONNECTIONS_PER_ORIGIN = 96
CONNECTIONS_PER_CALLER_AND_ORIGIN = 48  # more than the late reads, which must leave room for new ones

# These count the pages that are arriving or waiting to be parsed. Beyond them, only small pages are read.
MAX_HELD = 160 * MB
HELD_PER_CALLER = 120 * MB
HELD_PER_ORIGIN = 60 * MB
SMALL_PAGE = MB


class Tally(Counter[str]):
    """How many blocks are running for each key."""

    @contextmanager
    def counting(self, key: str) -> Iterator[None]:
        self[key] += 1
        try:
            yield
        finally:
            self[key] -= 1
            if not self[key]:
                del self[key]


class Semaphores:
    """One semaphore for each key. It exists only while it is in use."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._by_key: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def __getitem__(self, key: Hashable) -> asyncio.Semaphore:
        return self._by_key.setdefault(key, asyncio.Semaphore(self._size))


class ConnectionShares:
    def __init__(self) -> None:
        self._by_pair = Semaphores(CONNECTIONS_PER_CALLER_AND_ORIGIN)
        self._by_origin = Semaphores(CONNECTIONS_PER_ORIGIN)
        self._by_caller = Semaphores(CONNECTIONS_PER_CALLER)
        self._all = asyncio.Semaphore(MAX_CONNECTIONS)

    @asynccontextmanager
    async def take(self, caller: Hashable, origin: Hashable) -> AsyncIterator[None]:
        """Waits for the narrowest share first, so that a read in a queue holds little that others need."""
        async with self._by_pair[caller, origin], self._by_origin[origin], self._by_caller[caller], self._all:
            yield


class MemoryShare:
    """The bytes that one download holds. `held` counts those of all downloads."""

    def __init__(self, held: Counter[Hashable], caller: Hashable, origin: Hashable) -> None:
        self._held = held
        self._limits = {"all": MAX_HELD, ("caller", caller): HELD_PER_CALLER, ("origin", origin): HELD_PER_ORIGIN}
        self._size = 0

    def add(self, size: int) -> None:
        self._size += size
        self._held.update(dict.fromkeys(self._limits, size))
        if self._size > SMALL_PAGE and any(self._held[key] > limit for key, limit in self._limits.items()):
            raise Busy("Too many large pages are being read", "too many large pages at once")

    def release(self) -> None:
        for key in self._limits:
            self._held[key] -= self._size
            if not self._held[key]:
                del self._held[key]
        self._size = 0
