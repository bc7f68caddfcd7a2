"""From a redacted query to its results: the user's own keys, their limit, the cache, then the pool."""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from sidecar.config import Provider, Settings, WebSearch
from sidecar.metrics import Metrics
from sidecar.retrieval.cache import Cache
from sidecar.retrieval.errors import EnginesFailed, SearchFailed
from sidecar.retrieval.limits import user_limit
from sidecar.retrieval.search.client import ProviderClient
from sidecar.retrieval.search.health import ProviderHealth, ProviderState
from sidecar.retrieval.search.job import Job, prepare
from sidecar.retrieval.search.personal import OwnKeys, search_with_own_keys
from sidecar.retrieval.search.pool import INCOMPLETE, Pool
from sidecar.retrieval.search.registry import NO_PROVIDER, ProviderRegistry
from sidecar.store import LiveSettings, Store, StoreError
from sidecar.types import Caller, Findings, Query

__all__ = ["ProviderState", "Searcher"]

CACHE_BYTES = 16 << 20
QUOTA_WAIT_S = 0.25  # a scrape or a page must not hang with the store
WIDENED = "Those sites gave nothing, so the search was widened to other sites."
_OBJECT_BYTES = 400  # allowed for each result's, and each entry's, small objects

Found = TypeVar("Found", Findings, Findings | None)


class Searcher:
    def __init__(self, store: Store, metrics: Metrics, live: LiveSettings | None = None) -> None:
        self._store = store
        self._metrics = metrics
        self._registry = ProviderRegistry(metrics, store.clock, live)
        # Keyed by the settings' version, the query with its filters, and the request's own settings.
        self._cache: Cache[tuple[int, Query, WebSearch], Findings] = Cache(CACHE_BYTES, _size)

    async def __aenter__(self) -> Self:
        self._client = ProviderClient()
        self._pool = Pool(self._client, self._store, self._metrics)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def search(
        self, query: Query, caller: Caller, keys: OwnKeys, settings: Settings, deadline: float
    ) -> Findings:
        """Raises SearchFailed, by the deadline."""
        if not settings.web_search.enabled:
            raise SearchFailed("not_allowed", "Web search is switched off by the administrator")
        wide = prepare(replace(query, domains=()), settings.web_search, deadline)
        narrow = _narrow_job(query, settings, deadline) if query.domains else None
        self._registry.follow(settings)
        members, version = self._registry.in_rotation, self._registry.version
        options = settings.integrations.search

        async def widening(search: Callable[[Job], Awaitable[Found]]) -> Found:
            if narrow:
                with suppress(EnginesFailed):  # no results either, so the search is widened
                    on_sites: Found = await search(narrow)
                    if not on_sites or on_sites.results:
                        return on_sites
            found: Found = await search(wide)
            return replace(found, notes=(WIDENED, *found.notes)) if found and query.domains else found

        if keys:
            # A personal key that hangs leaves half of the time to the shared ones.
            until = (asyncio.get_running_loop().time() + deadline) / 2 if members else deadline
            try:
                if own := await widening(
                    lambda job: search_with_own_keys(
                        self._pool, self._store, replace(job, deadline=until), caller.user, keys, settings, members
                    )
                ):
                    return own
            except SearchFailed as error:
                if not members or error.kind == "rate_limit":
                    raise
        if not members:
            raise SearchFailed("failed", "Web search is unavailable: no search provider or key is configured")

        def search_pool() -> Coroutine[Any, Any, Findings]:
            return widening(lambda job: self._pool.search(job, members, options))

        started = time.perf_counter()
        async with user_limit(self._store, caller, settings):
            key = (version, query, settings.web_search)  # a request keeps the settings that it began with
            findings, cached = await self._cache.get(key, options.cache_ttl_s, search_pool)
        if cached:
            self.count(findings.provider, "cached", time.perf_counter() - started)
        return findings

    async def test(
        self, name: str, query: Query, settings: Settings, deadline: float, unsaved: Provider | None
    ) -> Findings:
        self._registry.follow(settings)
        member = ProviderHealth(name, unsaved, self._store.clock) if unsaved else self._registry.members.get(name)
        if member is None:
            raise SearchFailed("failed", "no provider has this name", name)
        if member.provider.hosted and not (member.provider.key or member.provider.keyless):
            raise SearchFailed("failed", "it has no key: set one", name)
        return await self._pool.race(prepare(query, settings.web_search, deadline), [member])

    def states(self, settings: Settings) -> list[ProviderState]:
        self._registry.follow(settings)
        return [member.state() for member in self._registry.members.values()]

    async def refresh(self, settings: Settings) -> None:
        """Brings the states and their gauges in step with `settings`, and with what other processes have spent."""
        self._registry.follow(settings)
        with suppress(StoreError, TimeoutError):
            async with asyncio.timeout(QUOTA_WAIT_S):
                for member in self._registry.members.values():
                    if member.rate:
                        usage = await self._store.usage(member.counter, member.rate)
                        member.note_quota(usage.remaining, usage.resets_at)

    def clear_cooldown(self) -> None:
        for member in self._registry.members.values():
            member.clear_cooldown()

    def count(self, provider: str, status: str, seconds: float) -> None:
        self._pool.count(provider or NO_PROVIDER, status, seconds)


def _narrow_job(query: Query, settings: Settings, deadline: float) -> Job | None:
    """The search on the model's sites, unless the client's or the operator's lists rule them all out."""
    try:
        return prepare(query, settings.web_search, deadline)
    except SearchFailed as error:
        if error.kind != "not_allowed":
            raise
        return None


def _size(key: tuple[int, Query, WebSearch], findings: Findings) -> int:
    if not findings.results or INCOMPLETE in findings.notes:
        return 0  # not cached, since the cause is often an engine's passing failure
    query = key[1]
    texts = [query.text, findings.answer, *query.domains, *query.scope.allowed, *query.scope.blocked]
    for result in findings.results:
        texts += (result.title, result.url, result.snippet)
    return sum(map(sys.getsizeof, texts)) + _OBJECT_BYTES * (len(findings.results) + 2)
