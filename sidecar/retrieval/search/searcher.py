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
from sidecar.domains import DomainFilter
from sidecar.metrics import Metrics
from sidecar.retrieval.cache import Cache
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.limits import refuse_barred_user, user_limit
from sidecar.retrieval.search.calls import CallLog
from sidecar.retrieval.search.client import ProviderClient
from sidecar.retrieval.search.health import ProviderHealth, ProviderState
from sidecar.retrieval.search.personal import OwnKeys, note_key_failures, own_members
from sidecar.retrieval.search.plan import SearchPlan, plan_search
from sidecar.retrieval.search.pool import INCOMPLETE, Pool
from sidecar.retrieval.search.private import PrivateSites
from sidecar.retrieval.search.providers.base import OnReply
from sidecar.retrieval.search.registry import NO_PROVIDER, ProviderRegistry
from sidecar.retrieval.search.replies import shown_reply
from sidecar.retrieval.search.widening import ANY_SITE, search_widening
from sidecar.store import LiveSettings, Store, StoreError
from sidecar.types import Caller, Findings, Query, Scope

__all__ = ["ProviderState", "Searcher"]

CACHE_BYTES = 16 << 20
QUOTA_WAIT_S = 0.25  # a scrape or a page must not hang with the store
_OBJECT_BYTES = 400  # allowed for each result's, and each entry's, small objects

# The settings' version, the query with its filters, and the request's own settings and providers.
_CacheKey = tuple[int, Query, WebSearch, tuple[ProviderHealth, ...]]


class _Plans(Struct, frozen=True):
    """One query's searches: first on the sites that the model named, if it named any, and then anywhere."""

    anywhere: SearchPlan
    names_sites: bool = False
    on_sites: SearchPlan | None = None  # None where the client's or the operator's lists rule them all out
    private: bool = False  # no public provider may see the query

    def with_half_the_time(self) -> "_Plans":
        deadline = (asyncio.get_running_loop().time() + self.anywhere.deadline) / 2
        on_sites = self.on_sites and replace(self.on_sites, deadline=deadline)
        return replace(self, anywhere=replace(self.anywhere, deadline=deadline), on_sites=on_sites)


class Searcher:
    def __init__(self, store: Store, metrics: Metrics, live: LiveSettings | None = None) -> None:
        self._store = store
        self._metrics = metrics
        self._registry = ProviderRegistry(metrics, store.clock, live)
        self._cache: Cache[_CacheKey, Findings] = Cache(CACHE_BYTES, _size)

    async def __aenter__(self) -> Self:
        self._client = ProviderClient()
        self._private = PrivateSites(self._store.clock)
        self._pool = Pool(self._client, self._store, self._metrics)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()
        await self._private.close()

    async def search(
        self, query: Query, caller: Caller, keys: OwnKeys, settings: Settings, deadline: float, log: CallLog
    ) -> Findings:
        """Raises SearchFailed, by the deadline."""
        if not settings.web_search.enabled:
            raise SearchFailed("not_allowed", "Web search is switched off by the administrator")
        refuse_barred_user(caller, settings)
        query = await self._private.with_site_terms_as_domains(query, settings.web_search)
        plans = await _plan(query, settings.web_search, self._private, deadline, log)

        self._registry.follow(settings)
        shared = self._registry.in_rotation
        if plans.private:
            shared, own = await self._private.providers(shared, settings.web_search), []
        else:
            own = own_members(keys, settings, self._store.clock)
        if own:
            try:
                return await self._search_with_own_keys(query, plans, own, shared, caller, settings)
            finally:
                with suppress(TimeoutError):  # a slow store must not cost the results, and its write goes on
                    async with asyncio.timeout_at(deadline):
                        await note_key_failures(self._store, caller.user, keys, own)
        if not shared:
            raise SearchFailed("failed", "Web search is unavailable: no search provider or key is configured")
        return await self._search_shared(query, plans, shared, caller, settings)

    async def _search_with_own_keys(
        self,
        query: Query,
        plans: _Plans,
        own: list[ProviderHealth],
        shared: list[ProviderHealth],
        caller: Caller,
        settings: Settings,
    ) -> Findings:
        """The user's own pool first, and then the shared one. Their key for a `merge` provider is used beside both."""
        own_pool, own_merged = _pool_and_merged(own)
        shared_pool, shared_merged = _pool_and_merged(shared)
        replaced = {member.name for member in own_merged}
        merged = own_merged + [member for member in shared_merged if member.name not in replaced]

        if own_pool or not shared_pool:
            # A personal key that hangs leaves half of the time to the shared ones.
            own_plans = plans.with_half_the_time() if shared_pool else plans
            try:
                async with user_limit(self._store, caller, settings, "own-key"):
                    findings = await self._run(own_plans, own_pool + merged, settings)
                    if shared_pool and all(member.error for member in own_pool):  # only merged providers answered
                        raise SearchFailed("failed", "Web search failed")
                    return findings
            except SearchFailed as error:
                if not shared_pool or error.kind == "rate_limit":
                    raise
        if not own_merged:
            return await self._search_shared(query, plans, shared, caller, settings)
        async with user_limit(self._store, caller, settings):  # past the cache: what their key finds is theirs alone
            return await self._run(plans, shared_pool + merged, settings)

    async def _search_shared(
        self, query: Query, plans: _Plans, members: list[ProviderHealth], caller: Caller, settings: Settings
    ) -> Findings:
        # A request keeps the settings that it began with, so they are part of the key.
        key = (self._registry.version, query, settings.web_search, tuple(members))
        ttl_s = settings.integrations.search.cache_ttl_s
        started = time.perf_counter()
        async with user_limit(self._store, caller, settings):
            findings, cached = await self._cache.get(key, ttl_s, partial(self._run, plans, members, settings))
        if cached:
            plans.anywhere.log.cached = True
            self.count(findings.provider, "cached", time.perf_counter() - started)
        return findings

    async def _run(self, plans: _Plans, members: list[ProviderHealth], settings: Settings) -> Findings:
        search = partial(self._pool.search, members=members, options=settings.integrations.search)
        if not plans.names_sites:
            return await search(plans.anywhere)
        return await search_widening(search, plans.on_sites, plans.anywhere, ANY_SITE)

    async def test(
        self,
        name: str,
        query: Query,
        settings: Settings,
        deadline: float,
        log: CallLog,
        unsaved: Provider | None,
        on_reply: OnReply | None,
    ) -> Findings:
        self._registry.follow(settings)
        member = ProviderHealth(name, unsaved, self._store.clock) if unsaved else self._registry.members.get(name)
        if member is None:
            raise SearchFailed("failed", "no provider has this name", name)
        if member.provider.lacks_key:
            raise SearchFailed("failed", "it has no key: set one", name)
        plan = plan_search(query, settings.web_search, deadline, log)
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


async def _plan(query: Query, options: WebSearch, private_sites: PrivateSites, deadline: float, log: CallLog) -> _Plans:
    anywhere = plan_search(replace(query, domains=()), options, deadline, log)
    private = await private_sites.cover(anywhere.domains, options)
    if not query.domains:
        return _Plans(anywhere, private=private)
    try:
        on_sites = plan_search(query, options, deadline, log)
    except SearchFailed as error:
        if error.kind != "not_allowed" or await private_sites.cover(DomainFilter(Scope(query.domains)), options):
            raise
        on_sites = None
    if on_sites and not private and await private_sites.cover(on_sites.domains, options):
        return _Plans(on_sites, private=True)  # a wider search would take the query outside
    return _Plans(anywhere, names_sites=True, on_sites=on_sites, private=private)


def _pool_and_merged(members: list[ProviderHealth]) -> tuple[list[ProviderHealth], list[ProviderHealth]]:
    pool = [member for member in members if not member.provider.merge]
    return pool, [member for member in members if member.provider.merge]


def _size(key: _CacheKey, findings: Findings) -> int:
    if not findings.results or INCOMPLETE in findings.notes:
        return 0  # not cached, since the cause is often an engine's passing failure
    query = key[1]
    texts = [query.text, findings.answer, *query.domains, *query.scope.allowed, *query.scope.blocked]
    for result in findings.results:
        texts += (result.title, result.url, result.snippet, result.text, *result.excerpts)
    return sum(map(sys.getsizeof, texts)) + _OBJECT_BYTES * (len(findings.results) + 2)
