"""The way in for every search: redact, the user's limit, the cache, the pool, then audit and metrics."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import structlog

from sidecar.config import Settings
from sidecar.metrics import Metrics
from sidecar.retrieval.cache import Cache
from sidecar.retrieval.client import ProviderClient
from sidecar.retrieval.health import ProviderState
from sidecar.retrieval.job import Job, SearchFailed, prepare
from sidecar.retrieval.limits import user_limit
from sidecar.retrieval.personal import OwnKeys, own_keys, search_with_own_keys
from sidecar.retrieval.pool import TIMED_OUT, Pool
from sidecar.retrieval.redact import redact, redact_for_audit, secret_patterns
from sidecar.retrieval.registry import NO_PROVIDER, ProviderRegistry
from sidecar.retrieval.text import clip, one_line
from sidecar.store import AuditEvent, Store, StoreError
from sidecar.types import Caller, Findings, LookupFailed, Query

__all__ = ["ProviderState", "Searcher"]

log = structlog.get_logger()

TEST_QUERY = "latest AI research"
MAX_QUERY_CHARS = 2000
QUOTA_WAIT_S = 0.25  # a scrape or a page must not hang with the store
_BACKSTOP_S = 0.02  # the pool's deadline comes this much before the last one, to name the slow provider


class Searcher:
    def __init__(self, store: Store, metrics: Metrics) -> None:
        self._store = store
        self._metrics = metrics
        self._registry = ProviderRegistry(metrics)
        self._cache = Cache()

    async def __aenter__(self) -> Self:
        self._client = ProviderClient()
        self._pool = Pool(self._client, self._store, self._metrics)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def search(self, query: Query, caller: Caller, settings: Settings) -> Findings:
        """Raises only LookupFailed, and ends within `timeout_ms`."""
        return await self._audited(query, caller, settings, partial(self._find, caller, settings))

    async def test(self, name: str, caller: Caller, settings: Settings) -> Findings:
        """One real call to one provider, even if it is benched or off. A failure's message names the fix."""

        async def call(job: Job, _query: Query, _keys: OwnKeys) -> Findings:
            self._registry.follow(settings)
            member = self._registry.members.get(name)
            if member is None:
                raise SearchFailed("failed", "no provider has this name", name)
            if member.provider.hosted and not (member.provider.key or member.provider.keyless):
                raise SearchFailed("failed", "it has no key: set one", name)
            return await self._pool.race(job, [member])

        try:
            return await self._audited(Query(TEST_QUERY), caller, settings, call)
        except SearchFailed as error:
            raise LookupFailed(error.trouble, f"{name}: {error.reason}") from None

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
                        member.note_quota(*await self._store.left(member.counter, member.rate))

    def clear_cooldown(self) -> None:
        for member in self._registry.members.values():
            member.clear_cooldown()

    async def _audited(
        self,
        query: Query,
        caller: Caller,
        settings: Settings,
        find: Callable[[Job, Query, OwnKeys], Awaitable[Findings]],
    ) -> Findings:
        """Redacts, keeps the deadline, and writes one audit event however the search ends."""
        started = time.perf_counter()
        timeout_s = settings.web_search.timeout_ms / 1000
        deadline = asyncio.get_running_loop().time() + timeout_s
        text, known_keys = one_line(clip(query.text, MAX_QUERY_CHARS)), [caller.key, self._store.admin_token]
        patterns = secret_patterns(settings, *known_keys)
        status, provider, result_count = "error", "", 0
        try:
            async with asyncio.timeout_at(deadline):
                if keys := await own_keys(self._store, caller.user, settings):
                    patterns = secret_patterns(settings, *known_keys, *(own.key for own in keys.values()))
                sent = replace(query, text=redact(text, patterns))
                if any(redact(domain, patterns) != domain for domain in query.domains):
                    raise SearchFailed("bad_call", "Web search was not run: a domain holds text that must stay private")
                job = prepare(sent, settings.web_search, deadline - min(_BACKSTOP_S, timeout_s / 10))
                findings = await find(job, sent, keys)
            status, provider, result_count = "success", findings.provider, len(findings.results)
            return replace(findings, response_time=round(time.perf_counter() - started, 3))
        except SearchFailed as error:
            provider = error.provider
            if error.trouble in ("rate_limit", "not_allowed", "bad_call"):
                status = "blocked"
            if status == "blocked" or not provider:  # the pool has counted the calls that were made
                self._pool.count(provider or NO_PROVIDER, status, time.perf_counter() - started)
            raise
        except TimeoutError:
            raise SearchFailed("timeout", TIMED_OUT) from None
        except Exception as error:  # a fault of ours must not cost the client its answer
            log.error("search_crashed", error=type(error).__name__)  # its text may hold the query
            raise SearchFailed("failed", "Web search failed") from error
        finally:
            self._store.record(
                AuditEvent(
                    time=time.time(),
                    query=redact_for_audit(text, patterns),
                    status=status,
                    provider=provider,
                    result_count=result_count,
                    duration_ms=round((time.perf_counter() - started) * 1000),
                    user=caller.user,
                    project=caller.project,
                    conversation=caller.conversation,
                )
            )

    async def _find(self, caller: Caller, settings: Settings, job: Job, query: Query, keys: OwnKeys) -> Findings:
        if not settings.web_search.enabled:
            raise SearchFailed("not_allowed", "Web search is switched off by the administrator")
        self._registry.follow(settings)
        members, edition = self._registry.in_rotation, self._registry.edition
        options = settings.integrations.search

        if keys:
            # A personal key that hangs leaves half of the time to the shared ones.
            halfway = (asyncio.get_running_loop().time() + job.deadline) / 2
            own_job = replace(job, deadline=halfway) if members else job
            try:
                if findings := await search_with_own_keys(
                    self._pool, self._store, own_job, caller.user, keys, settings
                ):
                    return findings
            except SearchFailed as error:
                if not members or error.trouble == "rate_limit":
                    raise
        if not members:
            raise SearchFailed("failed", "Web search is unavailable: no search provider or key is configured")

        started = time.perf_counter()
        async with user_limit(self._store, caller, settings):
            findings, cached = await self._cache.get(
                (edition, query), options.cache_ttl_s, lambda: self._pool.search(job, members, options)
            )
        if cached:
            self._pool.count(findings.provider, "cached", time.perf_counter() - started)
        return findings
