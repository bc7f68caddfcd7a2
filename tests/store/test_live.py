import asyncio

import pytest

from sidecar.store import InvalidEdit, LiveSettings, UserKey
from tests.store.conftest import until
from tests.store.test_edits import BRAVE, ELSEWHERE, configure, providers

NINE = {"web_search": {"max_results": 9}}


async def test_replicas_that_edit_at_once_lose_nothing_and_see_it_all(place, enter, quick):
    replicas = [await enter(LiveSettings(configure(), await enter(place.store()))) for _ in range(2)]
    await asyncio.gather(*(replicas[n % 2].edit({"models": {f"v1.{n}": {}}}) for n in range(12)))
    await until(lambda: replicas[0].current == replicas[1].current)
    assert set(replicas[0].current.models) == {"*", *(f"v1.{n}" for n in range(12))}


async def test_an_invalid_edit_changes_nothing(place, store, enter):
    live = await enter(LiveSettings(BRAVE, store))
    stored = await place.sql("SELECT * FROM settings_edits")
    with pytest.raises(InvalidEdit):
        await live.edit(NINE | {"max_body_mb": 0})
    assert (live.current, await place.sql("SELECT * FROM settings_edits")) == (BRAVE, stored)


async def test_an_edit_that_has_ended_does_not_return(store):
    two = configure(web_search={"max_results": 2})
    async with LiveSettings(configure(), store) as live:
        assert live.source("web_search", "max_results") == "default"
        await live.edit(NINE)
        assert live.source("web_search", "max_results") == "edited"
        await live.reconfigure(two)
        assert live.source("web_search", "max_results") == "configured"
        await live.reconfigure(configure())
        assert live.current == configure()
        await live.edit(NINE)

    await LiveSettings(two, store).load()  # only looks
    for configured, expected in [(configure(), 9), (two, 2), (configure(), 5)]:
        async with LiveSettings(configured, store) as restarted:
            await restarted.catch_up()
            assert restarted.current.web_search.max_results == expected


async def test_personal_keys(store, enter):
    live = await enter(LiveSettings(BRAVE, store))
    await store.set_user_key("ann", "brave", "first")
    await store.set_user_key("bob", "brave", "bob's")
    await store.note_key_failure("ann", "brave", "refused")
    assert await store.user_keys("ann") == {"brave": UserKey("first", "refused")}
    await store.set_user_key("ann", "brave", "second")
    assert await store.user_keys("ann") == {"brave": UserKey("second", "")}
    await store.set_user_key("ann", "brave", "")
    assert [await store.user_keys("ann"), await store.user_keys("bob")] == [{}, {"brave": UserKey("bob's")}]

    await live.edit(providers(brave={"url": ELSEWHERE, "key": ""}))
    assert await store.user_keys("bob") == {}
    await store.set_user_key("bob", "brave", "for elsewhere")
    assert await store.user_keys("bob", BRAVE) == {}  # a request that began before the move
    await live.reconfigure(configure(**providers(brave={"type": "exa", "url": ELSEWHERE})))
    assert await store.user_keys("bob") == {}


async def test_no_key_is_stored_in_the_clear(sqlite):
    async with sqlite.store() as store, LiveSettings(BRAVE, store) as live:
        await live.edit(providers(brave={"key": "hush-1"}) | {"upstream_api_key": "hush-2"})
        await store.set_user_key("ann", "brave", "hush-3")
        assert "hush" not in repr([live.current, await store.user_keys("ann")])
        assert not any(b"hush" in path.read_bytes() for path in sqlite.data_dir.iterdir())
