import asyncio

import pytest
from structlog.testing import capture_logs

from sidecar.store import InvalidEdit, LiveSettings, UserKey
from tests.config.test_edits import BRAVE, ELSEWHERE, brave, configure, providers
from tests.store.conftest import until

NINE = {"web_search": {"max_results": 9}}
TWO = configure(web_search={"max_results": 2})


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


async def test_an_edit_is_set_aside_while_its_configured_value_is_another(store, enter):
    live = await enter(LiveSettings(configure(), store))
    assert live.source("web_search", "max_results") == "default"
    await live.edit(NINE)
    assert live.source("web_search", "max_results") == "edited"
    await live.reconfigure(TWO)
    assert live.source("web_search", "max_results") == "configured"
    assert [(edit.key, edit.value) for edit in live.set_aside] == [("web_search.max_results", "9")]

    await live.edit({"web_search": {"max_results": 7}})
    with capture_logs() as logs:
        await live.reconfigure(configure())
    assert [line["event"] for line in logs] == ["an edit is set aside", "an edit applies again"]
    assert (live.current.web_search.max_results, live.set_aside[0].value) == (9, "7")


async def test_only_an_edit_that_is_set_aside_is_discarded(store, enter):
    live = await enter(LiveSettings(configure(), store))
    await live.edit(NINE)
    await live.reconfigure(TWO)
    (edit,) = live.set_aside
    await live.reconfigure(configure())
    await live.discard(edit.id)
    assert live.current.web_search.max_results == 9

    await live.reconfigure(TWO)
    await live.discard(edit.id)
    await live.reconfigure(configure())
    assert (live.current, live.set_aside) == (configure(), [])


async def test_a_key_that_is_set_aside_is_hidden_and_never_goes_elsewhere(store, enter):
    keyless = configure(**providers(brave={}))
    live = await enter(LiveSettings(keyless, store))
    await live.edit(providers(brave={"url": "http://ann:hush@elsewhere.test", "key": "hush"}))
    await live.reconfigure(configure())
    assert len({edit.id for edit in live.set_aside}) == 1  # so they are discarded together
    assert "hush" not in repr(live.set_aside)

    await live.edit(providers(brave={"url": ELSEWHERE}))
    assert brave(live.current) == (ELSEWHERE, "")


async def test_a_check_sees_another_replicas_edit_and_can_refuse(place, store, enter):
    def still_there(settings):
        if "brave" not in settings.providers:
            raise InvalidEdit({"brave": "it was removed"})

    stale = LiveSettings(BRAVE, store)
    await stale.load()
    await LiveSettings(BRAVE, await enter(place.store())).edit(providers(brave=None))
    with pytest.raises(InvalidEdit, match="it was removed"):
        await stale.edit(providers(brave={"quota": "5/day"}), still_there)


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
    assert await store.all_user_keys("bob") == {"brave": UserKey("bob's", stale=True)}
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
