from sidecar.store import StoreDown
from tests.admin.conftest import hidden_fields, providers
from tests.standin import Say, search

PAGES = ("/", "/web-search", "/providers", "/models", "/users", "/try", "/audit")


async def test_a_form_saves_only_what_was_changed_and_an_edit_can_be_reset(site):
    opened = hidden_fields(await site.get("/web-search"))
    await site.services.live.edit({"web_search": {"max_results": 9}})  # someone else, meanwhile
    typed = {"/web_search/max_results": "5", "/web_search/blocked_domains": "a.example\r\n\r\nb.example"}

    page = await (await site.admin.post("/web-search", data=opened | typed)).text()
    assert site.settings.web_search.max_results == 9
    assert site.settings.web_search.blocked_domains == ("a.example", "b.example")
    assert page.count(">edited<") == 2

    await site.admin.post("/web-search", data={"reset/web_search/max_results": ""})
    assert site.settings.web_search.max_results == 5


async def test_a_refused_form_keeps_what_was_typed_but_for_keys(open_site, engine):
    site = await open_site(**providers(brave={"key": "old", "url": engine.url}))
    at = "/integrations/search/providers/brave"
    opened = hidden_fields(await site.get("/providers"))

    refused = await site.admin.post("/providers", data=opened | {f"{at}/quota": "plenty", f"{at}/key": "s3cret"})
    page = await refused.text()
    assert refused.status == 400
    assert 'value="plenty"' in page and "aria-invalid" in page and "s3cret" not in page
    assert (await site.admin.post("/providers", data=opened | {f"{at}/key": "**********x"})).status == 400
    assert site.settings.providers["brave"].key.get_secret_value() == "old"

    await site.admin.post("/providers", data=opened | {f"{at}/key": ""})
    assert not site.settings.providers["brave"].key


async def test_adding_never_overwrites_and_removing_unpins(open_site, model):
    site = await open_site(web_search={"tool": "web"})
    for entry in ({"name": "web", "url": model.url}, {"name": "no-address"}, {"name": "a/b", "url": model.url}):
        assert (await site.admin.post("/providers/add", data={"type": "searxng", **entry})).status == 400
    await site.admin.post("/providers/web/remove")
    assert (site.settings.providers, site.settings.web_search.tool) == ({}, "")


async def test_a_models_rule_starts_from_its_pattern_and_search_needs_function_calling(open_site):
    site = await open_site(models={"*": {"web_search": "on_request"}})
    name, at = "org/q.5:7b", "/models/org%2Fq.5%3A7b"
    await site.admin.post("/models/add", data={"name": name})
    assert site.settings.models[name].web_search == "on_request"

    both = {f"{at}/function_calling": "false", f"{at}/web_search": "true"}
    assert (await site.admin.post("/models", data=both)).status == 400
    await site.admin.post("/models", data={f"{at}/function_calling": "false"})
    assert site.settings.models[name].web_search is False

    await site.admin.post("/models/remove", data={"name": name})
    assert list(site.settings.models) == ["*"]


async def test_try_lists_sources_flags_invented_urls_and_shows_outside_text_as_text(site, model, engine):
    markup = "<img src=x>"
    engine.results[0]["title"] = "Zorblax &lt;img src=x&gt;"
    model.will(search(markup), Say(f"See https://example.org/z and https://made-up.example/a. {markup}"))

    page = await (await site.admin.post("/try", data={"model": "m", "question": markup})).text()
    assert "web_search: &lt;img src=x&gt;" in page
    assert '<a href="https://example.org/z"' in page
    assert "<mark>https://made-up.example/a</mark>" in page and 'href="https://made-up' not in page
    assert "High tide is at six." in page  # given to the model, though not cited
    for html in (page, await site.get("/"), await site.get("/audit")):
        assert markup not in html and "&lt;img src=x&gt;" in html


async def test_pages_open_and_say_so_while_the_upstream_and_the_store_are_down(site, model, monkeypatch):
    async def down(*args, **kwargs):
        raise StoreDown("it is down")

    await model.server.close()
    for method in ("audit", "searches_by_hour", "edits"):
        monkeypatch.setattr(site.services.store, method, down)

    assert [(await site.admin.get(path)).status for path in PAGES] == [200] * 6 + [503]
    assert "cannot be reached" in await site.get("/")
    refused = await site.admin.post("/users", data={"/users/rate_limit": "7/day"})
    assert refused.status == 503
    assert 'value="7/day"' in await refused.text()
