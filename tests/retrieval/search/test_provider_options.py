"""What an operator can set for a provider, and what the provider then receives."""

import pytest
from aiohttp import web
from pydantic import ValidationError

from sidecar.config.loader import load_settings
from sidecar.retrieval.search.providers import ADAPTERS
from sidecar.retrieval.search.providers.base import ProviderQuery
from tests.retrieval.search.standin import ANSWER, HANG, after, answers, found, refuse

SEARXNG = {"type": "searxng", "key": ""}


def wiki(*pages):
    async def reply(request):
        return web.json_response([{"link": f"http://wiki.test/{n}", "title": n, "snippet": "Text"} for n in pages])

    return reply


@pytest.fixture
def with_wiki(providers):
    def settings(names="aw", **sections):
        providers.script("w", wiki("one", "two"))
        entry = {"type": "http", "url": f"{providers.url}/w/search", "merge": True}
        return providers.settings(names, {"w": entry}, **sections)

    return settings


def urls(findings):
    return [result.url.rpartition("/")[2] for result in findings.results]


def fields_for(type, **locale):
    request = ADAPTERS[type].request(ProviderQuery("x", 5, **locale), "")
    return request.params or request.body


@pytest.mark.parametrize(
    ("type", "expected"),
    [
        ("searxng", {"language": "ja-NL", "safesearch": "2"}),
        ("brave", {"search_lang": "jp", "country": "NL", "safesearch": "strict"}),
        ("tavily", {"language": "ja", "country": "netherlands", "safe_search": True}),
        ("exa", {"userLocation": "NL", "moderation": True}),
        ("kagi", {"filters": {"region": "NL"}, "safe_search": True}),
        ("you", {"language": "JA", "country": "NL", "safesearch": "strict"}),
    ],
)
def test_each_provider_is_told_in_its_own_terms(type, expected):
    assert fields_for(type, language="ja", country="NL", safe_search="strict") == fields_for(type) | expected


def test_values_are_fitted_to_what_a_provider_knows():
    assert fields_for("parallel", country="NL")["advanced_settings"]["location"] == "NL"
    assert fields_for("kagi", safe_search="off")["safe_search"] is False
    assert fields_for("searxng", country="NL")["language"] == "nl-NL"
    assert fields_for("searxng", language="zh-Hant")["language"] == "zh-TW"
    assert fields_for("you", language="zh-TW")["language"] == "ZH-HANT"
    assert fields_for("brave", language="de-AT")["search_lang"] == "de"
    assert "country" not in fields_for("tavily", country="NL", topic="news")
    for type in ("brave", "you"):
        assert fields_for(type, language="fa", country="IR") == fields_for(type)


@pytest.mark.parametrize(
    ("language", "country", "sent"),
    [
        ("no", "", "nb"),
        ("no", "NO", "nb-NO"),
        ("nn-NO", "", "nb-NO"),
        ("zh-Hant", "US", "zh-TW"),
        ("zh-Hant", "HK", "zh-HK"),
        ("zh-TW", "US", "zh-TW"),
        ("zh-Hans", "TW", "zh-CN"),
        ("zh-Hans-HK", "", "zh-CN"),
        ("zh", "TW", "zh-TW"),
    ],
)
def test_searxng_gets_a_locale_that_its_engines_know_and_that_keeps_the_script(language, country, sent):
    assert fields_for("searxng", language=language, country=country)["language"] == sent


@pytest.mark.parametrize("status", [400, 403])
async def test_a_tavily_plan_without_safe_search_is_named_and_safe_search_is_not_dropped(rig, providers, status):
    settings = providers.settings("a", web_search={"safe_search": "strict", "language": "de"})
    providers.script("a", answers({"detail": {"error": "safe_search is for Enterprise plans"}}, status))
    await rig.failure(settings)
    (state,) = rig.searcher.states(settings)
    assert state.reason.startswith("its plan has no safe search: clear web_search.safe_search")
    assert [call.fields["safe_search"] for call in providers.calls] == [True]

    rig.searcher.clear_cooldown()
    providers.script("a", refuse(status))
    assert "clear web_search.safe_search" in (await rig.failure(settings)).reason


async def test_the_requests_country_beats_the_setting_and_has_its_own_cache_entry(rig, providers):
    settings = providers.settings("a", search={"cache_ttl_s": 60}, web_search={"country": "uk"})
    for country in ("", "nl", "nl", "Atlantis"):
        await rig.search(settings, country=country)
    assert [call.fields["country"] for call in providers.calls] == ["united kingdom", "netherlands", "united kingdom"]


async def test_a_refused_language_does_not_fail_the_search(rig, providers):
    providers.script("a", refuse(400), ANSWER)
    settings = providers.settings("a", web_search={"language": "xx", "safe_search": "strict"})
    assert (await rig.search(settings)).results
    assert [(call.fields.get("language"), call.fields["safe_search"]) for call in providers.calls] == [
        ("xx", True),
        (None, True),
    ]
    assert rig.states(settings) == ["ready"]


def test_language_and_country_are_checked(providers):
    assert providers.settings("a", web_search={"language": "PT_br"}).web_search.language == "pt-BR"
    for wrong in ({"language": "German"}, {"country": "Netherlands"}):
        with pytest.raises(ValidationError, match="such as"):
            providers.settings("a", web_search=wrong)


async def test_a_searxng_gets_its_key_headers_and_parameters(rig, providers):
    entry = {
        "type": "searxng",
        "url": f"{providers.url}/a/search?q=<query>&language=de&engines=x",
        "params": {"pageno": 2, "enabled_plugins": ["one", "two"]},
        "headers": {"X-Team": "plain-looking-words"},
    }
    settings = providers.settings("a", {"a": entry})
    await rig.search(settings, "why is plain-looking-words refused")
    (call,) = providers.calls
    assert call.fields == {
        "q": "why is refused",
        "format": "json",
        "language": "de",
        "engines": "x",
        "pageno": "2",
        "enabled_plugins": "one,two",
    }
    assert (call.headers["Authorization"], call.headers["X-Team"]) == ("Bearer shared", "plain-looking-words")
    assert "plain-looking-words" not in repr(settings) + settings.model_dump_json()


async def test_a_password_in_the_url_still_works_beside_a_key(rig, providers):
    url = providers.url.replace("//", "//ann:word@") + "/a"
    await rig.search(providers.settings("a", {"a": {"type": "searxng", "url": url}}))
    assert providers.calls[0].headers["Authorization"].startswith("Basic ")


async def test_params_from_the_file_keep_their_types_in_a_json_body(rig, providers, tmp_path):
    entry = f"{{url: '{providers.url}/a', key: k, params: {{contents: {{text: true}}, n: 3, id: '7', language: no}}}}"
    path = tmp_path / "sidecar.yaml"
    path.write_text(f"integrations: {{search: {{providers: {{exa: {entry}}}}}}}")
    await rig.search(load_settings(path, upstream="http://127.0.0.1:1", environ={}))
    fields = providers.calls[0].fields
    assert (fields["n"], fields["id"], fields["language"]) == (3, "7", "no")
    assert fields["contents"] == {"highlights": {"maxCharacters": 2000}, "text": True}


async def test_infoboxes_and_answers_are_found(rig, providers):
    box = {
        "infobox": "Tide",
        "id": "https://w.test/Tide",
        "content": "A rise.",
        "attributes": [{"label": "A", "value": 2}],
    }
    answers = ["42", {"answer": "1 EUR = 2 XYZ", "url": "https://rates.test/eur"}]
    providers.script("a", found(infoboxes=[box], answers=answers, unresponsive_engines=[["x", "Suspended"]]))
    findings = await rig.search(providers.settings("a", {"a": SEARXNG}))
    assert [(result.title, result.snippet) for result in findings.results] == [
        ("Tide", "A rise. A: 2."),
        ("rates.test", "1 EUR = 2 XYZ"),
    ]
    assert findings.answer == "42"


async def test_failed_engines_pass_the_search_on_with_no_cooldown(rig, providers):
    providers.script("a", found(unresponsive_engines=[["x", "Suspended"]]))
    providers.script("b", ANSWER, refuse(500))
    settings = providers.settings("ab", {"a": SEARXNG})
    assert (await rig.search(settings)).provider == "b"
    assert "engines failed" in str(await rig.failure(settings))
    assert (providers.called, rig.states(settings)[0]) == ("abab", "ready")
    await rig.failure(settings)
    assert rig.states(settings)[0] == "failing"


async def test_a_searxng_that_names_a_short_wait_is_asked_again(rig, providers):
    providers.script("a", refuse(429, {"Retry-After": "0.05"}), ANSWER)
    assert (await rig.search(providers.settings("a", {"a": SEARXNG}))).results


async def test_a_merged_provider_is_asked_on_every_search(rig, providers, with_wiki):
    providers.script("b", found(*(f"https://example.org/{n}" for n in "xyz"), "http://wiki.test/one"))
    findings = await rig.search(with_wiki("abw", web_search={"tool": "b"}))
    assert (findings.provider, urls(findings)) == ("b", ["x", "one", "y", "two", "z"])
    (call,) = (call for call in providers.calls if call.provider == "w")
    assert (call.fields, call.headers["Authorization"]) == ({"query": "tide pools", "count": 5}, "Bearer shared")


async def test_a_merged_provider_works_alone_or_when_the_web_fails(rig, providers, with_wiki):
    providers.script("a", refuse(500))
    assert urls(await rig.search(with_wiki("w"))) == urls(await rig.search(with_wiki())) == ["one", "two"]
    settings = with_wiki()
    providers.script("w", wiki())
    assert (await rig.failure(settings)).kind == "failed"


async def test_a_merged_providers_failure_costs_only_its_own_results(rig, providers, with_wiki):
    settings = with_wiki(search={"cache_ttl_s": 60})
    providers.script("w", refuse(500), after(0.02, wiki("one")))
    assert urls(await rig.search(settings)) == ["a"]
    assert rig.states(settings) == ["ready", "benched"]
    assert urls(await rig.search(settings)) == ["a", "one"]  # the gap was not cached


async def test_a_merged_provider_that_hangs_is_left_behind(rig, providers, with_wiki):
    settings = with_wiki(search={"hedge_ms": 100})
    providers.script("w", HANG)
    assert urls(await rig.search(settings)) == urls(await rig.search(settings)) == ["a"]
    assert sorted(providers.called) == ["a", "a", "w"]


PAGE = "# Tides\n\n    indented code\n" + "The tide turns. " * 200_000
HIT = {"title": "Tides", "url": "https://example.org/a"}


@pytest.mark.parametrize(
    ("type", "body"),
    [
        ("tavily", {"results": [HIT | {"raw_content": PAGE}]}),
        ("exa", {"results": [HIT | {"text": PAGE}]}),
        ("you", {"results": {"web": [HIT | {"contents": {"markdown": PAGE}}]}}),
    ],
    ids=["tavily", "exa", "you"],
)
async def test_a_whole_page_from_a_provider_is_kept_as_it_came(rig, providers, type, body):
    providers.script("a", answers(body))
    (result,) = (await rig.search(providers.settings("a", {"a": {"type": type, "params": {"whole": True}}}))).results
    assert result.text == PAGE
