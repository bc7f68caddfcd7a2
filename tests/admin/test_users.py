"""The Users page, and what it changes for a user."""

import pytest

from sidecar.types import Caller, LookupFailed, Query
from tests.admin.conftest import providers
from tests.admin.tab import Tab

PAGE = "/_sidecar/settings"


@pytest.fixture
async def site(open_site, engine):
    entries = providers(
        web={"type": "searxng", "url": engine.url}, **{name: {"url": engine.url} for name in ("brave", "exa", "you")}
    )
    return await open_site(users={"identify_by": "header", "allow_user_keys": True}, **entries)


async def search(site, user):
    await site.services.retriever.retrieve(Query("tides"), Caller(user), site.settings, 0)


async def users_page(site, user):
    return await Tab(site.proxy, {"x-sidecar-user": user}).open(PAGE)


@pytest.mark.parametrize("user", ["Jörg", "王小明", "a.b/key"])
async def test_a_user_is_listed_with_what_they_have_used_and_gets_a_limit(site, user):
    await search(site, user)
    tab = await site.tab("/users")
    assert user in tab.text and "1 of 20 each hour resets at" in tab.text
    (field,) = [name for name in tab.names if name.startswith("/users/limits/")]
    tab[field] = "1/day"
    await tab.press("Save")
    with pytest.raises(LookupFailed, match="rate limit"):
        await search(site, user)
    assert "Searches used 1 of 1 each day resets at" in (await users_page(site, user)).text
    (listed,) = (await site.get("/api/v1/users"))["users"]
    assert (listed["user"], listed["served"], listed["limits"]["searches"]["limit"]) == (user, 1, "1/day")

    tab[field] = ""
    await tab.press("Save")
    assert site.settings.users.limits == {}


async def test_a_limit_of_nothing_promises_no_reset(site):
    tab = await site.tab("/users")
    tab["limited"], tab["rate"] = "Zoë", "lots"
    assert "Their rate : write a rate" in (await tab.press("Set limit")).text
    tab["rate"] = "0/hour"
    assert "Zoë Requests · Searches Never 0 none allowed" in (await tab.press("Set limit")).text
    assert "resets" not in (await users_page(site, "Zoë")).text


async def test_a_link_works_from_the_printed_address_warns_of_a_typo_and_can_be_ended(site, model):
    await search(site, "Jörg")
    tab, proxy = await site.tab("/users"), str(site.proxy.make_url(""))
    tab["user"], tab["address"] = "Jörg", f"{model.url}/v1"
    assert "that is the address of the model server" in (await tab.press("Make link")).text
    tab["user"], tab["address"] = "Jorg", f"{proxy}/v1/"
    assert "no search by “Jorg”" in (await tab.press("Make link")).text
    tab["user"] = "Jörg"
    assert "no search by" not in (await tab.press("Make link")).text
    link = tab.html.partition(f'readonly value="{proxy}')[2].partition('"')[0]

    own = await Tab(site.proxy).open(link)
    assert "You are Jörg" in own.text
    await tab.press("End their links")
    own["key"] = "mine"
    assert "Your sign-in has ended, so nothing was saved" in (await own.press("Save the key")).text
    assert (await own.open(link)).status == 403


async def test_signing_out_says_goodbye_and_ends_the_cookie(site):
    link = await (await site.admin.post("/api/v1/users/ann/link")).json()
    assert "no search by “ann”" in link["warning"]
    tab = await Tab(site.proxy).open(link["path"])
    cookie = next(iter(site.proxy.session.cookie_jar))
    copied = {"Cookie": f"{cookie.key}={cookie.value}"}
    assert (await tab.press("Sign out")).status == 200 and "You are signed out" in tab.text
    assert (await site.proxy.get(PAGE, headers=copied)).status == 403


async def test_each_save_of_a_personal_key_says_what_it_did(site):
    tab = await users_page(site, "ann")
    for typed, told, stored in [
        ("mine", "Saved your key for brave", "mine"),
        ("**********", "Nothing was changed", "mine"),
        ("*********", "was not saved: the stars", "mine"),
        ("my key", "it has a space or a line break at character 3", "mine"),
        ("", "Removed your key for brave", None),
    ]:
        tab["key"] = typed
        assert told in (await tab.press("Save the key for brave")).text
        key = (await site.services.store.user_keys("ann")).get("brave")
        assert (key and key.key) == stored


async def test_a_key_that_is_not_in_use_says_why_and_can_be_removed(site, model):
    for name in ("brave", "exa", "you"):
        await site.services.store.set_user_key("ann", name, "mine")
    await site.services.live.edit(providers(brave=None, exa={"url": model.url}) | {"web_search": {"tool": "web"}})
    tab = await users_page(site, "ann")
    for name, why in {
        "brave": "has been removed",
        "exa": "address has changed",
        "you": "all searches go to web",
    }.items():
        assert why in tab.text
        assert why not in (await tab.press(f"Remove the key for {name}")).text
    assert await site.services.store.all_user_keys("ann") == {}
