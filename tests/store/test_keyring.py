from concurrent.futures import ThreadPoolExecutor

import pytest

from sidecar.store import LiveSettings, StoreDown, StoreError, UserKey
from sidecar.store.keyring import Keyring
from tests.config.test_edits import BRAVE, brave, providers
from tests.store.conftest import Place, until


@pytest.fixture
def unset(monkeypatch):
    monkeypatch.delenv("SIDECAR_ADMIN_TOKEN")
    monkeypatch.delenv("SIDECAR_SECRET_KEY")


async def test_secrets_are_made_once_and_private(sqlite, unset):
    with ThreadPoolExecutor(8) as pool:
        keyrings = list(pool.map(Keyring, [sqlite.data_dir] * 8))
    async with sqlite.store() as store:
        assert {store.unsign(keyring.sign("same"), 60) for keyring in keyrings} == {"same"}
        assert (sqlite.data_dir / "admin_token").read_text().strip() == store.admin_token
        modes = {path.name: path.stat().st_mode & 0o777 for path in sqlite.data_dir.iterdir()}
    assert modes == dict.fromkeys(
        ["admin_token", "secret_key", "sidecar.db", "sidecar.db-shm", "sidecar.db-wal"], 0o600
    )


def test_secrets_that_cannot_be_had_are_named(tmp_path, unset):
    with pytest.raises(StoreError, match="SIDECAR_ADMIN_TOKEN and SIDECAR_SECRET_KEY"):
        Place(tmp_path, "postgresql://unused").store()
    (tmp_path / "admin_token").touch()
    with pytest.raises(StoreError, match="admin_token is empty"):
        Keyring(tmp_path)
    with pytest.raises(StoreError, match="--data-dir"):
        Keyring(tmp_path / "admin_token")


@pytest.mark.parametrize("key", ["x", "a,b c", "clé🔑", "\udcff", "k" * 5000], ids=len)
def test_any_string_is_a_secret_key(monkeypatch, key):
    monkeypatch.setenv("SIDECAR_SECRET_KEY", key)
    assert Keyring(None).decrypt(Keyring(None).encrypt("text")) == "text"


def test_a_token_ends_with_age_tampering_or_a_new_admin_token(monkeypatch, clock):
    keyring = Keyring(None, clock)
    token = keyring.sign("ann é")
    assert keyring.unsign(token, 60) == "ann é"
    for forged in ["", "é\udc80", token[:-4], token[::-1], keyring.encrypt("ann").decode()]:
        assert keyring.unsign(forged, 60) is None
    monkeypatch.setenv("SIDECAR_ADMIN_TOKEN", "another")
    assert Keyring(None).unsign(token, 60) is None
    clock.advance(62)
    assert keyring.unsign(token, 60) is None


async def test_a_wrong_key_is_refused_and_a_key_can_be_rotated(place, enter, monkeypatch, quick):
    old = await enter(place.store())
    await (await enter(LiveSettings(BRAVE, old))).edit(providers(brave={"key": "edited"}))
    await old.set_user_key("ann", "brave", "ann's")
    stored = await place.sql("SELECT * FROM settings_edits")

    monkeypatch.setenv("SIDECAR_SECRET_KEY", "second key")
    with pytest.raises(StoreError, match="SIDECAR_SECRET_KEY"):
        await enter(place.store())
    assert await place.sql("SELECT * FROM settings_edits") == stored

    monkeypatch.setenv("SIDECAR_OLD_SECRET_KEY", "first key")
    await enter(place.store())
    monkeypatch.delenv("SIDECAR_OLD_SECRET_KEY")
    new = await enter(place.store())
    assert brave((await enter(LiveSettings(BRAVE, new))).current) == ("", "edited")
    assert await new.user_keys("ann") == {"brave": UserKey("ann's")}

    await until(lambda: "SIDECAR_SECRET_KEY" in old.problem)
    with pytest.raises(StoreDown):
        await old.set_user_key("ann", "brave", "under the old key")
