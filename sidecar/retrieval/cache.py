"""Remembers findings for a while, and lets equal searches in flight share one call."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, NamedTuple

from cachetools import TLRUCache

from sidecar.types import Findings, Query

MAX_BYTES = 16 << 20
_OBJECT_BYTES = 400  # allowed for each result's, and each entry's, small objects

Key = tuple[int, Query]  # the settings' edition, and all that the caller chose


class _Entry(NamedTuple):
    findings: Findings
    ttl_s: float
    size: int


@dataclass(slots=True)
class _Flight:
    task: asyncio.Task[Findings]
    waiters: int = 0


class Cache:
    def __init__(self, max_bytes: int = MAX_BYTES) -> None:
        self._entries: TLRUCache[Key, _Entry] = TLRUCache(
            max_bytes, ttu=lambda _key, entry, now: now + entry.ttl_s, getsizeof=lambda entry: entry.size
        )
        self._flights: dict[Key, _Flight] = {}

    async def get(
        self, key: Key, ttl_s: float, search: Callable[[], Coroutine[Any, Any, Findings]]
    ) -> tuple[Findings, bool]:
        """The findings, and whether they came without a call of this caller's own."""
        if ttl_s and (entry := self._entries.get(key)):
            return entry.findings, True
        flight = self._flights.get(key)
        shared = flight is not None
        if flight is None:
            flight = self._flights[key] = _Flight(asyncio.create_task(search()))
        flight.waiters += 1
        try:
            findings = await asyncio.shield(flight.task)
        finally:
            flight.waiters -= 1
            if not flight.waiters:
                del self._flights[key]
                flight.task.cancel()
        # Finding nothing is often an engine's bad moment, so it is not kept.
        if ttl_s and findings.results and not flight.waiters:
            size = _size(key[1], findings)
            if size <= self._entries.maxsize:
                self._entries[key] = _Entry(findings, ttl_s, size)
        return findings, shared


def _size(query: Query, findings: Findings) -> int:
    texts = [query.text, findings.answer, *query.domains, *query.scope.allowed, *query.scope.blocked]
    for result in findings.results:
        texts += (result.title, result.url, result.snippet)
    return sum(map(sys.getsizeof, texts)) + _OBJECT_BYTES * (len(findings.results) + 2)
