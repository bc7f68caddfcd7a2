import asyncio
import re

from sidecar.admin import throttle
from tests.admin.conftest import hidden_fields, providers
from tests.admin.tab import Tab
from tests.store.conftest import until

OPEN = ("/healthz", "/readyz", "/metrics", "/sign-in", "/static")


async def test_probes_and_metrics_are_open_and_readiness_ends_with_draining(site, engine):
    await site.services.live.edit(providers(added={"type": "searxng", "url": engine.url}))
    assert 'sidecar_provider_up{provider="added"} 1' in await (await site.browser.get("/metrics")).text()
    assert (await site.browser.get("/readyz")).status == 200
    site.services.draining = True
    assert (await site.browser.get("/readyz")).status == 503
    assert (await site.browser.get("/healthz")).status == 200


async def test_every_other_route_needs_the_token(site):
    routes = [route for route in site.admin.app.router.routes() if route.resource.canonical not in OPEN]
    assert len(routes) > 30
    for route in routes:
        path = re.sub(r"{\w+}", "web", route.resource.canonical)
        bare = await site.browser.request(route.method, path, allow_redirects=False)
        assert (bare.status, bare.headers.get("Location", "").partition("?")[0]) in [(401, ""), (303, "/sign-in")], path
        wrong = await site.browser.request(route.method, path, headers={"Authorization": "Bearer wröng"})
        assert wrong.status == 401, path


async def test_signing_in_and_out(site):
    assert (await site.browser.post("/sign-in", data={"token": "wrong"})).status == 401
    elsewhere = {"Sec-Fetch-Site": "cross-site"}
    token = {"token": site.services.store.admin_token}
    assert (await site.browser.post("/sign-in", data=token, headers=elsewhere)).status == 403

    overview = await site.sign_in()
    cookie = overview.history[0].cookies["sidecar_admin"]
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")
    assert (await site.browser.get("/api/v1/status")).status == 200

    await site.browser.post("/sign-out", data=hidden_fields(await overview.text()))
    assert (await site.browser.get("/api/v1/status")).status == 401


async def test_a_change_needs_the_csrf_token_of_its_own_session(site):
    earlier = hidden_fields(await (await site.sign_in()).text())
    own = hidden_fields(await (await site.sign_in()).text())
    edit = {"/web_search/max_results": "9"}

    for token in ({}, {"csrf": "made up ☃"}, earlier):
        assert (await site.browser.post("/web-search", data=edit | token)).status == 403
    assert (await site.browser.post("/api/v1/reload")).status == 403
    assert site.settings.web_search.max_results == 5

    await site.browser.post("/web-search", data=edit | own)
    assert site.settings.web_search.max_results == 9


async def test_a_users_link_is_no_admin_session(open_site):
    site = await open_site(users={"identify_by": "header"})
    link = await (await site.admin.post("/api/v1/users/ann/link")).json()
    cookie = {"Cookie": "sidecar_admin=" + link["path"].partition("=")[2]}
    assert (await site.browser.get("/api/v1/status", headers=cookie)).status == 401


async def test_the_policy_is_on_our_pages_and_not_on_relayed_replies(site):
    for response in (await site.browser.get("/"), await site.proxy.get("/_sidecar/settings")):
        policy = response.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert response.headers["Cache-Control"] == "no-store"
    assert "Content-Security-Policy" not in (await site.proxy.get("/v1/models")).headers


async def test_a_copy_of_the_cookie_ends_with_the_sign_out(site):
    overview = await site.sign_in()
    copied = {"Cookie": f"sidecar_admin={overview.history[0].cookies['sidecar_admin'].value}"}
    await site.browser.post("/sign-out", data=hidden_fields(await overview.text()))
    assert (await site.browser.get("/api/v1/status", headers=copied)).status == 401


async def test_guessing_is_slowed_for_any_token_but_not_for_a_signed_in_browser(site, clock):
    async def status(token):
        return (await site.admin.get("/api/v1/settings", headers={"Authorization": f"Bearer {token}"})).status

    clock.stop()
    await site.sign_in()
    assert [await status(f"guess-{n}") for n in range(6)] == [401] * 6
    waiting = []
    for token in ("guess-6", "guess-7", "guess-8", "guess-9", site.services.store.admin_token):
        waiting.append(asyncio.create_task(status(token)))
        await until(lambda: clock.sleepers == len(waiting))
    assert (await site.browser.get("/api/v1/settings")).status == 200
    for guess in waiting[:3]:  # one gets its turn after each pause, until the others have waited too long
        assert not guess.done()
        clock.advance(throttle.PAUSE_S)
        assert await guess == 401
    assert await asyncio.gather(*waiting[3:]) == [429, 429]


async def test_the_right_token_gets_its_turn_after_guesses(site, clock):
    for n in range(8):
        assert (await site.browser.post("/sign-in", data={"token": f"guess-{n}"})).status == 401
        clock.advance(throttle.PAUSE_S - 0.01)
    assert (await site.sign_in()).url.path == "/"


async def test_signing_in_leads_to_the_page_that_was_wanted_but_never_to_another_site(site):
    tab = await Tab(site.browser).open("/audit?user=J%C3%B6rg+%26+co&status=error")
    tab["token"] = site.services.store.admin_token
    assert (await tab.press("Sign in"))["user"] == "Jörg & co"

    for elsewhere in ("//site.example", "https://site.example", "/\\site.example", "/\t/site.example", "/a\r\nb: c"):
        token = {"token": site.services.store.admin_token}
        response = await site.browser.post("/sign-in", params={"next": elsewhere}, data=token, allow_redirects=False)
        assert response.headers["Location"] == "/"


async def test_the_cookie_that_another_port_sees_changes_nothing_without_the_browsers_key(site):
    key = {"browser_key": "kept in the origin's storage"}
    overview = await site.browser.post("/sign-in", data={"token": site.services.store.admin_token} | key)
    fields = hidden_fields(await overview.text())
    edit = fields | {"/web_search/max_results": "9"}

    for guess in ({}, {"browser_key": "another"}):
        assert (await site.browser.post("/web-search", data=edit | guess)).url.path == "/sign-in"
    patch = {"web_search": {"max_results": 9}}
    refused = await site.browser.patch("/api/v1/settings", json=patch, headers={"X-CSRF-Token": fields["csrf"]})
    assert (refused.status, site.settings.web_search.max_results) == (401, 5)

    await site.browser.post("/web-search", data=edit | key)
    assert site.settings.web_search.max_results == 9
