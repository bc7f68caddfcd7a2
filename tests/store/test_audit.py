import asyncio
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sidecar.store import AuditedUser, AuditEvent, LiveSettings
from sidecar.store.audit import parse_cursor
from tests.config.test_edits import configure

NOW = time.time()
EVENT = AuditEvent(NOW, "weather", "success", "brave", 5, 120, "ann", "docs", "chat-1")


async def test_pages_miss_and_repeat_nothing(store):
    events = [replace(EVENT, query=str(n), time=NOW + n // 7) for n in range(1100)]
    for event in events:
        store.record(event)
    seen, cursor = await store.audit(limit=275)
    for _ in range(3):
        store.record(replace(EVENT, time=NOW + 9999))
        page, cursor = await store.audit(limit=275, before=cursor)
        seen += page
    assert (seen, cursor) == (events[::-1], None)


async def test_filters(store):
    async def found(**filters):
        return (await store.audit(limit=99, **filters))[0]

    store.record(EVENT)
    for name in ["user", "project", "conversation", "provider", "status"]:
        store.record(other := replace(EVENT, time=NOW - 10, **{name: "other"}))
        assert await found(**{name: "other"}) == [other]
    assert await found(user="other", project="other") == []
    assert await found(since=NOW, user="", status=None) == [EVENT]
    assert len(await found(until=NOW)) == 5

    odd = "a\0\udc80🔎'" + "é" * 9000
    store.record(replace(EVENT, query=odd, user=odd))
    (event,) = await found(user=odd, conversation="chat-1")
    assert (event.query[:6], len(event.query), len(event.user)) == ("a??🔎'é", 2000, 256)


async def test_the_last_day_is_counted_by_hour(store):
    hour = int(time.time()) // 3600 * 3600
    for offset, status in [(0, "success"), (3599, "success"), (1, "error"), (-1, "error"), (-86400, "error")]:
        store.record(replace(EVENT, time=hour + offset, status=status))
    assert await store.searches_by_hour() == [
        (hour - 3600, "error", 1),
        (hour, "error", 1),
        (hour, "success", 2),
    ]


async def test_events_are_written_unasked_and_on_exit(place, quick):
    async with place.store() as store:
        store.record(EVENT)
        while not await place.sql("SELECT id FROM audit_events"):  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        for _ in range(600):
            store.record(EVENT)
        reading = asyncio.create_task(store.audit(limit=1))
        await asyncio.sleep(0.001)
        reading.cancel()  # in the middle of a batch
    assert await place.sql("SELECT count(*) FROM audit_events") == [(601,)]


async def test_what_is_old_expires(place, monkeypatch):
    monkeypatch.setattr("sidecar.store.database.DELETE_BATCH", 2)
    async with place.store(audit_days=2) as store:
        for days in [1, 3, 3, 4, 5, 6]:
            store.record(replace(EVENT, time=NOW - days * 86400))
        await store.audit(limit=1)
        await store.remember("old", "value")
        await place.sql("UPDATE memos SET time = time - 31 * 86400")
        await store.remember("new", "first")
        await store.remember("new", "second\0")

        await store.sweep()

        assert await store.audit(limit=9) == ([replace(EVENT, time=NOW - 86400)], None)
        assert [await store.recall("old"), await store.recall("new")] == [None, "second\0"]


@settings(derandomize=True, max_examples=50)
@given(st.floats(1, 1e11), st.integers(1, 10**17), st.text("_.-e \0\n٣", min_size=1))
def test_only_a_real_cursor_is_read(moment, number, junk):
    assert parse_cursor(f"{moment!r}_{number}") == (moment, number)
    with pytest.raises(ValueError, match="not a cursor"):
        parse_cursor(f"{moment!r}_{number}{junk}")


async def test_a_process_with_no_audit_days_expires_nothing_that_another_keeps(place, store, enter):
    keeper = await enter(place.store(audit_days=365))
    await keeper.sweep()
    keeper.record(AuditEvent(time.time() - 90 * 86400, "old", "success"))
    await keeper.audit(limit=1)
    await (await enter(LiveSettings(configure(), store))).edit({"max_body_mb": 7})
    await store.sweep()
    assert (await keeper.audit(limit=1))[0]
    await (await enter(place.store(audit_days=30))).sweep()
    assert not (await keeper.audit(limit=1))[0]


async def test_users_are_listed_with_what_they_were_served(store):
    now = time.time()
    for ago, user, status in [(9, "ann", "success"), (5, "Jörg", "blocked"), (3, "ann", "error")]:
        store.record(AuditEvent(now - ago, "tides", status, user=user))
    assert await store.users() == [AuditedUser("ann", 1, now - 3), AuditedUser("Jörg", 0, now - 5)]
