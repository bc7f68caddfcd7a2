"""Gets one answer out of several providers: in turn on failure, and in a race when one is slow."""

import asyncio
import random
import time
from collections import deque
from dataclasses import replace
from itertools import count

import structlog

from sidecar.config import Search
from sidecar.metrics import Metrics
from sidecar.search.client import ProviderClient
from sidecar.search.job import Job, SearchFailed
from sidecar.search.member import Member
from sidecar.search.providers.base import Fault, ProviderError
from sidecar.search.results import sift
from sidecar.store import Store, StoreError
from sidecar.types import Findings

log = structlog.get_logger()

TIMED_OUT = "Web search timed out"
STORE_DOWN = "Web search is unavailable: its limits cannot be checked right now"
_FAILED = "Web search failed: no search provider could answer"
_TOO_SLOW = ProviderError(Fault.BLIP, "it did not answer in time: check it, or raise timeout_ms and hedge_ms")


class Pool:
    def __init__(self, client: ProviderClient, store: Store, metrics: Metrics) -> None:
        self._client = client
        self._store = store
        self._metrics = metrics
        self._turns = count()

    async def search(self, job: Job, members: list[Member], options: Search) -> Findings:
        """Raises SearchFailed, by the job's deadline."""
        order = self._order(members, options)
        findings = await self.race(job, _line_up(order), options.hedge_ms)
        if findings.results or not job.ask.narrowed:
            return findings
        wider = replace(job, ask=replace(job.ask, topic="general", time_range=None))
        return replace(await self.race(wider, _line_up(order), options.hedge_ms), widened=True)

    def _order(self, members: list[Member], options: Search) -> list[Member]:
        if len(members) == 1 or options.strategy == "priority":
            return members
        if options.strategy == "random":
            return random.sample(members, len(members))
        # Turns go round the ready ones, or a benched provider's neighbour would get a double share.
        ready = [member for member in members if member.ready]
        first = members.index(ready[next(self._turns) % len(ready)]) if ready else 0
        return members[first:] + members[:first]

    async def race(self, job: Job, members: list[Member], hedge_ms: int = 0) -> Findings:
        """Starts the next member whenever one fails or `hedge_ms` passes. The first answer wins."""
        loop = asyncio.get_running_loop()
        waiting = deque(members)
        retried: set[Member] = set()
        running: dict[asyncio.Task[Findings], Member] = {}  # in the order of their start
        failure = SearchFailed("failed", "Web search is unavailable: every search provider is paused")
        # A short timeout still leaves the second provider half of it.
        hedge_s = min(hedge_ms / 1000, (job.deadline - loop.time()) / 2)
        try:
            while (waiting or running) and (left := job.deadline - loop.time()) > 0:
                if waiting:
                    member = waiting.popleft()
                    running[loop.create_task(self._attempt(member, job))] = member
                patience = min(hedge_s, left) if hedge_s and waiting else left
                await asyncio.wait(running, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                overtaken: list[Member] = []
                for task, member in list(running.items()):
                    if not task.done():
                        overtaken.append(member)
                        continue
                    del running[task]
                    try:
                        findings = task.result()
                    except SearchFailed as error:
                        failure = error
                        if member.wait_s and member.last_resort and member not in retried:
                            retried.add(member)
                            waiting.append(member)
                    else:
                        for slow in overtaken:
                            slow.note_failure(_TOO_SLOW)
                        return findings
            if not (waiting or running):
                raise failure
            for slow in running.values():
                slow.note_failure(_TOO_SLOW)
            late = next(iter(running.values())).name if running else failure.provider
            raise SearchFailed("timeout", TIMED_OUT, late, _TOO_SLOW.reason)
        finally:
            for task in running:
                if not task.cancel() and not task.cancelled():
                    task.exception()  # it ended with the winner, and asyncio wants its failure seen

    async def _attempt(self, member: Member, job: Job) -> Findings:
        if member.last_resort and member.wait_s:
            await asyncio.sleep(member.wait_s)
        member.note_call()
        await self._spend_quota(member)
        loop = asyncio.get_running_loop()
        started_at, started, status = time.time(), time.perf_counter(), "error"
        try:
            reply = await self._client.fetch(member.provider, job.ask)
            results, answer = sift(reply, job.fence, job.max_results)
            status = "success"
        except ProviderError as error:
            member.note_failure(error)
            log.warning("provider_failed", provider=member.name, reason=error.reason)
            raise SearchFailed("failed", _FAILED, member.name, error.reason) from None
        except asyncio.CancelledError:
            status = "timeout" if loop.time() >= job.deadline else "cancelled"
            raise
        finally:
            self.count(member.name, status, time.perf_counter() - started)
        member.note_success(started_at)
        return Findings(member.name, job.ask.text, results, answer)

    async def _spend_quota(self, member: Member) -> None:
        if member.rate is None:
            return
        try:
            spend = await self._store.spend(f"provider:{member.name}", member.rate)
        except StoreError:
            raise SearchFailed("failed", STORE_DOWN, member.name) from None
        member.note_quota(spend.remaining, spend.resets_at)
        if not spend.allowed:
            raise _quota_used_up(member)

    def count(self, provider: str, status: str, seconds: float) -> None:
        self._metrics.searches.labels(provider, status).inc()
        self._metrics.search_duration.labels(provider, status).observe(seconds)


def _line_up(order: list[Member]) -> list[Member]:
    if all(member.out_of_quota for member in order):
        raise _quota_used_up(order[0])
    return [member for member in order if member.ready] + [member for member in order if member.last_resort]


def _quota_used_up(member: Member) -> SearchFailed:
    message = "Web search is unavailable: the search quota is used up"
    return SearchFailed("rate_limit", message, member.name, member.quota_reason)
