import itertools
import json

from hypothesis import given
from hypothesis import strategies as st

from sidecar.protocols.call_reader import CallReader
from tests.protocols.strategies import AWKWARD, CUTS, JSON, cut

NAMES = st.sampled_from(["web_search", "weather"])
MEANT = st.lists(st.tuples(NAMES, AWKWARD, CUTS), min_size=1, max_size=3)
INDEXES = {"counted": lambda n: n, "from one": lambda n: n + 1, "zero": lambda n: 0, "none": lambda n: None}
# From the call's number and the fragment's.
IDS = {
    "first": lambda n, k: "" if k else f"c{n}",
    "repeated": lambda n, k: f"c{n}",
    "none": lambda n, k: "",
    "shared": lambda n, k: "" if k else "0",
}


def read(fragments, out_of_tokens=False):
    reader = CallReader({"weather"})
    for fragment in fragments:
        reader.add(*fragment, {})
    reader.close(out_of_tokens)
    return reader


def fragments_of(meant, index, call_id, repeats_name):
    return [
        [
            (INDEXES[index](n), IDS[call_id](n, k), name if repeats_name or not k else "", piece)
            for k, piece in enumerate(["", *cut(json.dumps({"query": query, "n": n}), cuts)])
        ]
        for n, (name, query, cuts) in enumerate(meant)
    ]


def assert_read_as_meant(reader, meant):
    searches, clients = (
        [{"query": query, "n": n} for n, (name, query, _) in enumerate(meant) if name == wanted]
        for wanted in ("web_search", "weather")
    )
    assert sorted((call.arguments for call in reader.ours), key=lambda arguments: arguments["n"]) == searches
    assert [json.loads(str(draft.arguments)) for draft in reader.clients] == clients
    assert not reader.cut_off


@given(MEANT, st.sampled_from(list(INDEXES)), st.sampled_from(list(IDS)), st.booleans())
def test_calls_are_read_whatever_the_servers_habits(meant, index, call_id, repeats_name):
    assert_read_as_meant(read(itertools.chain(*fragments_of(meant, index, call_id, repeats_name))), meant)


@given(MEANT, st.sampled_from([("counted", "first"), ("counted", "none"), ("none", "repeated"), ("zero", "repeated")]))
def test_interleaved_calls_are_told_apart_by_index_or_id(meant, habits):
    turns = itertools.zip_longest(*fragments_of(meant, *habits, repeats_name=False))
    assert_read_as_meant(read(filter(None, itertools.chain(*turns))), meant)


@given(AWKWARD, st.integers(0, 100))
def test_a_call_that_is_cut_off_never_runs(query, place):
    arguments = json.dumps({"query": query})
    reader = read([(0, "a", "web_search", arguments[: 1 + place % (len(arguments) - 1)])])
    assert (reader.ours, reader.cut_off) == ([], True)


ANY_NAME = st.sampled_from(["", "", "web_", "search", "web_search", "weather", "other"])
ANY_ARGUMENTS = JSON | st.just('{"query":"x"}')


@given(
    st.lists(
        st.tuples(st.sampled_from([None, 0, 1]), st.sampled_from(["", "a", "b"]), ANY_NAME, ANY_ARGUMENTS), max_size=6
    ),
    st.booleans(),
)
def test_no_muddle_gives_the_client_a_call_that_is_not_its_own(fragments, out_of_tokens):
    reader = read(fragments, out_of_tokens)
    assert all(draft.name == "weather" for draft in reader.clients)
    assert len({call.id for call in reader.clients} - {""}) == len(reader.clients)
