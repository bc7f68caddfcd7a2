"""What a page says after a button is what happened, in the page's own words."""

import asyncio
import re

import pytest
from aiohttp import web

from sidecar.admin.words import in_page_words
from sidecar.diagnostics import sentence
from sidecar.store import AuditEvent
from tests.admin.conftest import providers


async def fail(request):
    return web.Response(status=500)


async def test_a_test_that_passed_hides_no_later_failure(site, engine):
    tab = await site.tab("/providers")
    assert "Not tried yet" in tab.text and "Ready" not in tab.text
    await tab.press("Test web")
    assert "It works" in tab.text and "Ready" in tab.text
    engine.handler = fail
    await site.admin.post("/api/v1/search", json={"query": "tides"})
    await tab.open(tab.address)
    assert "It works" not in tab.text and "HTTP 500" in tab.text


async def test_test_says_that_a_merged_provider_is_too_slow_and_shows_its_reply(open_site, engine, model):
    async def slow_wiki(request):
        await asyncio.sleep(0.05)
        return web.json_response([{"link": "https://wiki.example/a", "title": "<b>A</b>", "snippet": "About A."}])

    model.routes["/wiki"] = slow_wiki
    wiki = {"type": "http", "url": f"{model.url}/wiki", "merge": True}
    search = {"hedge_ms": 10, "providers": {"web": {"type": "searxng", "url": engine.url}, "wiki": wiki}}
    site = await open_site(integrations={"search": search})
    tab = await (await site.tab("/providers")).press("Test wiki")
    assert re.search("searches will leave it out.* Raise “Race after”", tab.text) and "It works" not in tab.text
    assert '"title": "<b>A</b>"' in tab.text and "<b>A" not in tab.html
    await site.services.live.edit({"integrations": {"search": {"hedge_ms": 60_000}}})
    assert "It works" in (await tab.press("Test wiki")).text


async def test_a_rule_for_all_models_that_turns_search_off_is_named_and_can_be_removed(open_site):
    site = await open_site(models={"qwen*": {"web_search": False}})
    await site.admin.post("/models/add", data={"name": "*", "web_search": "false"})
    assert "The rule * turns web search off for every model" in (await site.tab("/")).text
    await (await site.tab("/models")).press("Remove the rule for *")
    assert list(site.settings.models) == ["qwen*"]


async def test_a_rule_that_differs_only_in_case_is_refused(open_site):
    site = await open_site(models={"qwen*": {}})
    refused = await site.admin.post("/models/add", data={"name": "QWEN*", "web_search": "false"})
    assert refused.status == 400 and "“qwen*” already, and letter case does not count" in await refused.text()


@pytest.mark.parametrize(
    ("path", "fields", "other"),
    [
        ("/providers/add", {"type": "brave", "key": "k"}, {"key": "other"}),
        ("/models/add", {"name": "qwen*", "web_search": "always"}, {"web_search": "false"}),
        ("/users/limit", {"limited": "ann", "rate": "5/hour"}, {"rate": "6/hour"}),
    ],
)
async def test_adding_the_same_twice_is_no_failure(site, path, fields, other):
    await site.admin.post(path, data=fields)
    again = await site.admin.post(path, data=fields)
    assert again.status == 200 and "Nothing was" not in await again.text()
    assert (await site.admin.post(path, data=fields | other)).status == 400


async def test_a_mistyped_name_gets_a_warning_with_the_likely_one(open_site, clock):
    site = await open_site(users={"identify_by": "header"})
    site.services.store.record(AuditEvent(clock.time(), "tides", "success", user="ann@corp.example"))
    hint = "Did you mean “ann@corp.example”?"
    for path, fields in [
        ("/users/end-links", {"user": "anne@corp.example"}),
        ("/users/limit", {"limited": "Ann", "rate": "0/hour"}),
    ]:
        assert hint in await (await site.admin.post(path, data=fields)).text()
    assert hint in (await (await site.admin.delete("/api/v1/users/ann/link")).json())["warning"]
    assert await (await site.admin.delete("/api/v1/users/ann@corp.example/link")).json() == {"ended": True}


async def test_the_pages_name_settings_by_their_labels(open_site, engine):
    entry = {"type": "searxng", "url": engine.url}
    site = await open_site(web_search={"tool": "a"}, **providers(a=entry | {"enabled": False}, b=entry))
    assert "All searches go to the provider a (“Search tool”), which is switched off" in (await site.tab("/")).text
    assert "adding :online to the model’s name" in (await site.tab("/models")).text  # noqa: RUF001

    pages = "".join([(await site.tab(path)).text for path in ("/web-search", "/providers", "/models")])
    advice = in_page_words("raise timeout_ms and hedge_ms, set upstream_api_key, or add it to web_search.private_hosts")
    assert "_" not in advice and all(label in pages for label in re.findall("“(.*?)”", advice))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"models": {"qwen*": {}, "M*": {"web_search": False}}}, "No model that the server lists may search"),
        ({"users": {"identify_by": "header", "rate_limit": "0/hour"}}, "so nobody can search. Raise it."),
    ],
)
async def test_settings_under_which_nothing_is_ever_searched_are_named(open_site, settings, words):
    text = (await (await open_site(**settings)).tab("/")).text
    assert words in text and "All is well" not in text


async def test_a_provider_that_was_never_called_is_named_until_it_is(site):
    assert "No search has gone to web since the start. To check, press Test" in (await site.tab("/")).text
    await site.admin.post("/api/v1/providers/web/test")
    assert "No search has gone" not in (await site.tab("/")).text


async def test_a_rule_that_decides_no_model_gets_a_warning(site):
    for name, warned in {"qwne*": True, "M": False, "m*": True}.items():
        response = await site.admin.post("/models/add", data={"name": name, "web_search": "false"})
        assert ("It applies to none" in await response.text()) == warned, name


def test_a_sentence_keeps_the_spelling_of_a_name_that_opens_it():
    texts = ("web_search.tool pins it", "wiki.example is down", "it is down.")
    assert [sentence(text) for text in texts] == ["web_search.tool pins it.", "wiki.example is down.", "It is down."]
