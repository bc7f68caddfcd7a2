"""Overview tells the truth at once."""

from aiohttp import web

from sidecar.types import Caller, Query
from tests.admin.conftest import providers


async def test_a_model_server_that_stops_or_wants_a_key_is_listed_at_once(site, model):
    async def chat(request):  # as llama.cpp, which lists its models to anyone
        return web.json_response({}, status=400 if request.headers.get("Authorization") == "Bearer good" else 401)

    assert "All is well" in (await site.tab("/")).text
    model.routes["/v1/chat/completions"] = chat
    tab = await site.tab("/")
    assert "wants an API key" in tab.text and 'href="/models#upstream"' in tab.html
    await tab.open("/models")
    tab["/upstream_api_key"] = "good"
    await tab.press("Save")
    assert "All is well" in (await tab.open("/")).text
    await model.server.close()
    assert f"cannot be reached. Check that the model server runs at {model.url}" in (await tab.open("/")).text


async def test_a_provider_with_personal_keys_only_is_no_alarm(open_site, engine):
    users = {"identify_by": "header", "allow_user_keys": True}
    site = await open_site(users=users, **providers(brave={"url": engine.url}))
    assert "All is well" in (await site.tab("/")).text
    assert "no key" not in (await site.tab("/providers")).text.lower()


async def test_pages_that_cannot_be_reached_are_listed(pages, open_site, engine):
    engine.results = [{"title": "T", "url": f"https://host{n}.example/", "content": "Text"} for n in range(5)]
    pages.network.names = {f"host{n}.example": [] for n in range(5)}
    site = await open_site(web_search={"read_pages": True})
    for n in range(5):
        await site.services.retriever.retrieve(Query(f"tides {n}"), Caller(), site.settings, 1000)
    (need,) = (await site.get("/api/v1/status"))["needs_you"]
    assert need.startswith("No result page can be reached") and "read_pages" in need


async def test_edits_set_aside_are_listed_without_secrets_and_can_be_discarded(open_site, settings_for):
    site = await open_site(lambda: settings_for(web_search={"max_results": 7}, **providers()))
    await site.services.live.edit({"web_search": {"max_results": 9}} | providers(web={"key": "s3cret"}))
    await site.admin.post("/api/v1/reload")

    tab = await site.tab("/")
    assert "web_search.max_results : 9" in tab.text and "s3cret" not in tab.html
    assert "Discarded" in (await tab.press("Discard the edit of web_search.max_results")).text
    status = await site.get("/api/v1/status")
    (edit,) = status["set_aside"]
    assert edit["key"] == "integrations.search.providers.web.key" and edit["key"] in " ".join(status["needs_you"])
    assert [(await site.admin.delete(f"/api/v1/set-aside/{edit['id']}")).status for _ in range(2)] == [200, 404]
    assert "set aside" not in (await tab.open("/")).text


async def test_a_failure_keeps_its_cause_through_a_cooldown_and_an_edit_that_cannot_mend_it(site, engine):
    async def forbid(request):
        return web.Response(status=403)

    engine.handler = forbid
    for _ in range(2):  # the second finds it in its cooldown
        refused = await site.admin.post("/api/v1/search", json={"query": "tides"})
        assert "web: its JSON output is off" in (await refused.json())["error"]["message"]
    assert (await site.tab("/audit")).text.count("Its JSON output is off") == 2
    await site.services.live.edit(providers(web={"quota": "9/day"}))
    assert "its JSON output is off" in (await site.tab("/")).text
    await site.services.live.edit(providers(web={"url": f"{engine.url}/other"}))
    assert "All is well" in (await site.tab("/")).text
