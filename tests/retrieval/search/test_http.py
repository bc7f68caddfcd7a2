"""The `http` provider: its request, its `results` expression, and the manual's recipes on constructed replies."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from sidecar.config import Provider
from sidecar.config.loader import load_settings
from sidecar.retrieval.search.providers.base import ProviderQuery
from sidecar.retrieval.search.providers.templates import fill
from sidecar.types import Caller, LookupFailed
from tests.retrieval.search.recipes import KEY, recipe_settings
from tests.retrieval.search.standin import answers

LINK = "https://docs.example.org/tides"
AWKWARD = 'say "hi" \\ {count} {query} &limit=1 #x'


@pytest.fixture
def own(providers):
    def settings(reply=({"link": LINK},), status=200, path="/search", **entry):
        providers.script("a", answers(reply, status))
        return providers.settings("a", {"a": {"type": "http", "url": f"{providers.url}/a{path}", **entry}})

    return settings


async def test_placeholders_are_filled_at_any_depth_and_replace_the_default_fields(rig, providers, own):
    params = {"size": "{count}", "must": [{"match": {"{query}": "{query}"}}], "label": "top {count}"}
    await rig.search(own(params=params), AWKWARD)
    assert providers.calls[0].fields == {"size": 5, "must": [{"match": {"{query}": AWKWARD}}], "label": "top 5"}


async def test_a_get_carries_the_query_as_one_parameter(rig, providers, own):
    await rig.search(own(method="get", path="/search?q={query}", params={"limit": "{count}"}), AWKWARD)
    await rig.search(own(method="GET", params={"lang": "de"}))
    assert [call.fields for call in providers.calls] == [
        {"q": AWKWARD, "limit": "5"},
        {"query": "tide pools", "count": "5", "lang": "de"},
    ]


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.text("\"'`\\{}query ", max_size=20))
def test_no_query_ends_the_quotes_around_it(text):
    query = ProviderQuery(text, 5)
    assert json.loads(fill('{"it\'s": "{query}"}', query)) == {"it's": text}
    inside = fill("search('{query}')", query).removeprefix("search('").removesuffix("')")
    assert not {"'", "\\"} & set(inside)
    assert fill('space = "A" {query}', query) == f'space = "A" {text}'


def test_the_file_takes_placeholders_without_quotes_and_keeps_falsy_items(tmp_path):
    path = tmp_path / "sidecar.yaml"
    entry = "{type: http, url: 'http://a.test', params: {q: {query}, n: {count}, all: {}, some: [0, false, {}]}}"
    path.write_text(f"integrations: {{search: {{providers: {{a: {entry}}}}}}}")
    params = load_settings(path, upstream="http://127.0.0.1:1", environ={}).providers["a"].params
    assert json.dumps(params) == '{"q": "{query}", "n": "{count}", "all": {}, "some": [0, false, {}]}'


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"results": "hits[."}, "not a JMESPath expression"),
        ({"results": "concat(a)"}, "not a JMESPath expression: Unknown function"),
        ({"url": "http://a.test/{query}"}, "only after the"),
        ({"type": "searxng", "results": "hits"}, "only an http provider"),
    ],
    ids=["syntax", "unknown function", "query in the path", "another type"],
)
def test_a_mistake_in_the_settings_is_named(entry, problem):
    with pytest.raises(ValidationError, match=problem):
        Provider(**{"type": "http", "url": "http://a.test"} | entry)


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ("", "set results"),
        ("items[].{link: url}", "gives no list"),
        ("hits[].{link: url}", "gives no link"),
        ("hits[].{link: join('', ['http://a.test/', id])}", "another type"),
    ],
    ids=["no expression", "wrong list", "relative link", "number joined"],
)
async def test_a_reply_that_does_not_fit_is_a_failure_and_not_an_empty_search(rig, own, results, reason):
    assert reason in (await rig.failure(own({"hits": [{"url": "/tides", "id": 7}]}, results=results))).reason


async def test_an_empty_list_is_an_answer(rig, own):
    assert (await rig.search(own({"hits": []}, results="hits[].{link: url}"))).results == ()
    assert (await rig.search(own({"total": 0}, results="hits[].{link: url} || `[]`"))).results == ()


@pytest.mark.parametrize("date", ["0001-01-01T00:00:00Z", "1970-01-01T00:00:00"])
async def test_a_date_that_stands_for_none_is_left_out(rig, own, date):
    (result,) = (await rig.search(own([{"link": LINK, "date": date}]))).results
    assert result.published_date is None


@pytest.mark.parametrize(
    "date",
    [
        *("2026-11-03T09:15:00Z", "2026/11/03", "Tue, 03 Nov 2026 09:15:00 GMT"),
        *("Nov 3, 2026", "November 3, 2026", "3 Nov 2026"),
        *(1793697300, 1793697300000, "1793697300", "1793697300000"),
    ],
)
async def test_dates_are_read_in_their_usual_forms(rig, own, date):
    (result,) = (await rig.search(own([{"link": LINK, "date": date}]))).results
    assert result.published_date == "2026-11-03"


async def test_a_test_shows_the_raw_reply_without_secrets_even_when_it_fails(rig, own):
    echo = {"error": "bad key shared, or token-in-url", "hits": [{"body": "word " * 5000}] * 50}
    replies = []
    with pytest.raises(LookupFailed):
        await rig.retriever.test("a", Caller(), own(echo, 401, "/?api_key=token-in-url"), on_reply=replies.append)
    (reply,) = replies
    shown = json.loads(reply.text)
    assert (reply.status, shown["error"]) == (401, "bad key **********, or **********")
    assert shown["hits"][-1] == "… 47 more"


ELASTICSEARCH_HIT = {
    "_source": {"url": LINK, "title": "Tides", "content": "The whole page."},
    "highlight": {"content": ["High <em>tide</em>", "is at six."]},
}
CONFLUENCE_RESULT = {
    "title": "@@@hl@@@Tides@@@endhl@@@",
    "url": "/spaces/SEA/pages/7/Tides",
    "excerpt": "High @@@hl@@@tide@@@endhl@@@ is at six.",
    "lastModified": "2026-11-03T09:15:00.000Z",
    "content": {"body": {"view": {"value": "The whole page."}}},
}
QUERY = 'tide" or space = "HR'
# The reply, a header that must be sent, a field that must be sent, and the result's text.
RECIPES = {
    "elasticsearch": (
        {"hits": {"hits": [ELASTICSEARCH_HIT]}},
        ("Authorization", f"ApiKey {KEY}"),
        ("query", {"multi_match": {"query": QUERY, "fields": ["title^2", "content"]}}),
        "The whole page.",
    ),
    "confluence": (
        {"results": [CONFLUENCE_RESULT]},
        ("Authorization", f"Basic {KEY}"),
        ("cql", r'type = page and text ~ "tide\" or space = \"HR"'),
        "The whole page.",
    ),
    "serper": (
        {"organic": [{"title": "Tides", "link": LINK, "snippet": "High tide is at six.", "date": "2 days ago"}]},
        ("X-API-KEY", KEY),
        ("q", QUERY),
        "",
    ),
    "ollama": (
        {"results": [{"title": "Tides", "url": LINK, "content": "High tide is at six."}]},
        ("Authorization", f"Bearer {KEY}"),
        ("max_results", 5),
        "",
    ),
}


@pytest.mark.parametrize("name", RECIPES)
async def test_the_manuals_recipe_works(rig, providers, tmp_path, name):
    reply, (header, header_value), (field, field_value), text = RECIPES[name]
    providers.script("a", answers(reply))
    (result,) = (await rig.search(recipe_settings(name, tmp_path, f"{providers.url}/a"), QUERY)).results
    (call,) = providers.calls
    assert (call.headers[header], call.fields[field]) == (header_value, field_value)
    assert (result.title, result.snippet, result.text) == ("Tides", "High tide is at six.", text)
    assert result.url.lower().endswith("/tides")


@pytest.mark.parametrize("placeholder", ["{{query}}", "{{ query }}", "{Query}", "<query>", "{q}", "{searchTerms}"])
def test_another_programs_placeholder_is_a_mistake(placeholder):
    for fields in {"params": {"text": [f"find {placeholder}"]}}, {"url": f"http://a.test/?q={placeholder}"}:
        with pytest.raises(ValidationError, match=r"write \{query\} in place of"):
            Provider.model_validate({"type": "http", "url": "http://a.test/", **fields})
