import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.protocols.arguments import MAX_OBJECTS, MAX_QUERY_CHARS, objects_in, read_page_query, read_query
from sidecar.types import LookupFailed, Scope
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
    query = read_query({"query": f"q{text}\ud83d", **others}, Scope())
    assert query.text.isprintable()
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
    assert read_query({"query": "x", "domains": given_as}, Scope()).domains == tuple(domains.split())


def test_options_are_kept_and_a_long_query_is_cut():
    query = read_query({"query": "x" * 5000, "topic": "news", "time_range": "week"}, Scope())
    assert (len(query.text), query.topic, query.time_range) == (MAX_QUERY_CHARS, "news", "week")


@pytest.mark.parametrize("read, key", [(read_query, "query"), (read_page_query, "url")])
@pytest.mark.parametrize("value", [None, " \n", 7, {}])
def test_a_missing_subject_is_named(read, key, value):
    with pytest.raises(LookupFailed, match=f"no {key}"):
        read({key: value}, Scope())
