"""Gets one answer out of several providers: in turn on failure, and in a race when one is slow."""

import asyncio
import math
import random
import time
from collections import deque
from collections.abc import Iterable
from itertools import count

import structlog
from msgspec.structs import replace

from sidecar.config import Search
from sidecar.metrics import Metrics
from sidecar.retrieval.errors import EnginesFailed, SearchFailed
from sidecar.retrieval.limits import spend
from sidecar.retrieval.search.client import ProviderClient
from sidecar.retrieval.search.health import ProviderHealth
from sidecar.retrieval.search.plan import SearchPlan
from sidecar.retrieval.search.providers.base import ErrorKind, ProviderError
from sidecar.retrieval.search.results import merge_findings, normalize_results
from sidecar.retrieval.search.widening import ANY_TOPIC_OR_TIME, search_widening
from sidecar.store import Store
from sidecar.types import Findings

log = structlog.get_logger()

TIMED_OUT = "Web search timed out"
_FAILED = "Web search failed: no search provider could answer"
_ENGINES_FAILED = "Web search found nothing, but some of its search engines failed, so results may exist"
_TOO_SLOW = ProviderError(ErrorKind.TEMPORARY, "it did not answer in time: check it, or raise timeout_ms and hedge_ms")
INCOMPLETE = "One of the search sources failed, so its results are missing."


class Pool:
    def __init__(self, client: ProviderClient, store: Store, metrics: Metrics) -> None:
        self._client = client
        self._store = store
        self._metrics = metrics
        self._turns = count()

    async def search(self, plan: SearchPlan, members: list[ProviderHealth], options: Search) -> Findings:
        """Asks the pool, and each `merge` provider beside it. Raises SearchFailed, by the plan's deadline."""
        pooled = [member for member in members if not member.provider.merge]
        merged = [member for member in members if member.provider.merge]
        if not merged:
            return await self._search(plan, pooled, options)
        # One that hangs would hold up every search, so it sits out its cooldown.
        asked = [member for member in merged if member.ready or member.error is not _TOO_SLOW or not pooled]
        groups = [group for group in (pooled, *([member] for member in asked)) if group]
        tasks = [asyncio.create_task(self._search(plan, group, options)) for group in groups]
        try:
            await asyncio.wait(tasks[:1])
            pool_answered = pooled and not tasks[0].exception()
            await asyncio.wait(tasks, timeout=options.hedge_ms / 1000 if pool_answered and options.hedge_ms else None)
            late = [group[0] for group, task in zip(groups, tasks, strict=True) if not task.done()]
            _note_too_slow(late, plan)
            answers = [task.result() for task in tasks if task.done() and not task.exception()]
            if not any(answer.results for answer in answers):
                tasks[0].result()  # raises the pool's failure, which "nothing found" would hide
            findings = merge_findings(answers)
            complete = len(answers) == bool(pooled) + len(merged)
            return findings if complete else replace(findings, notes=(*findings.notes, INCOMPLETE))
        finally:
            _cancel(tasks)

    async def _search(self, plan: SearchPlan, members: list[ProviderHealth], options: Search) -> Findings:
        order = self._order(members, options)

        async def race(plan: SearchPlan) -> Findings:
            return await self.race(plan, _line_up(order), options.hedge_ms)

        if not plan.query.narrowed:
            return await race(plan)
        wide = replace(plan, query=replace(plan.query, topic="general", time_range=None))
        return await search_widening(race, plan, wide, ANY_TOPIC_OR_TIME)

    def _order(self, members: list[ProviderHealth], options: Search) -> list[ProviderHealth]:
        if len(members) == 1 or options.strategy == "priority":
            return members
        if options.strategy == "random":
            return random.sample(members, len(members))
        # Turns go round the ready ones, or the neighbour of one in a cooldown would get a double share.
        ready = [member for member in members if member.ready]
        first = members.index(ready[next(self._turns) % len(ready)]) if ready else 0
        return members[first:] + members[:first]

    async def race(self, plan: SearchPlan, members: list[ProviderHealth], hedge_ms: int = 0) -> Findings:
        """Starts the next member when the newest call fails or outlasts `hedge_ms`. The first answer wins."""
        loop = asyncio.get_running_loop()
        # A short timeout still leaves the second provider half of it.
        hedge_s = min(hedge_ms / 1000, (plan.deadline - loop.time()) / 2) if hedge_ms else math.inf
        waiting, second_try = deque(members), set(members)
        running: dict[asyncio.Task[Findings], ProviderHealth] = {}  # oldest first
        failure = SearchFailed("failed", _FAILED)
        next_start = 0.0
        try:
            while waiting or running:
                now = loop.time()
                if now >= plan.deadline:
                    _note_too_slow(running.values(), plan)
                    late = next((member.name for member in running.values()), failure.provider)
                    raise SearchFailed("timeout", TIMED_OUT, late, _TOO_SLOW.reason)
                if waiting and now >= next_start:
                    member = waiting.popleft()
                    newest = loop.create_task(self._attempt(member, plan))
                    running[newest], next_start = member, now + hedge_s
                wake = min(next_start, plan.deadline) if waiting else plan.deadline
                await asyncio.wait(running, timeout=wake - now, return_when=asyncio.FIRST_COMPLETED)
                for task in [task for task in running if task.done()]:
                    older = list(running.values())[: list(running).index(task)]
                    member = running.pop(task)
                    try:
                        findings = task.result()
                    except SearchFailed as error:
                        failure = failure if isinstance(failure, EnginesFailed) else error
                    else:
                        _note_too_slow(older, plan)
                        return findings
                    if member.wait_s and member.last_resort and member in second_try:
                        second_try.remove(member)
                        waiting.append(member)
                if newest not in running:
                    next_start = 0.0
            raise failure
        finally:
            _cancel(running)

    async def _attempt(self, member: ProviderHealth, plan: SearchPlan) -> Findings:
        if member.last_resort and member.wait_s:
            await asyncio.sleep(member.wait_s)
        member.note_call()
        plan.log.begin(member)
        try:
            await self._spend_quota(member)
            findings = await self._call(member, plan)
        except SearchFailed as error:
            plan.log.end(member, "error", error.reason)
            raise
        except asyncio.CancelledError:
            plan.log.end(member, "cancelled")
            raise
        plan.log.end(member, "success")
        return findings

    async def _call(self, member: ProviderHealth, plan: SearchPlan) -> Findings:
        loop = asyncio.get_running_loop()
        started_at, started, status = self._store.clock.time(), time.perf_counter(), "error"
        try:
            reply = await self._client.fetch(member.provider, plan.query, plan.on_reply)
            results, answer = normalize_results(reply, plan.domains, plan.max_results)
            status = "success"
        except ProviderError as error:
            member.note_failure(error)
            log.warning("provider_failed", provider=member.name, reason=error.reason)
            if error.kind is ErrorKind.ENGINES:
                raise EnginesFailed("failed", _ENGINES_FAILED, member.name, error.reason) from None
            raise SearchFailed("failed", _FAILED, member.name, error.reason) from None
        except asyncio.CancelledError:
            status = "error" if loop.time() >= plan.deadline else "cancelled"
            raise
        finally:
            self.count(member.name, status, time.perf_counter() - started)
        member.note_success(started_at)
        return Findings(member.name, plan.query.text, results, answer)

    async def _spend_quota(self, member: ProviderHealth) -> None:
        if member.rate is None:
            return
        spent = await spend(self._store, member.counter, member.rate)
        member.note_quota(spent.remaining, spent.resets_at)
        if not spent.allowed:
            raise _quota_used_up(member)

    def count(self, provider: str, status: str, seconds: float) -> None:
        self._metrics.searches.labels(provider, status).inc()
        self._metrics.search_duration.labels(provider, status).observe(seconds)


def _line_up(order: list[ProviderHealth]) -> list[ProviderHealth]:
    if all(member.out_of_quota for member in order):
        raise _quota_used_up(order[0])
    usable = [member for member in order if member.ready] + [member for member in order if member.last_resort]
    if not usable:
        message = "Web search is unavailable: every search provider is paused"
        raise SearchFailed("failed", message, order[0].name, order[0].state().reason)
    return usable


def _cancel(tasks: Iterable[asyncio.Task[Findings]]) -> None:
    for task in tasks:
        if not task.cancel() and not task.cancelled():
            task.exception()  # or asyncio would log it as never retrieved


def _quota_used_up(member: ProviderHealth) -> SearchFailed:
    message = "Web search is unavailable: the search quota is used up"
    return SearchFailed("rate_limit", message, member.name, member.quota_reason)


def _note_too_slow(members: Iterable[ProviderHealth], plan: SearchPlan) -> None:
    for member in members:
        member.note_failure(_TOO_SLOW)
        plan.log.end(member, "timeout", _TOO_SLOW.reason)
