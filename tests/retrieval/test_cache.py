import asyncio
from functools import partial

import pytest

from sidecar.retrieval.cache import Cache
from sidecar.types import Findings, Query, Result, Scope
from tests.retrieval.search.standin import ANSWER, HANG, NOTHING, after, refuse

CACHED = {"cache_ttl_s": 300}


async def test_only_an_equal_search_under_equal_settings_is_a_hit(rig, providers):
    await rig.search(providers.settings("a", search=CACHED))
    settings = providers.settings("a", search=CACHED)
    assert (await rig.search(settings)).results
    assert len(providers.calls) == 1
    assert rig.metric("searches_total", provider="a", status="cached") == 1

    for difference in (
        {"text": "rock pools"},
        {"topic": "news"},
        {"time_range": "day"},
        {"domains": ("example.org",)},
        {"scope": Scope(blocked=("example.org",))},
    ):
        await rig.search(settings, **difference)
    assert len(providers.calls) == 6
    stricter = providers.settings("a", search=CACHED, web_search={"blocked_domains": ["example.org"]})
    assert not (await rig.search(stricter)).results


async def test_failures_and_empty_findings_are_not_kept(rig, providers):
    providers.script("a", refuse(500), NOTHING, ANSWER)
    settings = providers.settings("a", search=CACHED)
    await rig.failure(settings)
    assert not (await rig.search(settings)).results
    assert (await rig.search(settings)).results


async def test_a_shared_call_survives_its_first_caller(rig, providers):
    providers.script("a", after(0.1))
    settings = providers.settings("a")
    first, *others = [asyncio.create_task(rig.search(settings)) for _ in range(5)]
    await rig.until(lambda: providers.calls)
    first.cancel()
    assert all(findings.results for findings in await asyncio.gather(*others))
    assert providers.called == "a"


async def test_the_last_caller_to_leave_ends_the_call(rig, providers):
    providers.script("a", HANG, ANSWER)
    settings = providers.settings("a")
    callers = asyncio.gather(rig.search(settings), rig.search(settings), return_exceptions=True)
    await rig.until(lambda: providers.calls)
    callers.cancel()
    await asyncio.wait([callers])
    assert isinstance(callers.exception(), asyncio.CancelledError)
    await rig.until(lambda: providers.calls[0].hung_up)
    assert rig.states(settings) == ["ready"]
    assert (await rig.search(settings)).results


def cache_of(max_bytes):
    return Cache(max_bytes, lambda key, findings: len(findings.results[0].snippet) + 1)


async def is_hit(cache, text, size=1, ttl_s=300):
    async def search():
        return Findings("a", text, (Result("Title", "https://example.org", "x" * size),))

    return (await cache.get((1, Query(text)), ttl_s, search))[1]


async def test_the_cache_is_bounded_in_bytes():
    cache = cache_of(30_000)
    assert [await is_hit(cache, text, 10_000) for text in "abbcba"] == [False, False, True, False, True, False]
    assert [await is_hit(cache, "huge", 50_000) for _ in range(2)] == [False, False]


async def test_entries_expire():
    cache = cache_of(1000)
    await is_hit(cache, "a", ttl_s=0.01)
    await asyncio.sleep(0.02)
    assert not await is_hit(cache, "a")


async def test_only_the_newest_calls_that_nobody_waits_for_finish_into_the_cache():
    cache, go_on, finished = Cache(1000, lambda key, value: 1, max_late=2), asyncio.Event(), []

    async def call(key):
        await go_on.wait()
        finished.append(key)
        return key

    for key in "abc":
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(cache.get(key, 300, partial(call, key)), 0.001)
    go_on.set()
    await asyncio.sleep(0.01)
    assert finished == ["b", "c"]
    assert [(await cache.get(key, 300, partial(call, key)))[1] for key in "abc"] == [False, True, True]
