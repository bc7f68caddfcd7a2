"""Each adapter against the shapes that its vendor documents. None of these bodies is a capture."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from functools import partial
from typing import get_args
from unittest.mock import Mock

import aiohttp
import aioresponses.core
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from sidecar import jsonio
from sidecar.config import Provider, ProviderType
from sidecar.domains import DomainFilter
from sidecar.retrieval.search.client import ProviderClient
from sidecar.retrieval.search.providers import ADAPTERS
from sidecar.retrieval.search.providers.base import ErrorKind, ErrorReply, ProviderError, ProviderQuery
from sidecar.retrieval.search.results import normalize_results
from sidecar.types import Result

TYPES = [type for type in get_args(ProviderType) if type not in ("http", "duckduckgo")]
QUERY = ProviderQuery("tide pools", 5)
NARROW = ProviderQuery("tide pools", 3, "news", "week", include=("a.org", "b.org"))
PAGE = {"title": "Tide pools", "url": "https://www.example.org/pools"}
TEXT = "Limpets & crabs. Go early."


@pytest.fixture
async def exchange(monkeypatch):
    """Gives an adapter one reply. `.sent` is what it asked."""
    # aioresponses has not caught up with aiohttp's constructors.
    response = partial(aiohttp.ClientResponse, stream_writer=Mock(output_size=0))
    monkeypatch.setattr(aioresponses.core, "ClientResponse", response)
    client = ProviderClient()

    async def run(type, body, query=QUERY, key="KEY", **reply):
        provider = Provider(type=type, key=key, url="http://searx.test" if type == "searxng" else "")
        with aioresponses.aioresponses() as mocked:
            for method in ("GET", "POST"):
                mocked.add(re.compile(".*"), method, body=jsonio.dumps(body), **reply)
            findings = normalize_results(await client.fetch(provider, query), DomainFilter(), query.count)
        (((method, url), (call,)),) = mocked.requests.items()
        fields = call.kwargs["params"] or jsonio.loads(call.kwargs["data"].decode())
        run.sent = (f"{method} {url.with_query(None)}", call.kwargs["headers"], fields)
        return findings

    yield run
    await client.close()


REQUESTS = {
    "searxng": (
        "GET http://searx.test/search",
        {},
        {"q": "tide pools site:a.org OR site:b.org", "format": "json", "categories": "news", "time_range": "week"},
    ),
    "brave": (
        "GET https://api.search.brave.com/res/v1/news/search",
        {"X-Subscription-Token": "KEY"},
        {"q": "tide pools site:a.org OR site:b.org", "count": "3", "freshness": "pw", "extra_snippets": "true"},
    ),
    "tavily": (
        "POST https://api.tavily.com/search",
        {"Authorization": "Bearer KEY"},
        {
            "query": "tide pools", "max_results": 3, "topic": "news", "time_range": "week",
            "include_domains": ["a.org", "b.org"], "search_depth": "basic", "include_answer": True,
            "include_published_date": True,
        },
    ),
    "exa": (
        "POST https://api.exa.ai/search",
        {"x-api-key": "KEY"},
        {
            "query": "tide pools", "numResults": 3, "category": "news", "startPublishedDate": "SINCET00:00:00.000Z",
            "includeDomains": ["a.org", "b.org"], "contents": {"highlights": {"maxCharacters": 2000}},
        },
    ),
    "kagi": (
        "POST https://kagi.com/api/v1/search",
        {"Authorization": "Bearer KEY"},
        {
            "query": "tide pools", "limit": 3, "workflow": "news", "lens": {"sites_included": ["a.org", "b.org"]},
            "filters": {"after": "SINCE"},
        },
    ),
    "parallel": (
        "POST https://api.parallel.ai/v1/search",
        {"x-api-key": "KEY"},
        {
            "search_queries": ["tide pools"], "objective": "Recent news about: tide pools", "mode": "fast",
            "advanced_settings": {
                "max_results": 3,
                "source_policy": {"include_domains": ["a.org", "b.org"], "after_date": "SINCE"},
                "excerpt_settings": {"max_chars_per_result": 2000},
            },
        },
    ),
    "you": (
        "POST https://ydc-index.io/v1/search",
        {"X-API-Key": "KEY"},
        {"query": "tide pools", "count": 3, "freshness": "week", "include_domains": ["a.org", "b.org"],
         "extraction": {"extraction_mode": "highlights"}},
    ),
}  # fmt: skip
HITS = {
    "searxng": {"content": TEXT, "publishedDate": "2026-11-03T09:15:00+01:00", "score": 4},
    "brave": {
        "description": "<strong>Limpets</strong> &amp; crabs.",
        "extra_snippets": ["Go early."],
        "page_age": "2026-11-03T09:15:00",
    },
    "tavily": {"content": TEXT, "published_date": "Tue, 03 Nov 2026 09:15:00 GMT", "score": 0.9},
    "exa": {"highlights": ["Limpets & crabs.", "Go early."], "publishedDate": "2026-11-03T09:15:00.000Z"},
    "kagi": {"snippet": "Limpets &amp; <strong>crabs</strong>. Go early.", "time": "2026-11-03T09:15:00Z"},
    "parallel": {"excerpts": ["## Limpets & [crabs](https://a.org/c).", "Go **early**."], "publish_date": "2026-11-03"},
    "you": {
        "contents": {"highlights": ["Limpets & crabs."]},
        "description": "Go early.",
        "page_age": "2026-11-03T09:15:00",
    },
}


def body_of(type, hits, news=False):
    return {
        "brave": {"type": "news", "results": hits} if news else {"type": "search", "web": {"results": hits}},
        "kagi": {"data": {"news" if news else "search": hits}},
        "you": {"results": {"news" if news else "web": hits}},
    }.get(type, {"results": hits})


@pytest.mark.parametrize("type", TYPES)
async def test_request(exchange, type):
    await exchange(type, body_of(type, []), NARROW)
    line, headers, fields = REQUESTS[type]
    since = (datetime.now(UTC) - timedelta(days=7)).strftime("%Y-%m-%d")
    assert exchange.sent[0] == line
    assert headers.items() <= exchange.sent[1].items()
    assert exchange.sent[2] == jsonio.loads(jsonio.dumps(fields).decode().replace("SINCE", since))


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("query", [QUERY, NARROW], ids=["general", "news"])
async def test_reply(exchange, type, query):
    bare = {"url": "https://example.com/", "title": None, **dict.fromkeys(HITS[type])}
    results, _ = await exchange(type, body_of(type, [PAGE | HITS[type], bare], query.news), query)
    assert results == (
        Result(PAGE["title"], PAGE["url"], TEXT, HITS[type].get("score"), "2026-11-03", "example.org"),
        Result("example.com", "https://example.com/", "", None, None, "example.com"),
    )


@pytest.mark.parametrize(
    ("type", "body"),
    [
        *((type, body_of(type, [])) for type in TYPES),
        ("brave", {"type": "search", "query": {}}),
        ("kagi", {"meta": {}, "data": None}),
        ("kagi", {"meta": {}, "data": {}}),
        ("you", {"results": {}}),
    ],
)
async def test_nothing_found_is_an_answer(exchange, type, body):
    assert await exchange(type, body) == ((), None)


@pytest.mark.parametrize("type", TYPES)
async def test_odd_json_is_a_failure(exchange, type):
    for body in (None, [], {}, {"error": "down"}, body_of(type, "many"), body_of(type, [1, {"url": 2}])):
        with pytest.raises(ProviderError, match="not a list of search results"):
            await exchange(type, body)


def brave_error(code):
    return {"type": "ErrorResponse", "error": {"code": code}}


KEYLESS_CAP = {"error": {"code": "hourly_cap_reached", "message": "PAY US", "retry_after_seconds": 1800}}
HOSTED = TYPES[1:]
USUAL = {
    400: ErrorKind.QUERY,
    401: ErrorKind.SETUP,
    402: ErrorKind.SETUP,
    403: ErrorKind.SETUP,
    422: ErrorKind.QUERY,
    429: ErrorKind.RATE,
}


@pytest.mark.parametrize("type", HOSTED)
async def test_usual_errors(exchange, type):
    for status, fault in (USUAL | dict.fromkeys((404, 500, 503), ErrorKind.TEMPORARY)).items():
        with pytest.raises(ProviderError) as caught:
            await exchange(type, {"error": "PAY US"}, status=status)
        assert (caught.value.kind, caught.value.wait_s) == (fault, None), status
        assert "PAY US" not in caught.value.reason


@pytest.mark.parametrize(
    ("type", "status", "body", "headers", "fault", "expected"),
    [
        (
            "searxng",
            200,
            {"results": [], "unresponsive_engines": [["a", "CAPTCHA"]]},
            {},
            ErrorKind.ENGINES,
            "engines",
        ),
        ("searxng", 302, "", {"Location": "/"}, ErrorKind.SETUP, "limiter"),
        ("searxng", 400, {"error": "No query"}, {}, ErrorKind.QUERY, "query"),
        ("searxng", 401, "", {}, ErrorKind.SETUP, "sign-in"),
        ("searxng", 403, "<h1>Forbidden</h1>", {}, ErrorKind.SETUP, "search.formats"),
        ("searxng", 429, "Too Many Requests", {}, ErrorKind.RATE, "limiter"),
        ("searxng", 500, {"error": "search error"}, {}, ErrorKind.TEMPORARY, "500"),
        ("brave", 422, brave_error("SUBSCRIPTION_TOKEN_INVALID"), {}, ErrorKind.SETUP, "key"),
        ("brave", 400, brave_error("OPTION_NOT_IN_PLAN"), {}, ErrorKind.QUERY, "plan"),
        ("brave", 429, brave_error("QUOTA_LIMITED"), {"X-RateLimit-Reset": "1, 9999"}, ErrorKind.SETUP, "credit"),
        ("brave", 429, brave_error("RATE_LIMITED"), {"X-RateLimit-Reset": "1, 9999"}, ErrorKind.RATE, 1),
        ("tavily", 432, {"detail": {}}, {}, ErrorKind.SETUP, "credit"),
        ("tavily", 433, {"detail": {}}, {}, ErrorKind.SETUP, "credit"),
        ("tavily", 429, KEYLESS_CAP, {}, ErrorKind.RATE, 1800),
        ("tavily", 429, {"detail": {}}, {"Retry-After": "30"}, ErrorKind.RATE, 30),
        ("exa", 403, {"tag": "PROHIBITED_CONTENT"}, {}, ErrorKind.QUERY, "content policy"),
        ("exa", 429, {}, {"Retry-After": "soon"}, ErrorKind.RATE, None),
        ("kagi", 400, {"errors": [{"code": "general.invalid_token"}]}, {}, ErrorKind.SETUP, "key"),
        ("kagi", 400, {"error": [{"message": "Insufficient credit"}]}, {}, ErrorKind.SETUP, "credit"),
    ],
)
async def test_particular_errors(exchange, type, status, body, headers, fault, expected):
    with pytest.raises(ProviderError) as caught:
        await exchange(type, body, status=status, headers=headers)
    assert caught.value.kind is fault
    assert expected in caught.value.reason if isinstance(expected, str) else caught.value.wait_s == expected


def test_a_wait_may_be_given_as_a_moment():
    for headers in (
        {"X-RateLimit-Reset": str(time.time() + 600)},
        {"Retry-After": format_datetime(datetime.now(UTC) + timedelta(seconds=600), usegmt=True)},
    ):
        assert ADAPTERS["you"].classify(ErrorReply(429, headers, {})).wait_s == pytest.approx(600, abs=30)


async def test_tavily_keyless_and_its_short_answer(exchange):
    _, answer = await exchange("tavily", {"results": [PAGE], "answer": "At **low** tide."}, key="")
    assert answer == "At low tide."
    assert exchange.sent[1]["X-Tavily-Access-Mode"] == "keyless"
    assert "Authorization" not in exchange.sent[1]


def test_searxng_commands_are_disarmed():
    call = ADAPTERS["searxng"].request(ProviderQuery("!!g css :has <3 a!b !", 5), "")
    assert call.params["q"] == '"!!g" css ":has" "<3" a!b "!"'


@pytest.mark.parametrize("text", ["a " * 900, "abcdefghijklmno " * 100, "語" * 1500])
def test_a_long_query_is_cut_to_fit(text):
    query = replace(NARROW, text=text.strip())
    brave = ADAPTERS["brave"].request(query, "KEY").params["q"]
    assert len(brave) <= 400 and len(brave.split()) <= 50 and brave.endswith("site:b.org")
    assert 300 < len(ADAPTERS["tavily"].request(query, "KEY").body["query"]) <= 400
    assert 100 < len(ADAPTERS["parallel"].request(query, "KEY").body["search_queries"][0]) <= 200


def test_a_long_allow_list_is_never_sent_in_part():
    query = replace(QUERY, include=tuple(f"site{n}.org" for n in range(11)))
    assert ADAPTERS["searxng"].request(query, "").params["q"] == "tide pools"
    goggle = ADAPTERS["brave"].request(query, "KEY").params["goggles"]
    assert goggle.splitlines() == ["$discard", *(f"$site={host}" for host in query.include)]


NAMES = sorted(
    {name for hit in HITS.values() for name in hit} | {"title", "snippets", "error", "errors", "code", "tag"}
)
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.just(10**400) | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=50, deadline=None, database=None)
@given(JUNK)
def test_any_value_in_any_field_is_survived(junk):
    fields = dict.fromkeys(NAMES, junk)
    for type in TYPES:
        adapter = ADAPTERS[type]
        (result,), _ = normalize_results(
            adapter.read(body_of(type, [fields | {"url": PAGE["url"]}]), QUERY), DomainFilter(), 5
        )
        assert result.title and isinstance(result.snippet, str)
        with suppress(ProviderError):
            assert not normalize_results(adapter.read(body_of(type, junk), QUERY), DomainFilter(), 5)[0]
        assert adapter.classify(ErrorReply(429, {}, fields)).kind in (ErrorKind.RATE, ErrorKind.SETUP)
