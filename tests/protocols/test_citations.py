"""Citations on each API, from the model's tokens to the client's library."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.citations.links import short_citations
from tests.citations.test_attribution import PARTS, SOURCES, run
from tests.completion import complete
from tests.protocols.clients import ALL, user
from tests.protocols.common import frames, streamed
from tests.protocols.rounds import parse, transcode
from tests.server.support import metric
from tests.standin import DONE, Say, chunk, search, sse

WRITTEN = "According to [1], high tide is at six. Zorblax 7.3 is out.\nAsk me more [1]."
LINKED = "According to [2], high tide is at six. Zorblax 7.3 is out. [1]\nAsk me more [1]."
QUOTES = ["High tide is at six.", "Zorblax 7.3 is out."]


async def test_links_are_corrected_added_and_counted(client, model):
    model.will(search("q"), Say(WRITTEN))
    answer = await client.ask()
    assert short_citations(answer.text) == LINKED
    counts = [metric(client.sidecar, "citation_links_total", action=kind) for kind in ("kept", "corrected", "added")]
    assert counts == [1, 1, 1]
    if client.name == "messages":
        assert [cited["cited_text"] for cited in answer.whole["content"][-1]["citations"]][:2] == QUOTES


async def test_chat_annotations_carry_the_matching_sentence(sidecar, model, stream):
    model.will(search("q"), Say(WRITTEN))
    completion = await complete(sidecar, stream)
    assert [cited.get("content") for cited in completion.annotations] == [*QUOTES, None]
    spans = [completion.text[cited["start_index"] : cited["end_index"]] for cited in completion.annotations]
    assert list(map(short_citations, spans)) == ["[2]", "[1]", "[1]"]


@streamed
async def test_a_url_that_the_model_wrote_carries_it_too_where_front_ends_look(sidecar, model, stream):
    model.will(search("q"), Say("Hello. The tide is high at six: https://example.com/tides"))
    *_, quote, last = (await complete(sidecar, stream)).chunks
    assert last["choices"][0]["finish_reason"] == "stop"
    assert last["choices"][0]["delta"]["annotations"][0]["url_citation"]["content"] == QUOTES[0]
    assert QUOTES[0] in quote["event"]["data"]["document"][0]


@streamed
async def test_a_line_end_in_a_token_of_its_own_ends_a_list_item(sidecar, model, stream):
    tokens = ["-", " High", " tide", " is", " at", " six", "\n", "-", " More"]
    model.will(search("q"), sse(*(chunk({"content": token}) for token in tokens), chunk({}, "stop"), DONE))
    assert short_citations((await complete(sidecar, stream)).text) == "- High tide is at six [2]\n- More"


@streamed
async def test_none_asks_for_no_marks_and_removes_any(connect, model):
    client = await connect(models={"m": {"citations": "none"}})
    model.will(search("q"), Say("High tide is at six [2]. Zorblax 7.3 is out."))
    answer = await client.ask()
    assert (answer.text, answer.cited) == ("High tide is at six. Zorblax 7.3 is out.", [])
    assert not any(words in model.requests[1].raw.lower() for words in (b"cite", b"citation"))


@pytest.mark.parametrize("citations", ["links", "none"])
async def test_a_constrained_answer_is_never_changed(start, model, citations):
    written = json.dumps("High tide is at six. Zorblax 7.3 is out [2].")
    model.will(search("q"), Say(f"[{written}]"))
    sidecar = await start(web_search={"citations": citations})
    completion = await complete(sidecar, False, response_format={"type": "json_object"}, web_search_options={})
    assert completion.text == f"[{written}]"


@pytest.mark.parametrize(
    "written",
    [
        "<write_to_file>\n<content>\nport = int(parts[1])\nHigh tide is at six.\n</content>\n</write_to_file>",
        'So:\n{"ids": [1, 2], "note": "High tide is at six."}\n$$\nv [2]\n$$\nreplicas: [1, 2]\n[1] Install\n^v[1-3]$',
    ],
)
async def test_code_outside_a_fence_arrives_unchanged(client, model, written):
    model.will(search("q"), Say(f"{written}\n\nIt runs JavaScript[1]."))
    text = (await client.ask()).text
    assert text.startswith(f"{written}\n\nIt runs JavaScript([1: ")


@pytest.mark.parametrize("api", ALL, ids=lambda api: api.name)
@settings(max_examples=10)
@given(st.lists(st.sampled_from(PARTS), max_size=8).map("".join))
def test_a_stream_that_is_split_at_every_byte_gets_the_same_links(api, text):
    written = f"{PARTS[0]} {text}"
    request = parse(api.path, {"model": "m", "stream": True, api.history_key: [user("?")]})
    stream = b"".join(frames(Say(written), api))
    _, _, encoder = transcode(api.path, request, (bytes([byte]) for byte in stream), SOURCES, searched=True)
    encoder.finish("stop", {})
    expected, citations = run([written])
    assert json.dumps(expected) in json.dumps(encoder.answer())
    assert encoder.cited == citations
