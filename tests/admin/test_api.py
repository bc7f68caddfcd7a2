import io

import pytest
from aiohttp import web

from sidecar.config.loader import ConfigError
from sidecar.store import quota_counter
from tests.admin.conftest import providers
from tests.standin import Say, error

SETTINGS = "/api/v1/settings"


async def test_the_flat_view_keeps_what_is_zero_or_missing_but_takes_false(site):
    await site.admin.put(f"{SETTINGS}/boons", json={"web_search_max_results": 7, "web_search_tool": "web"})
    await site.admin.put(f"{SETTINGS}/boons", json={"web_search_max_results": 0, "web_search_enabled": False})
    assert await site.get(f"{SETTINGS}/boons") == {
        "web_search_enabled": False,
        "web_search_tool": "web",
        "web_search_max_results": 7,
        "web_search_max_searches_per_request": 3,
        "web_search_timeout_ms": 15000,
    }


async def test_an_invalid_edit_names_its_field_and_changes_nothing(site):
    before = await site.get(SETTINGS)
    flat, whole = ("PUT", f"{SETTINGS}/boons"), ("PATCH", SETTINGS)
    for route, body, field in [
        (flat, {"web_search_max_results": 21, "web_search_timeout_ms": 9}, "web_search_max_results"),
        (flat, {"web_search_tool": "nobody"}, "web_search_tool"),
        (flat, {"colour": 1}, "colour"),
        (whole, {"users": {"rate_limit": "lots", "allow_user_keys": True}}, "users.rate_limit"),
        (whole, {"upstream": "http://127.0.0.1:1"}, "upstream"),
        (whole, {"models": {"m": {"web_search": True, "function_calling": False}}}, "models.m"),
    ]:
        response = await site.admin.request(*route, json=body)
        assert (response.status, list((await response.json())["error"]["fields"])) == (400, [field])
    for body, status in [(b"{", 400), (b"[]", 400), (b"\xff", 400), (b" " * (2**20 + 1), 413)]:
        assert (await site.admin.patch(SETTINGS, data=io.BytesIO(body))).status == status
    assert await site.get(SETTINGS) == before


async def test_secrets_are_never_shown_and_survive_being_sent_back(open_site, engine, model):
    site = await open_site(
        upstream_api_key="s3cret-1",
        **providers(web={"type": "searxng", "url": engine.url.replace("//", "//me:s3cret-2@")}),
    )
    await site.admin.patch(SETTINGS, json=providers(brave={"key": "s3cret-3", "url": engine.url}))
    before = site.settings

    for path in (SETTINGS, "/api/v1/status", "/", "/providers"):
        assert "s3cret" not in str(await site.get(path)), path
    assert (await site.admin.patch(SETTINGS, json=await site.get(SETTINGS))).status == 200
    assert site.settings == before
    assert site.settings.providers["brave"].key.get_secret_value() == "s3cret-3"

    moved = await site.admin.patch(SETTINGS, json=providers(brave={"url": model.url, "key": "**********"}))
    assert "integrations.search.providers.brave.key" in (await moved.json())["error"]["fields"]


async def test_search_gives_the_result_structure(site):
    found = await (await site.admin.post("/api/v1/search", json={"query": "zorblax", "topic": None})).json()
    assert list(found) == ["provider", "query", "answer", "results", "response_time"]
    assert list(found["results"][0]) == ["title", "url", "snippet", "score", "published_date", "source"]
    assert (found["provider"], found["results"][0]["url"]) == ("web", "https://example.org/z")

    refused = await site.admin.post("/api/v1/search", json={"query": " ", "time_range": "eon"})
    assert (refused.status, list((await refused.json())["error"]["fields"])) == (400, ["query", "time_range"])


async def test_a_test_is_audited_pass_or_fail_and_a_reload_clears_the_bench(site, engine):
    async def forbid(request):
        return web.Response(status=403)

    assert (await site.admin.post("/api/v1/providers/nobody/test")).status == 404
    assert (await site.admin.post("/api/v1/providers/web/test")).status == 200
    assert (await site.get("/api/v1/status"))["needs_you"] == []
    engine.handler = forbid
    assert (await site.admin.post("/api/v1/providers/web/test")).status == 502

    events = (await site.get("/api/v1/audit"))["events"]
    assert [(event["query"], event["status"]) for event in events] == [
        ("latest AI research", "error"),
        ("latest AI research", "success"),
    ]
    status = await site.get("/api/v1/status")
    assert status["providers"][0]["state"] == "benched"
    assert "web is out of rotation" in status["needs_you"][0]

    await site.admin.post("/api/v1/reload")
    assert (await site.get("/api/v1/status"))["needs_you"] == []


async def test_the_quota_left_is_the_stores_count_before_any_call_of_this_process(open_site, engine):
    site = await open_site(**providers(web={"type": "searxng", "url": engine.url, "quota": "3/hour"}))
    assert 'sidecar_provider_quota_remaining{provider="web"} 3.0' in await site.get("/metrics")
    provider = site.settings.providers["web"]
    await site.services.store.spend(quota_counter("web", provider), provider.rate)  # as another replica would
    assert (await site.get("/api/v1/status"))["providers"][0]["quota_remaining"] == 2


async def test_a_bad_file_is_not_reloaded(open_site):
    def reread():
        raise ConfigError(["users.rate_limit: write a rate"])

    site = await open_site(reread)
    response = await site.admin.post("/api/v1/reload")
    assert response.status == 400
    assert "users.rate_limit" in (await response.json())["error"]["message"]


@pytest.mark.parametrize(
    ("key", "moved"),
    [("upstream", {"upstream": "http://127.0.0.1:1"}), ("store.url", {"store": {"url": "postgresql:///other"}})],
)
async def test_a_reload_that_needs_a_restart_is_refused_whole(open_site, settings_for, key, moved):
    site = await open_site(lambda: settings_for(upstream_api_key="for the new one", **moved))
    before = site.settings
    response = await site.admin.post("/api/v1/reload")
    assert (response.status, site.settings) == (400, before)
    assert f"{key}: a change needs a restart" in (await response.json())["error"]["message"]


async def test_needs_you_names_each_fault(open_site, model, engine):
    site = await open_site(**providers())

    async def needs():
        return " ".join((await site.get("/api/v1/status"))["needs_you"])

    assert "No search provider is picked" in await needs()
    await site.services.live.edit(providers(brave={"url": engine.url}, web={"type": "searxng", "url": engine.url}))
    assert await needs() == "The provider brave has no key. Set one, or switch it off."
    await site.services.live.edit({"users": {"identify_by": "api_key"}})
    assert "accepts any API key" in await needs()

    model.will(error(400, {"error": {"message": "m does not support tools"}}), Say("Hello."))
    await site.proxy.post("/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": "hi"}]})
    assert "The model m" not in await needs()  # it is prompted, which is no fault
