import pytest

from sidecar.store import StoreDown


async def test_a_token_or_all_of_a_users_end_on_every_replica(place, store, enter):
    other = await enter(place.store())
    first, second, bobs = (store.sign(payload) for payload in ("link:ann", "link:ann", "link:bob"))

    async def payloads(*tokens):
        return [await other.tokens.verify(token, 60) for token in tokens]

    await store.tokens.end(first)
    assert await payloads(first, f"{first}====", second, "forged") == [None, None, "link:ann", None]
    await store.tokens.end_all("link:ann")
    assert await payloads(second, store.sign("link:ann"), bobs) == [None, "link:ann", "link:bob"]


async def test_with_the_store_down_one_can_sign_in_and_out(sqlite):
    sqlite.data_dir.mkdir()
    (sqlite.data_dir / "sidecar.db").write_text("not a database " * 99)
    async with sqlite.store() as store:
        token = store.sign("admin")
        assert await store.tokens.verify(token, 60) == "admin"
        with pytest.raises(StoreDown):
            await store.tokens.end(token)
        assert await store.tokens.verify(token, 60) is None
