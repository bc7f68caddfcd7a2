import asyncio
import time

import pytest

from sidecar.config import Rate


async def test_a_limit_is_exact_across_stores_and_restarts(place, monkeypatch):
    monkeypatch.setattr("sidecar.store.database.TIMEOUT_S", 30)  # a hundred writes queue for one row
    rate = Rate(20, "hour")
    async with place.store() as one, place.store() as other:
        spends = await asyncio.gather(*(store.spend("ann", rate) for store in [one, other] * 50))
    assert sorted(spend.remaining for spend in spends if spend.allowed) == list(range(20))
    (resets_at,) = {spend.resets_at for spend in spends}
    assert resets_at == pytest.approx(time.time() + 3600, abs=60)

    async with place.store() as restarted:
        assert not (await restarted.spend("ann", rate)).allowed
        assert (await restarted.spend("bob", rate)).allowed


async def test_windows_and_changed_rates(place, store):
    async def allowed(rate, times):
        return sum([(await store.spend("ann", rate)).allowed for _ in range(times)])

    assert await allowed(Rate(0, "hour"), 1) == 0
    assert await allowed(Rate(2, "hour"), 4) == 2
    assert await allowed(Rate(3, "hour"), 2) == 1  # refusals were not counted
    await place.sql("UPDATE counters SET minute_started = minute_started - 61")
    assert await allowed(Rate(3, "hour"), 1) == 0
    assert await allowed(Rate(3, "minute"), 4) == 3
    assert await allowed(Rate(10**30, "minute"), 1) == 1


async def test_any_two_names_are_counted_apart(store):
    for name in ["", "a", "A", "a\0", "a\udc80", "a\udc81", "x" * 9000, "x" * 9001, "'; --"]:
        assert (await store.spend(name, Rate(1, "hour"))).allowed, name


async def test_a_caller_who_leaves_does_no_harm(store):
    spends = [asyncio.create_task(store.spend("ann", Rate(99, "hour"))) for _ in range(10)]
    await asyncio.sleep(0)
    for spend in spends:
        spend.cancel()
    assert (await store.spend("ann", Rate(99, "hour"))).allowed


async def test_a_refund_goes_only_to_the_windows_that_were_charged(place, store):
    minute, hour = Rate(5, "minute"), Rate(5, "hour")
    first = await store.spend("ann", minute)
    await place.sql("UPDATE counters SET minute_started = minute_started - 61")
    await store.spend("ann", minute)
    await store.refund("ann", first)
    assert [(await store.usage("ann", rate)).used for rate in (minute, hour)] == [1, 1]
