"""Remembers findings or pages for a while, and lets equal requests in flight share one call."""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from cachetools import TLRUCache
from msgspec import Struct

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class _Entry(Struct, Generic[Value], frozen=True):
    value: Value
    ttl_s: float
    size: int


class _Flight(Struct, Generic[Value]):
    task: asyncio.Task[Value]
    waiters: int = 0


class Cache(Generic[Key, Value]):
    def __init__(self, max_bytes: int, size: Callable[[Key, Value], int]) -> None:
        """`size` gives an entry's bytes, or 0 for a value that is not worth keeping."""
        self._size = size
        self._entries: TLRUCache[Key, _Entry[Value]] = TLRUCache(
            max_bytes, ttu=lambda _key, entry, now: now + entry.ttl_s, getsizeof=lambda entry: entry.size
        )
        self._flights: dict[Key, _Flight[Value]] = {}

    async def get(self, key: Key, ttl_s: float, call: Callable[[], Coroutine[Any, Any, Value]]) -> tuple[Value, bool]:
        """The value, and whether it came without a call of this caller's own."""
        if ttl_s and (entry := self._entries.get(key)):
            return entry.value, True
        flight = self._flights.get(key)
        shared = flight is not None
        if flight is None:
            flight = self._flights[key] = _Flight(asyncio.create_task(call()))
        flight.waiters += 1
        try:
            value = await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                del self._flights[key]
                flight.task.cancel()
        if ttl_s and not flight.waiters and 0 < (size := self._size(key, value)) <= self._entries.maxsize:
            self._entries[key] = _Entry(value, ttl_s, size)
        return value, shared
