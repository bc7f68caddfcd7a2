import json
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.toolcalls.arguments import (
    MAX_OBJECTS,
    MAX_QUERY_CHARS,
    named_domains,
    objects_in,
    read_page_query,
    read_queries,
)
from sidecar.toolcalls.definitions import search_tool
from sidecar.types import LookupFailed, PageQuery, Scope
from tests.protocols.strategies import AWKWARD, JSON

OBJECTS = st.lists(st.dictionaries(AWKWARD, JSON, max_size=2), max_size=3)


@given(OBJECTS, st.sampled_from(["", "\n", ",", "</a><a>"]), st.booleans(), st.booleans())
def test_successive_objects_are_found(objects, between, encoded_twice, skip_broken):
    text = between.join(map(json.dumps, objects))
    assert objects_in(json.dumps(text) if encoded_twice else text, skip_broken) == objects


@given(AWKWARD, st.booleans())
def test_any_text_gives_only_objects(text, skip_broken):
    assert all(isinstance(found, dict) for found in objects_in(text, skip_broken))


@pytest.mark.parametrize(
    "text, count", [("{}" * 5000, MAX_OBJECTS), ("{" * 5000 + "}", 0), ('{"a":' * 5000, 0)], ids=range(3)
)
def test_the_work_is_bounded(text, count):
    assert len(objects_in(text, skip_broken=True)) == count


@given(AWKWARD, st.fixed_dictionaries({}, optional=dict.fromkeys(["domains", "topic", "time_range"], JSON)))
def test_a_query_is_one_printable_line_whatever_stands_beside_it(text, others):
    [query] = read_queries({"query": f"q{text}\ud83d", **others}, Scope())
    assert query.text.replace("\u200c", "").replace("\u200d", "").isprintable()
    assert query.text == " ".join(query.text.split())
    assert (query.topic, query.time_range) == ("general", None)


@pytest.mark.parametrize(
    "given_as, domains",
    [
        (
            ["Example.org", "https://example.com/a", "*.example.net", "example.org"],
            "example.org example.com example.net",
        ),
        ("site:example.org, example.com", "example.org example.com"),
        ('["example.org"]', "example.org"),
        ([".gov", "", "news", None, 7], "gov"),
        ([f"d{n}.org" for n in range(20)], " ".join(f"d{n}.org" for n in range(10))),
    ],
)
def test_domains_are_read_generously(given_as, domains):
    assert read_queries({"query": "x", "domains": given_as}, Scope())[0].domains == tuple(domains.split())


def test_options_are_kept_and_a_long_query_is_cut():
    [query] = read_queries({"query": "x" * 5000, "topic": "news", "time_range": "week"}, Scope())
    assert (len(query.text), query.topic, query.time_range) == (MAX_QUERY_CHARS, "news", "week")


@pytest.mark.parametrize("read, key", [(read_queries, "query"), (read_page_query, "url")])
@pytest.mark.parametrize("value", [None, " \n", 7, {}])
def test_a_missing_subject_is_named(read, key, value):
    with pytest.raises(LookupFailed, match=f"no {key}.* again"):
        read({key: value}, Scope())


@pytest.mark.parametrize(
    "arguments",
    [
        *({key: "tides"} for key in ["q", "Query ", "searchQuery", "input", "text", "question", "name"]),
        {"query": "", "search_query": "tides", "reason": "to know"},
        {"query": ["tides", "tides"]},
        {"terms": "tides", "topic": "general", "count": 3},
        {"name": "web_search", "arguments": {"query": "tides"}},
        {"parameters": '{"q": "tides"}'},
        {"web_search": {"query": "tides"}},
        {"query": {"type": "string", "value": "tides", "description": "A query"}},
        {"type": "object", "properties": {"query": {"type": "string", "description": "tides"}}, "required": ["query"]},
    ],
    ids=str,
)
def test_a_near_miss_is_read(arguments):
    assert [query.text for query in read_queries(arguments, Scope())] == ["tides"]


def test_several_queries_share_the_options_above_them():
    queries = read_queries({"queries": ["a", {"q": "b", "time_range": "day"}], "topic": "news"}, Scope())
    assert [(q.text, q.topic, q.time_range) for q in queries] == [("a", "news", None), ("b", "news", "day")]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        search_tool("", date.today(), with_filters=True).parameters,
        {"topic": "news"},
        {"domains": ["a.org"]},
        {"a": "b", "c": "d"},
    ],
)
def test_nothing_is_guessed(arguments):
    with pytest.raises(LookupFailed, match="again"):
        read_queries(arguments, Scope())


@given(st.dictionaries(st.sampled_from(["query", "url", "arguments", "domains", "time_range", "x"]), JSON))
def test_any_arguments_are_read_or_refused(arguments):
    with suppress(LookupFailed):
        assert all(query.text for query in read_queries(arguments, Scope()))
    with suppress(LookupFailed):
        assert read_page_query(arguments, Scope()).url


def test_joiners_stay_in_a_query():
    text = "\u0645\u06cc\u200c\u0631\u0648\u0645 \U0001f469\u200d\U0001f680"
    assert read_queries({"query": text}, Scope())[0].text == text


@pytest.mark.parametrize(
    "arguments",
    [
        {"link": "<http://a.example>", "query": "when"},
        {"arguments": {"urls": ["http://a.example"], "question": "when"}},
        {"page": "http://a.example", "question": "when"},
        {"url": "[the guide](http://a.example)", "question": "when"},
        {"url": '"http://a.example"', "question": "when"},
        {"url": "http://a.example", "question": "when", "part": "null"},
        {"url": "http://a.example", "question": "None", "query": "when"},
    ],
)
def test_a_near_miss_for_a_page_is_read(arguments):
    assert read_page_query(arguments, Scope()) == PageQuery("http://a.example", "when", Scope())


@pytest.mark.parametrize(
    "domain, text, named",
    [
        ("en.wikipedia.org", "What has Wikipedia on tides?", True),
        ("en.wikipedia.org", "what does wikipedia say", True),
        ("en.wikipedia.org", "请查wikipedia.org吧", True),
        ("www.bbc.co.uk", "BBC news today", True),
        ("reddit.com", "look on reddit", True),
        ("stackoverflow.com", "Is it on Stack Overflow?", True),
        ("ferry-times.example", "See https://www.ferry-times.example/a", True),
        ("gov", "only .gov sites", True),
        ("ferry-times.example", "Ferry times to Oban? Check ferry times.", False),
        ("weather.com", "Weather in Oslo? How is the weather?", False),
        ("bbc.co.uk", "See example.co.uk", False),
        ("times.example", "See ferry-times.example", False),
        ("tides.example", "See tides.org", False),
    ],
)
def test_a_domain_counts_only_if_the_conversation_names_it(domain, text, named):
    assert named_domains([domain], ["Hello", text]) == ((domain,) if named else ())


def test_an_invisible_character_does_not_split_a_word():
    (query,) = read_queries({"query": "the old\u200b\u200best tide\xadmill\x00in Kent"}, Scope())
    assert query.text == "the oldest tidemill in Kent"
