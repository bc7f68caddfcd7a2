"""Framing, reasoning, usage and endings of the round that answers."""

import asyncio

import pytest

from tests.completion import QUESTION, complete
from tests.protocols.chat.wire import (
    ANSWER,
    TEXT,
    WITH_USAGE,
    X,
    calls,
    deltas,
    either,
    entry,
    forms,
    streamed_and_not,
    table,
)
from tests.standin import CUT, DONE, Raw, Say, chunk, frame, search, sse

pytestmark = pytest.mark.asyncio(loop_scope="module")

after_a_search_and_not = pytest.mark.parametrize("before", [[], [search("x")]], ids=["direct", "searched"])

WORDS = ["Bl", "å\u2028", "bær ", "😀"]
FRAMES = [*(frame(chunk({"content": word})) for word in WORDS), frame(chunk({}, "stop"))]
STREAM = b"".join([*FRAMES, DONE]).replace(rb"\u00e5\u2028", WORDS[1].encode())
FILTER = {"id": "", "model": "", "object": "", "created": 0}


def each_word(make):
    return sse(*map(make, WORDS), chunk({}, "stop"), DONE)


REPLIES = {
    "an empty list of calls on each chunk": each_word(lambda word: chunk({"content": word, "tool_calls": []})),
    "nulls for the unused fields": each_word(
        lambda word: chunk({"role": None, "content": word, "tool_calls": None, "reasoning": None})
    ),
    "comment lines": Raw([b": OPENROUTER PROCESSING\n\n" + STREAM.replace(b"\n\n", b"\n\n: ping\n\n")]),
    "no space after the colon": Raw([STREAM.replace(b"data: ", b"data:")]),
    "empty data lines": Raw([STREAM.replace(b"\n\n", b"\n\ndata:\n\n")]),
    "CRLF line ends": Raw([STREAM.replace(b"\n", b"\r\n")]),
    "CR line ends": Raw([STREAM.replace(b"\n", b"\r")]),
    "blanks after the end": Raw([STREAM.replace(b"[DONE]", b"[DONE]  ")]),
    "data on several lines": Raw([STREAM.replace(b',"choices"', b',\ndata: "choices"')]),
    "characters split between reads": Raw(
        [part for half in STREAM.partition(b"\xa5") for part in half.partition(b"\x80")]
    ),
    "no end mark": Raw(FRAMES),
    "an unterminated last frame": Raw([b"".join(FRAMES).rstrip()]),
    "a cut after the finish": Raw([*FRAMES, CUT]),
    "Azure's filter chunks": sse(
        {**FILTER, "choices": [], "prompt_filter_results": [{"prompt_index": 0}]},
        *FRAMES,
        {**FILTER, "choices": [{"index": 0, "finish_reason": None, "content_filter_results": {}}]},
        DONE,
    ),
    "empty finish reasons": each_word(lambda word: chunk({"content": word}, "")),
    "a byte order mark": Raw([b"\xef\xbb\xbf" + STREAM]),
    "other SSE fields": Raw([STREAM.replace(b"data: {", b"id: 1\nevent: message\nretry: 9\ndata: {")]),
    "pings with data": Raw([STREAM.replace(b"\n\n", b'\n\nevent: ping\ndata: {"type":"ping"}\n\n')]),
    "extra blank lines": Raw([STREAM.replace(b"\n\n", b"\n\n\n")]),
    "a wrong content type": Raw([STREAM], headers={"Content-Type": "application/json"}),
    "a role in each delta": each_word(lambda word: chunk({"role": "assistant", "content": word})),
    "an id for each chunk": each_word(lambda word: chunk({"content": word}, id=f"c{WORDS.index(word)}")),
    "no envelope": each_word(lambda word: {"choices": [{"delta": {"content": word}}]}),
    "a null error": each_word(lambda word: chunk({"content": word}, error=None)),
    "a finish reason on each chunk": each_word(lambda word: chunk({"content": word}, "stop")),
    "two finish chunks": Raw([*FRAMES, FRAMES[-1], DONE]),
    "no finish reason": Raw([*FRAMES[:-1], DONE]),
    "chunks after the end": Raw([STREAM + FRAMES[0] + DONE]),
    "the whole message again": sse(
        *FRAMES[:-1],
        chunk({}, choices=[{"index": 0, "delta": {}, "message": {"content": "".join(WORDS)}, "finish_reason": "stop"}]),
        DONE,
    ),
    "a connection left open": Raw([STREAM, 60]),
}


@after_a_search_and_not
@table("reply", REPLIES)
async def test_an_oddly_framed_answer_arrives_well_formed(sidecar, model, before, reply):
    model.will(*before, reply)
    completion = await asyncio.wait_for(complete(sidecar), 5)
    assert (completion.text, completion.finish) == ("".join(WORDS), "stop")
    assert len(model.requests) == len(before) + 1
    assert completion.headers["x-sidecar-boons"] == "web_search"


@after_a_search_and_not
@table(
    "ending",
    {
        "the body ends": [],
        "the connection breaks": [CUT],
        "the body ends in mid-frame": [FRAMES[2][:40]],
        "the body ends before a frame's blank line": [FRAMES[2].rstrip()],
        "an error as data": [{"error": {"message": "Out of memory"}}, DONE],
        "an SSE field named error": [b'error: {"code":500,"message":"Out of memory"}\n\n', DONE],
        "an error inside a chunk": [chunk({"content": ""}, "error", error={"message": "Out of memory"}), DONE],
        "broken JSON": [b'data: {"id":\n\n', *FRAMES[2:], DONE],
    },
)
async def test_a_failure_after_text_is_an_error_event_and_no_retry(sidecar, model, before, ending):
    model.will(*before, sse(*FRAMES[:2], *ending))
    completion = await complete(sidecar)
    assert completion.text.startswith("".join(WORDS[:2]))
    assert (completion.finish, completion.error["code"]) == (None, "upstream_error")
    assert "Out of memory" in completion.error["message"] or "Out of memory" not in str(ending)
    assert len(model.requests) == len(before) + 1


@streamed_and_not
@pytest.mark.parametrize("reason", ["stop_sequence", "abort", "length", "content_filter"])
async def test_the_last_rounds_finish_reason_is_relayed(sidecar, model, reason, stream):
    model.will(search("x"), either({"content": TEXT}, reason))
    assert (await complete(sidecar, stream)).finish == reason


@streamed_and_not
@table(
    "reply, finish",
    {
        "a refusal": (either({"refusal": "No."}), "stop"),
        "a filter": (either({}, "content_filter"), "content_filter"),
        "thought until the limit": (Say(reasoning="Hm, hm.", cut_short=True), "length"),
    },
)
async def test_an_answer_that_is_empty_on_purpose_is_not_asked_again(sidecar, model, reply, finish, stream):
    model.will(search("x"), reply)
    assert (await complete(sidecar, stream)).finish == finish
    assert forms(model) == ["tool", "results"]


@pytest.mark.parametrize(
    "names", [["reasoning"], ["reasoning_content"], ["reasoning", "reasoning_content"]], ids="+".join
)
async def test_reasoning_keeps_its_name_and_shows_once(sidecar, model, names):
    model.will(deltas(*(dict.fromkeys(names, word) for word in "abc"), {**dict.fromkeys(names, "d"), "content": TEXT}))
    completion = await complete(sidecar)
    assert (completion.reasoning, completion.text) == ("abcd", TEXT)
    assert {name for sent in completion.chunks for name in sent["choices"][0]["delta"]} <= {"role", "content", *names}


@streamed_and_not
async def test_content_may_be_a_list(sidecar, model, stream):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    first = either(calls(entry(0, "a", "web_search", X), content=[thinking]))
    model.will(first, either({"content": [thinking, {"type": "text", "text": TEXT}]}))
    completion = await complete(sidecar, stream)
    assert completion.text == TEXT
    assert b'"thinking"' in completion.raw


def counted(n):
    return {"prompt_tokens": 100, "completion_tokens": n, "total_tokens": 100 + n}


USAGES = {
    "in a chunk after the finish": sse(*FRAMES, chunk({}, choices=[], usage=counted(4)), DONE),
    "running totals": each_word(lambda word: chunk({"content": word}, usage=counted(WORDS.index(word) + 1))),
    "on the finish chunk": sse(*FRAMES[:-1], chunk({}, "stop", usage=counted(4)), DONE),
    "with an empty choice": sse(*FRAMES, chunk({"content": ""}, usage=counted(4)), DONE),
    "without choices": sse(*FRAMES, {"usage": counted(4)}, DONE),
    "null until the end": sse(
        *(chunk({"content": word}, usage=None) for word in WORDS), chunk({}, "stop", usage=counted(4)), DONE
    ),
}


@table("reply", USAGES)
async def test_usage_is_summed_and_sent_only_when_asked_for(sidecar, model, reply):
    model.will(search("x"), reply, search("x"), reply)
    completion = await complete(sidecar, **WITH_USAGE)
    assert completion.usage == {"prompt_tokens": 110, "completion_tokens": 9, "total_tokens": 119}
    assert (await complete(sidecar)).usage is None
    assert not any("stream_options" in seen.json for seen in model.requests[2:])


@streamed_and_not
async def test_no_usage_is_invented(sidecar, model, stream):
    model.will(either(calls(entry(0, "a", "web_search", X))), either({"content": TEXT}))
    assert (await complete(sidecar, stream, **WITH_USAGE)).usage is None


@streamed_and_not
async def test_spans_count_code_points_over_the_text_that_the_client_has(sidecar, model, stream):
    model.will(search("x", text="😀 Wait. "), Say("Sé [it](https://example.org/z), not https://example.net/made-up."))
    completion = await complete(sidecar, stream)
    (cited,) = completion.annotations
    assert completion.text[cited["start_index"] : cited["end_index"]] == "[it](https://example.org/z)"
    assert completion.text.startswith("😀 Wait. Sé" if stream else "Sé")


async def test_tokens_pass_as_they_arrive(sidecar, model):
    heard = asyncio.Event()
    model.will(search("x"), sse(FRAMES[0], heard, *FRAMES[1:], DONE))
    response = await sidecar.post("/v1/chat/completions", json={"model": "m", "messages": QUESTION, "stream": True})
    await asyncio.wait_for(response.content.readuntil(b'"Bl"'), 5)
    heard.set()
    assert (await response.read()).endswith(DONE)


@table(
    "replayed, kept",
    {
        "in the reasoning field": ({"reasoning_content": "Hm.\n🔎 web_search: x\n"}, {"reasoning_content": "Hm.\n"}),
        "reasoning that holds nothing else": ({"reasoning": "🔎 web_search: x"}, {}),
        "between think tags": ({"content": f"<think>\n🔎 web_search: x\n</think>\n\n{TEXT}"}, {}),
    },
)
async def test_replayed_markers_never_reach_the_model(sidecar, model, replayed, kept):
    model.will(ANSWER)
    turn = {"role": "assistant", "content": TEXT}
    await complete(sidecar, messages=[*QUESTION, {**turn, **replayed}, *QUESTION])
    assert model.requests[0].json["messages"][-2] == {**turn, **kept}
