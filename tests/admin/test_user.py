import time

import pytest

from sidecar.server.identity import user_for_key
from sidecar.store import AuditEvent
from tests.admin.conftest import hidden_fields, providers

PAGE = "/_sidecar/settings"
GOOD, BAD = {"Authorization": "Bearer good-1"}, {"Authorization": "Bearer bad"}
ANN = {"x-sidecar-user": "ann"}


@pytest.fixture
def open_for(open_site, engine):
    entries = providers(brave={"url": engine.url}, web={"type": "searxng", "url": engine.url})
    return lambda identify_by: open_site(users={"identify_by": identify_by, "allow_user_keys": True}, **entries)


async def put(site, headers, key="mine", provider="brave"):
    return (await site.proxy.put(f"/_sidecar/keys/{provider}", json={"key": key}, headers=headers)).status


async def stored(site, user):
    return {name: entry.key for name, entry in (await site.services.store.user_keys(user)).items()}


async def test_only_an_accepted_api_key_can_store_a_key(open_for, model_with_keys):
    site = await open_for("api_key")
    assert [await put(site, headers) for headers in ({}, BAD, GOOD)] == [401, 401, 200]
    assert await stored(site, user_for_key("bad")) == {}
    assert await stored(site, user_for_key("good-1")) == {"brave": "mine"}

    assert [await put(site, GOOD, provider=name) for name in ("web", "nobody")] == [404, 404]
    assert [await put(site, GOOD, key) for key in ("a\nb", "x" * 513, None, "**********x")] == [400] * 4

    await site.services.live.edit({"users": {"allow_user_keys": False}})
    assert [await put(site, GOOD, key) for key in ("another", "")] == [403, 200]
    assert await stored(site, user_for_key("good-1")) == {}


@pytest.mark.parametrize("identify_by", ["none", "api_key", "header"])
async def test_a_caller_who_is_nobody_stores_nothing(open_for, identify_by):
    assert await put(await open_for(identify_by), GOOD) == 403  # this upstream accepts any key


async def test_a_header_is_not_enough_where_the_upstream_checks_keys(open_for, model_with_keys):
    site = await open_for("header")
    assert [await put(site, ANN | key) for key in ({}, BAD, GOOD)] == [401, 401, 200]
    assert await stored(site, "ann") == {"brave": "mine"}


async def test_nothing_is_stored_while_the_upstream_cannot_vouch(open_for, model):
    site = await open_for("header")
    await model.server.close()
    assert await put(site, ANN) == 502


async def test_the_page_saves_keeps_and_removes_a_key_and_shows_its_failure(open_for, model_with_keys):
    site, user = await open_for("api_key"), user_for_key("good-1")
    assert (await site.proxy.get(PAGE)).status == 401
    assert (await site.proxy.post("/_sidecar/sign-in", data={"token": "bad"})).status == 401
    form = hidden_fields(await (await site.proxy.post("/_sidecar/sign-in", data={"token": "good-1"})).text())

    await site.proxy.post(PAGE, data=form | {"key": "s3cret"})
    await site.services.store.note_key_failure(user, "brave", "it was refused")
    page = await (await site.proxy.post(PAGE, data=form | {"key": "**********"})).text()
    assert "it was refused" in page and "s3cret" not in page and "good-1" not in page
    assert await stored(site, user) == {"brave": "s3cret"}

    await site.proxy.post(PAGE, data=form | {"key": ""})
    assert await stored(site, user) == {}


async def test_behind_a_front_end_a_form_needs_that_users_csrf_token(open_for):
    site = await open_for("header")
    form = hidden_fields(await (await site.proxy.get(PAGE, headers=ANN)).text()) | {"key": "mine"}
    assert (await site.proxy.post(PAGE, data=form | {"csrf": ""}, headers=ANN)).status == 403
    assert (await site.proxy.post(PAGE, data=form, headers={"x-sidecar-user": "bob"})).status == 403
    assert (await site.proxy.post(PAGE, data=form, headers=ANN)).status == 200


async def test_a_link_is_for_an_accepted_user_and_expires(open_for, model_with_keys, clock):
    site = await open_for("header")
    assert (await site.admin.post("/api/v1/users/ann/link")).status == 404
    site.services.store.record(AuditEvent(time.time(), "tides", "success", user="ann"))
    link = await (await site.admin.post("/api/v1/users/ann/link")).json()

    assert (await site.proxy.get(link["path"][:-4])).status == 403
    assert (await site.proxy.get(link["path"])).url.path_qs == PAGE
    assert await put(site, {}) == 200
    assert await stored(site, "ann") == {"brave": "mine"}
    assert await put(site, {"x-sidecar-user": "bob"}) == 401  # Ann's cookie proves nothing about Bob

    clock.advance(link["expires_in"] + 5)
    assert (await site.proxy.get(link["path"])).status == 403


async def test_a_key_can_be_removed_while_its_provider_is_gone(open_for, engine):
    site = await open_for("header")
    assert await put(site, ANN) == 200
    await site.services.live.edit(providers(brave=None))
    assert await put(site, ANN, "") == 200
    await site.services.live.edit(providers(brave={"url": engine.url}))
    assert await stored(site, "ann") == {}
