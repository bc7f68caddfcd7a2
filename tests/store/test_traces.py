import asyncio

import pytest
from msgspec.structs import replace

from sidecar.store import AuditEvent
from sidecar.tracing import LookupSpan, RoundSpan, Trace
from sidecar.types import PageRead, ProviderCall


def searched(query="tide tables", provider="brave", status="success", **fields):
    return LookupSpan("web_search", 0.5, query, 1.0, status, provider=provider, **fields)


@pytest.fixture
def record(store, clock):
    def record(ago=0, **fields):
        trace = Trace(clock.time() - ago, "chat", **{"began": 0, "ending": "ok", "status": 200} | fields)
        store.traces.record(trace)
        return trace

    return record


@pytest.fixture
def found(store):
    async def found(**filters):
        return (await store.traces.page(limit=99, **filters))[0]

    return found


async def test_a_trace_comes_back_whole_and_another_replica_sees_it_unasked(place, enter, record):
    lookup = searched(calls=(ProviderCall("brave", 0, 0.3, "success"),), pages=(PageRead("http://a/", "late", 2.0),))
    trace = record(user="Jörg", model="m", rounds=[RoundSpan(0.1, 0.4, "answered", 200)], lookups=[lookup])
    other = await enter(place.store())
    async with asyncio.timeout(5):
        while not (seen := await other.traces.get(trace.id)):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
    assert seen == trace
    assert [await other.traces.get(made_up) for made_up in ("0" * 24, "\0\udc80")] == [None, None]


async def test_odd_text_is_cut_to_fit_and_loses_no_trace(store, record, found):
    odd = "a\0\udc80🔎'" + "é" * 9000
    record(user=odd, model=odd, lookups=[searched(odd[:6])])
    (trace,) = await found(user=odd, query="🔎'É")
    assert (len(trace.user), trace.lookups[0].subject, store.problem) == (256, "a\0?🔎'é", "")


async def test_a_batch_that_is_sent_again_is_stored_once(store, record, found):
    trace = record(lookups=[searched()])
    await found()
    store.traces.record(trace)
    assert (await found(provider="brave"), store.problem) == ([trace], "")


@pytest.mark.parametrize("filters", [{}, {"provider": "brave"}, {"query": "tide", "user": "ann"}])
async def test_pages_miss_and_repeat_nothing(store, clock, record, filters):
    clock.stop()
    traces = [record(ago=n // 7, user="ann", lookups=[searched(), searched()]) for n in range(40)]
    seen, cursor = await store.traces.page(limit=10, **filters)
    for _ in range(3):
        record(ago=-9, user="ann", lookups=[searched()])
        page, cursor = await store.traces.page(limit=10, before=cursor, **filters)
        seen += page
    assert (seen, cursor) == (sorted(traces, key=lambda trace: (trace.time, trace.id), reverse=True), None)
    with pytest.raises(ValueError, match="not a cursor"):
        await store.traces.page(limit=1, before="1.0_7")


async def test_filters(record, found, clock):
    calls = (ProviderCall("hung", 0, 2, "cancelled"), ProviderCall("exa", 2, 0.1, "success"))
    slow = record(1, user="ann", seconds=9.0, lookups=[searched("Ölpreis 100%", "exa", calls=calls)])
    blocked = record(2, project="docs", lookups=[searched(), searched("ferry times", "", "blocked")])
    unanswered = record(3, conversation="c1", lookups=[searched(status="error")])
    failed = record(4, user="ann", model="big", ending="upstream_error")
    left = record(50, ending="cancelled")

    assert await found(user="ann") == [slow, failed]
    assert await found(user=["ann", "bob"], searched=False) == await found(model="big") == [failed]
    assert await found(provider="hung") == await found(provider="exa", user="ann") == [slow]
    assert await found(slower_than=5) == await found(query="ölPREIS".lower()) == await found(query="%") == [slow]
    assert await found(query="FERRY tide") == await found(project="docs") == await found(status="blocked") == [blocked]
    assert await found(status="error") == [unanswered, failed]
    assert await found(status="error", provider="brave") == await found(conversation="c1") == [unanswered]
    assert await found(status="cancelled") == await found(until=clock.time() - 40) == [left]
    assert await found(searched=True) == await found(query="i", since=unanswered.time) == [slow, blocked, unanswered]
    assert await found(query="t_de") == await found(provider="exa", project="docs") == []


async def test_of_the_requests_without_a_lookup_only_the_newest_stay(place, record, found, monkeypatch):
    monkeypatch.setattr("sidecar.store.traces.KEPT_WITHOUT_LOOKUPS", 3)
    monkeypatch.setattr("sidecar.store.traces.TRIM_WAIT_S", 0)
    others = [record(n) for n in range(9)]
    failures = [record(10 + n, ending="refused") for n in range(5)]
    lookups = [record(20 + n, lookups=[searched()]) for n in range(5)]
    async with asyncio.timeout(5):
        while await found() != [*others[:3], *failures[:3], *lookups]:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_traces_expire_with_the_audit_log(place, store, record, found, clock):
    record(2 * 86400, lookups=[searched()])
    record(2 * 86400)
    newer = record(lookups=[searched(provider="exa")])
    await found()
    clock.advance(29 * 86400)
    await store.sweep()
    assert await found() == [newer]
    assert await place.sql("SELECT provider FROM trace_lookups ORDER BY 1") == [("",), ("exa",)]


async def test_traces_are_written_on_exit(place, clock):
    async with place.store() as store:
        trace = Trace(clock.time(), "chat")
        for n in range(450):
            store.traces.record(replace(trace, id=f"{n:024}"))
    assert await place.sql("SELECT count(*) FROM traces") == [(450,)]


async def test_users_are_known_from_the_audit_log_and_from_traces(store, record, clock):
    assert await store.names("user") == set()
    for user in ("ann", "ann", "", "Jörg"):
        record(user=user)
    store.record(AuditEvent(clock.time(), "tides", "success", user="bob"))
    assert await store.names("user") == {"ann", "Jörg", "bob"}
