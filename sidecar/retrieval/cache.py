"""Remembers findings or pages for a while, and lets equal requests in flight share one call."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from cachetools import TLRUCache
from msgspec import Struct

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")
Call = Callable[[], Coroutine[Any, Any, Value]]


class _Entry(Struct, Generic[Value], frozen=True):
    value: Value
    ttl_s: float
    size: int


class _Flight(Struct, Generic[Value]):
    task: asyncio.Task[Value]
    waiters: int = 0


class Cache(Generic[Key, Value]):
    def __init__(self, max_bytes: int, size: Callable[[Key, Value], int], max_late: int = 0) -> None:
        """`size` gives an entry's bytes, or 0 for a value that must not be kept.

        Up to `max_late` calls run on into the cache after their last waiter has left. Each needs its own deadline.
        """
        self._size = size
        self._max_late = max_late
        self._entries: TLRUCache[Key, _Entry[Value]] = TLRUCache(
            max_bytes, ttu=lambda _key, entry, now: now + entry.ttl_s, getsizeof=lambda entry: entry.size
        )
        self._flights: dict[Key, _Flight[Value]] = {}
        self._late: dict[Key, None] = {}  # the flights that nobody waits for, oldest first

    async def get(self, key: Key, ttl_s: float, call: Call[Value]) -> tuple[Value, bool]:
        """The value, and whether it came without a call of this caller's own."""
        if ttl_s and (entry := self._entries.get(key)):
            return entry.value, True
        shared = key in self._flights
        flight = self._flights[key] if shared else self._start(key, ttl_s, call)
        self._late.pop(key, None)
        flight.waiters += 1
        try:
            return await asyncio.shield(flight.task), shared
        finally:
            flight.waiters -= 1
            if not flight.waiters and not flight.task.done():
                self._abandon(key, may_finish=ttl_s > 0)
            del flight  # an error's traceback holds this frame, and the flight holds the error

    async def close(self) -> None:
        tasks = [flight.task for flight in self._flights.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _start(self, key: Key, ttl_s: float, call: Call[Value]) -> _Flight[Value]:
        task = asyncio.create_task(_without_frames(call))
        task.add_done_callback(lambda task: self._finish(key, ttl_s, task))
        self._flights[key] = _Flight(task)
        return self._flights[key]

    def _finish(self, key: Key, ttl_s: float, task: asyncio.Task[Value]) -> None:
        if key in self._flights and self._flights[key].task is task:
            del self._flights[key]
            self._late.pop(key, None)
        if task.cancelled() or task.exception() or not ttl_s:
            return
        size = self._size(key, task.result())
        if 0 < size <= self._entries.maxsize:
            self._entries[key] = _Entry(task.result(), ttl_s, size)

    def _abandon(self, key: Key, may_finish: bool) -> None:
        if not may_finish:
            self._flights.pop(key).task.cancel()
            return
        self._late[key] = None
        if len(self._late) > self._max_late:
            oldest = next(iter(self._late))
            del self._late[oldest]
            self._flights.pop(oldest).task.cancel()


async def _without_frames(call: Call[Value]) -> Value:
    """An error's frames hold what the call had downloaded, and an error may live until a full garbage collection."""
    try:
        return await call()
    except BaseException as error:
        cause: BaseException | None = error
        while cause:
            cause.__traceback__ = None
            cause = cause.__context__
        raise
