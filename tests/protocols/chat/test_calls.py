"""The many ways in which a call arrives."""

import asyncio
import gzip
import json

import pytest

from tests.completion import complete
from tests.protocols.chat.wire import (
    ANSWER,
    CLIENT_TOOLS,
    FOUND,
    TEXT,
    X,
    Y,
    assert_acceptable,
    calls,
    deltas,
    either,
    entry,
    forms,
    of_role,
    streamed_and_not,
    table,
    whole,
)
from tests.standin import DONE, Raw, Say, chunk, pieces, search, sse

pytestmark = pytest.mark.asyncio(loop_scope="module")

S = "web_search"
HEAD, TAIL = X[:5], X[5:]

# Each is sent a fragment to a chunk. The letters are the queries that must run.
FRAGMENTS = {
    "no index": ("xy", [entry(None, "a", S, X), entry(None, "b", S, Y)]),
    "later fragments with arguments alone": (
        "xy",
        [entry(None, "a", S, HEAD), entry(arguments=TAIL), entry(None, "b", S, Y)],
    ),
    "interleaved with ids but no index": (
        "xy",
        [entry(None, "a", S, HEAD), entry(None, "b", S, Y), entry(None, "a", None, TAIL)],
    ),
    "neither index nor id": ("xy", [entry(None, None, S, X), entry(None, None, S, Y)]),
    "all at index 0": ("xy", [entry(0, "a", S, X), entry(0, "b", S, Y)]),
    "all at index 0, in fragments": (
        "xy",
        [entry(0, "a", S, ""), entry(0, arguments=X), entry(0, "b", S, ""), entry(0, arguments=Y)],
    ),
    "an empty id and name on later fragments": ("x", [entry(0, "a", S, HEAD), entry(0, "", "", TAIL)]),
    "a null id and name on later fragments": (
        "x",
        [entry(0, "a", S, HEAD), {"index": 0, "id": None, "function": {"name": None, "arguments": TAIL}}],
    ),
    "a fresh id on each fragment": ("x", [entry(0, "a", S, ""), entry(0, "b", None, HEAD), entry(0, "c", None, TAIL)]),
    "the id on each fragment": ("x", [entry(0, "a", S, HEAD), entry(0, "a", None, TAIL)]),
    "the name on each fragment": ("x", [entry(0, "a", S, ""), entry(0, None, S, HEAD), entry(0, None, S, TAIL)]),
    "a name in two pieces": ("x", [entry(0, "a", "web_"), entry(0, None, "search"), entry(0, arguments=X)]),
    "growing name": ("x", [entry(0, "a", "web"), entry(0, None, S), entry(0, arguments=X)]),
    "name last": ("x", [entry(0, "a", None, X), entry(0, None, S)]),
    "id first": ("x", [{"index": 0, "id": "a"}, entry(0, None, S), entry(0, arguments=X)]),
    "interleaved": (
        "xy",
        [entry(0, "a", S, HEAD), entry(1, "b", S, HEAD), entry(0, arguments=TAIL), entry(1, arguments=Y[5:])],
    ),
    "indexes from 1, with a gap": ("xy", [entry(1, "a", S, X), entry(7, "b", S, Y)]),
    "index as text": ("x", [entry("0", "a", S, HEAD), entry("0", arguments=TAIL)]),
    "index -1": ("x", [entry(-1, "a", S, HEAD), entry(-1, arguments=TAIL)]),
    "index counts fragments": ("x", [entry(0, "a", S, ""), entry(1, arguments=HEAD), entry(2, arguments=TAIL)]),
    "growing arguments": ("x", [entry(0, "a", S, HEAD), entry(0, arguments=X[:10]), entry(0, arguments=X)]),
    "whole again at the end": ("x", [entry(0, "a", S, HEAD), entry(0, arguments=TAIL), entry(0, "a", S, X)]),
    "head again at the end": ("x", [entry(0, "a", S, X), entry(0, "a", S, "")]),
    "an empty entry at the end": ("x", [entry(0, "a", S, X), entry(1, "", "", "")]),
    "a brace in the query": (["a}b"], [entry(0, "a", S, '{"query":"a}'), entry(0, arguments='b"}')]),
    "half a surrogate pair": (["😀"], [entry(0, "a", S, '{"query":"\ud83d'), entry(0, arguments='\ude00"}')]),
}


def leaked(text):
    return {"content": text}


CALL = '{"name": "web_search", "arguments": {"query": "x"}}'
# Each is sent as one delta, and as a body.
MESSAGES = {
    "two in one chunk": ("xy", calls(entry(None, "a", S, X), entry(None, "b", S, Y))),
    "empty ids": ("xy", calls(entry(0, "", S, X), entry(1, "", S, Y))),
    "one id for both calls": ("xy", calls(entry(0, "0", S, X), entry(1, "0", S, Y))),
    "numbers for ids": ("xy", calls(entry(0, 0, S, X), entry(1, 1, S, Y))),
    "arguments as an object": ("x", calls(entry(0, "a", S, {"query": "x"}))),
    "arguments encoded twice": ("x", calls(entry(0, "a", S, json.dumps(X)))),
    "empty braces before the arguments": ("x", calls(entry(0, "a", S, "{}" + X))),
    "quotes after the arguments": ("x", calls(entry(0, "a", S, X + '""'))),
    "two calls' arguments run together": ("xy", calls(entry(0, "a", S, X + Y))),
    "a call that finishes with stop": ("x", calls(entry(0, "a", S, X))),
    "empty content beside the call": ("x", calls(entry(0, "a", S, X), content="")),
    "white space beside the call": ("x", calls(entry(0, "a", S, X), content="\n\n")),
    "Hermes markup as text": ("x", leaked(f"\n<tool_call>\n{CALL}\n</tool_call>")),
    "two calls as text": (
        "xy",
        leaked(f"<tool_call>{CALL}</tool_call><tool_call>{CALL.replace('x', 'y')}</tool_call>"),
    ),
    "Mistral markup as text": ("x", leaked(f"[TOOL_CALLS][{CALL}]")),
    "Llama markup as text": ("x", leaked(f"<function=web_search>{X}</function>")),
    "Kimi markup as text": (
        "x",
        leaked(f"<|tool_calls_section_begin|>functions.web_search:0<|tool_call_argument_begin|>{X}"),
    ),
    "a Python call as text": ("x", leaked('web_search(query="x", topic="news")')),
    "markup beside the parsed call": ("x", calls(entry(0, "a", S, X), content=f"<tool_call>{CALL}</tool_call>")),
    "a stray tag beside the call": ("x", calls(entry(0, "a", S, X), content="<tool_call>\n")),
    "a list of arguments": ("x", calls(entry(0, "a", S, f"[{X}]"))),
    "fenced arguments": ("x", calls(entry(0, "a", S, f"```json\n{X}\n```"))),
    "a raw line end in the query": (["a b"], calls(entry(0, "a", S, '{"query":"a\nb"}'))),
    "litter on the name": ("x", calls(entry(0, "a", "functions.web_search<|channel|>commentary", X))),
    "no function wrapper": ("x", calls({"id": "a", "name": S, "arguments": X})),
    "a call that is no list": ("x", {"tool_calls": entry(0, "a", S, X)}),
    "null among the calls": ("x", calls(None, entry(0, "a", S, X))),
    "the old function_call": ("x", {"function_call": {"name": S, "arguments": X}}),
    "both function_call and tool_calls": ("x", calls(entry(0, "a", S, X), function_call={"name": S, "arguments": X})),
}


async def assert_searches(sidecar, model, engine, stream, queries):
    completion = await complete(sidecar, stream)
    assert (completion.text, completion.finish) == (TEXT, "stop")
    assert sorted(engine.queries) == list(queries)
    assert not stream or sorted(set(completion.markers)) == [f"🔎 web_search: {query}" for query in queries]
    assert forms(model) == ["tool", "results"]
    assert_acceptable(model.requests[1].json)
    results = [result["content"] for result in of_role(model.requests[1].json, "tool")]
    assert FOUND in results[0]
    assert all(any(f'results for "{query}"' in result for result in results) for query in queries)


@table("queries, fragments", FRAGMENTS)
async def test_fragments_become_searches(sidecar, model, engine, queries, fragments):
    model.will(deltas(*map(calls, fragments), finish="tool_calls"), ANSWER)
    await assert_searches(sidecar, model, engine, True, queries)


@streamed_and_not
@table("queries, message", MESSAGES)
async def test_messages_become_searches(sidecar, model, engine, queries, message, stream):
    model.will(either(message), ANSWER)
    await assert_searches(sidecar, model, engine, stream, queries)


async def test_markup_split_anywhere(sidecar, model, engine):
    model.will(deltas(*map(leaked, f"<tool_call>{CALL}</tool_call>")), ANSWER)
    await assert_searches(sidecar, model, engine, True, "x")


@streamed_and_not
@table(
    "text",
    {
        "markup that calls another tool": '<tool_call>{"name":"weather","arguments":{"like":"web_search"}}</tool_call>',
        "HTML": "<table><tr></tr></table>",
        "only the beginning of a tag": "<tool",
        "a word": "web",
        "a link": "[web](https://example.net)",
        "code": "```json\n{}\n```",
        "talk of the tool": "web_search is a tool.",
    },
)
async def test_other_text_is_released_unchanged(sidecar, model, text, stream):
    model.will(Say(text))
    assert (await complete(sidecar, stream)).text == text
    assert len(model.requests) == 1


@streamed_and_not
async def test_an_answer_that_only_looks_like_a_call_arrives(sidecar, model, stream):
    text = '{"name": "web_search", "parameters": {"type": "object", "properties": {"query": {"type": "string"}}}}'
    model.will(Say(text))
    assert (await complete(sidecar, stream)).text == text


@streamed_and_not
@table(
    "call, told",
    {
        "no arguments": (entry(0, "a", S), "query"),
        "empty arguments": (entry(0, "a", S, ""), "query"),
        "empty braces and quotes": (entry(0, "a", S, '{}""'), "query"),
        "a number for a query": (entry(0, "a", S, '{"query":7}'), "query"),
        "arguments that are not JSON": (entry(0, "a", S, "{query: x}"), "query"),
        "unknown tool": (entry(0, "a", "calculator", '{"id":1}'), "no tool"),
    },
)
async def test_a_call_that_cannot_run_gets_a_result_that_says_so(sidecar, model, engine, call, told, stream):
    model.will(either(calls(call), "tool_calls"), ANSWER)
    assert (await complete(sidecar, stream)).text == TEXT
    assert_acceptable(model.requests[1].json)
    assert told in model.requests[1].json["messages"][-1]["content"]
    assert engine.queries == []


OSLO = '{"city":"Oslo"}'
MIXED = {
    "after a search": [entry(0, "a", S, X), entry(1, "b", "weather", ""), *(entry(1, arguments=p) for p in OSLO)],
    "before a search": [entry(0, "b", "weather", OSLO), entry(1, "a", S, X)],
    "no index": [entry(None, "a", S, X), entry(None, "b", "weather", OSLO[:3]), entry(arguments=OSLO[3:])],
    "all at index 0": [entry(0, "a", S, X), entry(0, "b", "weather", OSLO)],
    "one id for both calls": [entry(0, "b", S, X), entry(0, "b", "weather", OSLO)],
    "names in two pieces": [
        entry(0, "a", "we"),
        entry(0, None, "b_search", X),
        entry(1, "b", "we"),
        entry(1, None, "ather", OSLO),
    ],
    "the name on each fragment": [entry(0, "a", S, X), *(entry(1, "b", "weather", piece) for piece in pieces(OSLO))],
    "arguments as an object": [entry(0, "a", S, X), entry(1, "b", "weather", {"city": "Oslo"})],
    "interleaved": [
        entry(0, "a", S, HEAD),
        entry(1, "b", "weather", OSLO[:3]),
        entry(0, arguments=TAIL),
        entry(1, arguments=OSLO[3:]),
    ],
    "beside an unknown tool": [
        entry(0, "a", S, X),
        entry(1, "c", "browser.open", "{}"),
        entry(2, "b", "weather", OSLO),
    ],
}


@table("fragments", MIXED)
async def test_the_client_gets_its_own_call_and_no_other(sidecar, model, fragments):
    model.will(deltas(*map(calls, fragments)))
    completion = await complete(sidecar, tools=CLIENT_TOOLS)
    assert [(call["id"], call["function"]) for call in completion.calls] == [
        ("b", {"name": "weather", "arguments": OSLO})
    ]
    assert completion.finish == "tool_calls"


@streamed_and_not
async def test_a_signature_moves_to_the_clients_call(sidecar, model, stream):
    signed = {"google": {"thought_signature": "abc"}}
    model.will(either(calls(entry(0, "a", S, X, extra_content=signed), entry(1, "b", "now", "")), "tool_calls"))
    (call,) = (await complete(sidecar, stream, tools=CLIENT_TOOLS)).calls
    assert (call["function"]["name"], call["extra_content"]) == ("now", signed)


@streamed_and_not
async def test_a_mixed_turn_comes_back_with_a_result_for_each_call(sidecar, model, stream):
    model.will(Say(calls=[(S, {"query": "x"}), ("weather", {"city": "Oslo"})]), ANSWER)
    question = {"role": "user", "content": "Both, please."}
    (call,) = (await complete(sidecar, stream, messages=[question], tools=CLIENT_TOOLS)).calls
    turn = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "name": "weather", "content": "Rain."},
    ]
    assert (await complete(sidecar, stream, messages=[question, *turn], tools=CLIENT_TOOLS)).text == TEXT
    assert_acceptable(model.requests[1].json)
    assert FOUND in model.requests[1].raw.decode()


async def test_text_call_finish_and_usage_in_one_chunk(sidecar, model):
    usage = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}
    model.will(sse(chunk(calls(entry(0, "a", S, X), content="Wait. "), "tool_calls", usage=usage), DONE), ANSWER)
    completion = await complete(sidecar, stream_options={"include_usage": True})
    assert (completion.text, completion.usage["total_tokens"]) == (f"Wait. {TEXT}", 18)
    assert of_role(model.requests[1].json, "assistant")[0]["content"] == "Wait. "


@table("stream, reply", {"a body for a stream": (True, whole), "a stream for a body": (False, deltas)})
async def test_a_server_that_ignores_the_stream_field(sidecar, model, engine, stream, reply):
    model.will(reply(calls(entry(0, "a", S, X))), reply({"content": TEXT}))
    await assert_searches(sidecar, model, engine, stream, "x")


async def test_a_search_starts_while_the_model_is_still_writing(sidecar, model, engine):
    searching = asyncio.Event()

    async def notice(request):
        searching.set()

    engine.handler = notice
    first, second = chunk(calls(entry(0, "a", S, X))), chunk(calls(entry(1, "b", S, Y)), "tool_calls")
    model.will(sse(first, searching, second, DONE), ANSWER)
    await asyncio.wait_for(assert_searches(sidecar, model, engine, True, "xy"), 5)


@streamed_and_not
async def test_a_repeated_query_runs_once(sidecar, model, engine, stream):
    model.will(search("x", "x"), search("x"), ANSWER)
    assert (await complete(sidecar, stream)).text == TEXT
    assert engine.queries == ["x"]
    assert_acceptable(model.requests[-1].json)


@table("finish", {"reported as length": "length", "reported as tool_calls": "tool_calls"})
async def test_a_call_cut_off_after_text_ends_in_length(sidecar, model, engine, finish):
    model.will(deltas({"content": "Let me look."}, calls(entry(0, "a", S, HEAD)), finish=finish))
    completion = await complete(sidecar)
    assert (completion.text, completion.finish, engine.queries) == ("Let me look.", "length", [])


@streamed_and_not
async def test_a_search_in_a_reply_whose_content_is_a_list(sidecar, model, engine, stream):
    model.will(either({"content": [{"type": "text", "text": f"[TOOL_CALLS][{CALL}]"}]}), ANSWER)
    await assert_searches(sidecar, model, engine, stream, "x")


@streamed_and_not
async def test_a_server_that_compresses_unasked(sidecar, model, engine, stream):
    message = calls(entry(0, "a", S, X))
    data = b"".join(deltas(message).chunks) if stream else json.dumps(whole(message)).encode()
    model.will(Raw([gzip.compress(data)], headers={"Content-Encoding": "gzip"}), ANSWER)
    await assert_searches(sidecar, model, engine, stream, "x")


async def test_one_call_repeated_without_end_is_cut_short(sidecar, model, engine):
    model.will(sse(*(chunk(calls(entry(n, f"c{n}", S, X))) for n in range(300)), 60), ANSWER)
    await asyncio.wait_for(assert_searches(sidecar, model, engine, True, "x"), 5)
