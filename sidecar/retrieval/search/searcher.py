"""From a redacted query to its results: the user's own keys, their limit, the cache, then the pool."""

import asyncio
import sys
import time
from contextlib import suppress
from functools import partial
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from sidecar.config import Provider, Settings, WebSearch
from sidecar.metrics import Metrics
from sidecar.retrieval.cache import Cache
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.limits import user_limit
from sidecar.retrieval.search.client import ProviderClient
from sidecar.retrieval.search.health import ProviderHealth, ProviderState
from sidecar.retrieval.search.personal import OwnKeys, own_members, search_with_own_keys
from sidecar.retrieval.search.plan import SearchPlan, plan_search
from sidecar.retrieval.search.pool import INCOMPLETE, Pool
from sidecar.retrieval.search.providers.base import OnReply
from sidecar.retrieval.search.registry import NO_PROVIDER, ProviderRegistry
from sidecar.retrieval.search.replies import shown_reply
from sidecar.retrieval.search.widening import ANY_SITE, RunSearch, search_widening
from sidecar.store import LiveSettings, Store, StoreError
from sidecar.types import Caller, Findings, Query

__all__ = ["ProviderState", "Searcher"]

CACHE_BYTES = 16 << 20
QUOTA_WAIT_S = 0.25  # a scrape or a page must not hang with the store
_OBJECT_BYTES = 400  # allowed for each result's, and each entry's, small objects

# The settings' version, the query with its filters, and the request's own settings.
_CacheKey = tuple[int, Query, WebSearch]


class _Plans(Struct, frozen=True):
    """One query's searches: first on the sites that the model named, if it named any, and then anywhere."""

    anywhere: SearchPlan
    names_sites: bool = False
    on_sites: SearchPlan | None = None  # None where the client's or the operator's lists rule them all out

    async def run(self, search: RunSearch) -> Findings:
        if not self.names_sites:
            return await search(self.anywhere)
        return await search_widening(search, self.on_sites, self.anywhere, ANY_SITE)


class Searcher:
    def __init__(self, store: Store, metrics: Metrics, live: LiveSettings | None = None) -> None:
        self._store = store
        self._metrics = metrics
        self._registry = ProviderRegistry(metrics, store.clock, live)
        self._cache: Cache[_CacheKey, Findings] = Cache(CACHE_BYTES, _size)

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
        plans = _plan(query, settings.web_search, deadline)
        self._registry.follow(settings)
        shared = self._registry.in_rotation
        version = self._registry.version

        if own := own_members(keys, settings, shared, self._store.clock):
            try:
                return await self._search_own(plans, own, shared, caller.user, keys, settings)
            except SearchFailed as error:
                if not shared or error.kind == "rate_limit":
                    raise
        if not shared:
            raise SearchFailed("failed", "Web search is unavailable: no search provider or key is configured")
        # A request keeps the settings that it began with, so they are part of the key.
        cache_key = (version, query, settings.web_search)
        async with user_limit(self._store, caller, settings):
            return await self._search_shared(plans, shared, cache_key, settings)

    async def _search_own(
        self,
        plans: _Plans,
        own: list[ProviderHealth],
        shared: list[ProviderHealth],
        user: str,
        keys: OwnKeys,
        settings: Settings,
    ) -> Findings:
        deadline = plans.anywhere.deadline
        if shared:  # a personal key that hangs leaves half of the time to the shared ones
            deadline = (asyncio.get_running_loop().time() + deadline) / 2

        async def search(plan: SearchPlan) -> Findings:
            plan = replace(plan, deadline=deadline)
            return await search_with_own_keys(self._pool, self._store, plan, user, keys, settings, own, shared)

        return await plans.run(search)

    async def _search_shared(
        self, plans: _Plans, shared: list[ProviderHealth], cache_key: _CacheKey, settings: Settings
    ) -> Findings:
        options = settings.integrations.search
        started = time.perf_counter()
        search = partial(self._pool.search, members=shared, options=options)
        findings, cached = await self._cache.get(cache_key, options.cache_ttl_s, partial(plans.run, search))
        if cached:
            self.count(findings.provider, "cached", time.perf_counter() - started)
        return findings

    async def test(
        self,
        name: str,
        query: Query,
        settings: Settings,
        deadline: float,
        unsaved: Provider | None,
        on_reply: OnReply | None,
    ) -> Findings:
        self._registry.follow(settings)
        member = ProviderHealth(name, unsaved, self._store.clock) if unsaved else self._registry.members.get(name)
        if member is None:
            raise SearchFailed("failed", "no provider has this name", name)
        if member.provider.lacks_key:
            raise SearchFailed("failed", "it has no key: set one", name)
        plan = plan_search(query, settings.web_search, deadline)
        if on_reply:
            plan = replace(plan, on_reply=lambda reply: on_reply(shown_reply(reply, member.provider)))
        return await self._pool.race(plan, [member])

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


def _plan(query: Query, options: WebSearch, deadline: float) -> _Plans:
    anywhere = plan_search(replace(query, domains=()), options, deadline)
    if not query.domains:
        return _Plans(anywhere)
    try:
        on_sites = plan_search(query, options, deadline)
    except SearchFailed as error:
        if error.kind != "not_allowed":
            raise
        on_sites = None
    return _Plans(anywhere, names_sites=True, on_sites=on_sites)


def _size(key: _CacheKey, findings: Findings) -> int:
    if not findings.results or INCOMPLETE in findings.notes:
        return 0  # not cached, since the cause is often an engine's passing failure
    query = key[1]
    texts = [query.text, findings.answer, *query.domains, *query.scope.allowed, *query.scope.blocked]
    for result in findings.results:
        texts += (result.title, result.url, result.snippet, result.text)
    return sum(map(sys.getsizeof, texts)) + _OBJECT_BYTES * (len(findings.results) + 2)
