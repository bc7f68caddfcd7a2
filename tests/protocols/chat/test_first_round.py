"""Requests that a server would refuse, or take differently, once a tool or a note is added."""

import json

import pytest
from aiohttp import web

from tests.completion import QUESTION, complete
from tests.protocols.chat.wire import (
    ANSWER,
    CLIENT_TOOLS,
    TEXT,
    X,
    calls,
    deltas,
    either,
    entry,
    fallbacks,
    form,
    forms,
    of_role,
    offers_search,
    streamed_and_not,
    table,
)
from tests.standin import CUT, DONE, Raw, Say, chunk, error, search, sse

pytestmark = pytest.mark.asyncio(loop_scope="module")


def said(status, message):
    return error(status, {"error": {"message": message}})


REFUSALS = {
    "vLLM without its tool flags": error(
        400, {"object": "error", "message": '"auto" tool choice requires --enable-auto-tool-choice'}
    ),
    "Ollama without a tool template": said(400, "llama3 does not support tools"),
    "llama.cpp without --jinja": said(500, "tools param requires --jinja flag"),
    "OpenRouter without an endpoint for tools": said(404, "No endpoints found that support tool use."),
    "OpenAI with a reasoning effort": said(400, "Function tools with reasoning_effort are not supported"),
}
ERROR_BODIES = {
    "an error that is a string": error(422, {"error": "no"}),
    "an error in a list": error(400, [{"error": {"message": "no"}}]),
    "an error in a list with status 200": error(200, [{"error": {"message": "no"}}]),
    "an error without a body": error(500, b""),
    "an error that is not UTF-8": error(400, b"\xff\xfe"),
}
FAILURES = {
    "a full context": said(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"),
    "empty answer": Say(""),
    "an answer of white space": Say("\n\n"),
    "cut call": either(calls(entry(0, "a", "web_search", '{"query":"wea')), "length"),
    "cut call reported as complete": either(calls(entry(0, "a", "web_search", '{"query":"wea')), "tool_calls"),
    "cut after a brace": either(calls(entry(0, "a", "web_search", '{"query":"a } b')), "tool_calls"),
    "cut name": either(calls(entry(0, "a", "web_", "")), "length"),
    "cut markup": either({"content": '<tool_call>{"name":"web_search","arguments":{"query":"wea'}, "length"),
    "markup cut before the name": either({"content": '<tool_call>\n{"name": "web_'}, "length"),
    "the server rejects its model's call": error(
        400, {"error": {"code": "tool_use_failed", "failed_generation": "web_search{"}}
    ),
    "an error in mid-call": sse(chunk(calls(entry(0, "a", "web_search", '{"q'))), {"error": "error parsing tool call"}),
    "an error as the first event": sse({"error": {"message": "no"}}),
    "an error after the role": sse(chunk({"role": "assistant", "content": ""}), {"error": {"message": "no"}}, DONE),
    "an SSE field named error": sse(b'error: {"code":400,"message":"no"}\n\n', DONE),
    "an SSE event named error": sse(b"event: error\ndata: no\n\n"),
    "error as the finish reason": sse(chunk({}, "error"), DONE),
    "an error body with status 200": said(200, "no"),
    **ERROR_BODIES,
    "a page": Raw([b"<html>Hello</html>"], headers={"Content-Type": "text/html"}),
    "no bytes": Raw([b""]),
    "no choices": error(200, {"id": "c", "choices": []}),
    "null choices": error(200, {"id": "c", "choices": None}),
    "only the end": sse(DONE),
    "half a body": Raw([b'{"id":"c","choices":[', CUT]),
    "a crash after the role": sse(chunk({"role": "assistant"}), CUT),
    "a tool finish without a call": either({}, "tool_calls"),
}


@streamed_and_not
@table("failure", FAILURES)
async def test_a_failed_first_round_ends_in_the_clients_own_request(sidecar, model, engine, failure, stream):
    model.will(failure, ANSWER)
    completion = await complete(sidecar, stream, reasoning_effort="low")
    assert (completion.text, completion.finish, completion.markers) == (TEXT, "stop", [])
    assert forms(model) == ["tool", "plain"]
    assert "tool_choice" not in model.requests[0].json
    sent = {"model": "m", "messages": QUESTION, "stream": stream, "reasoning_effort": "low"}
    assert model.requests[1].raw == json.dumps(sent).encode()
    assert (engine.queries, fallbacks(sidecar)) == ([], {"plain": 1})


@streamed_and_not
@table("refusal", REFUSALS)
async def test_a_model_whose_server_refuses_tools_is_prompted_at_once(sidecar, model, engine, refusal, stream):
    model.will(refusal, Say('web_search("x")'), ANSWER)
    completion = await complete(sidecar, stream, reasoning_effort="low")
    assert (completion.text, engine.queries, fallbacks(sidecar)) == (TEXT, ["x"], {"refuses_tools": 1})
    assert forms(model) == ["tool", "prompted", "flat"]


@table("reply", ERROR_BODIES)
async def test_the_refusal_of_the_clients_own_request_is_relayed_unchanged(sidecar, model, reply):
    model.will(reply)
    response = await sidecar.post("/v1/chat/completions", json={"model": "m", "messages": QUESTION, "stream": True})
    assert (response.status, await response.read()) == (reply.status, reply.chunks[0])


@table(
    "wording",
    {
        "Gemma's wording": "System role not supported",
        "Mistral's wording": "Conversation roles must alternate user/assistant/user/assistant/...",
        "o1-mini's wording": "'messages[0].role' does not support 'system' with this model",
    },
)
async def test_a_model_without_a_system_role_still_searches(sidecar, model, engine, wording):
    def gemma(body):
        return said(400, wording) if of_role(body, "system") else search("x") if form(body) == "tool" else ANSWER

    model.will(gemma)
    for _ in range(2):
        assert (await complete(sidecar)).text == TEXT
    assert engine.queries == ["x", "x"]
    assert sum(bool(of_role(seen.json, "system")) for seen in model.requests) == 1


@table(
    "leading",
    {
        "a system message": {"role": "system", "content": "Be brief."},
        "a developer message": {"role": "developer", "content": "Be brief.", "name": "rules"},
        "a system message in parts": {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
    },
)
async def test_the_note_joins_a_leading_message(sidecar, model, leading):
    await complete(sidecar, messages=[leading, *QUESTION])
    first, *rest = model.requests[0].json["messages"]
    assert rest == QUESTION
    assert {**first, "content": leading["content"]} == leading
    assert type(first["content"]) is type(leading["content"])
    assert str(first["content"]).index("Be brief.") < str(first["content"]).index("web_search")


async def test_the_note_is_never_a_second_system_message(sidecar, model):
    await complete(sidecar, messages=[*QUESTION, {"role": "system", "content": "Be brief."}, *QUESTION])
    assert len(of_role(model.requests[0].json, "system")) == 1


@table("system", {"the server has a prompt": "You are Mario.", "the server has none": ""})
async def test_a_prompt_set_on_the_server_survives(sidecar, model, system):
    async def show(request):
        return web.json_response({"system": system})

    model.routes["/api/show"] = show
    await complete(sidecar, model=f"m-{len(system)}")  # what is known of a model is kept for a while
    sent = model.requests[0].json
    assert offers_search(sent)
    assert all(system in message["content"] for message in of_role(sent, "system"))
    assert system or of_role(sent, "system")


OWN_SEARCH = [{"type": "function", "function": {"name": "web_search"}}]
UNTOUCHED = {
    "JSON mode": {"response_format": {"type": "json_object"}},
    "a JSON schema": {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}}},
    "several choices": {"n": 2},
    "a prefilled answer": {"messages": [*QUESTION, {"role": "assistant", "content": "Once", "prefix": True}]},
    "a flag to continue the last message": {"continue_final_message": True},
    "the client's own search tool": {"tools": OWN_SEARCH},
    "tools are forbidden": {"tools": CLIENT_TOOLS, "tool_choice": "none"},
    "a named tool is required": {
        "tools": CLIENT_TOOLS,
        "tool_choice": {"type": "function", "function": {"name": "now"}},
    },
    "logprobs": {"logprobs": True},
    "no messages": {"messages": []},
    "messages that are no list": {"messages": "Hello"},
    "tools that are no list": {"tools": {"a": 1}},
}


@table("fields", UNTOUCHED)
async def test_requests_that_a_tool_would_spoil_pass_untouched(sidecar, model, engine, fields):
    reply = deltas(calls(entry(0, "a", "web_search", X)), finish="tool_calls")
    model.will(reply)
    sent = json.dumps({"model": "m", "messages": QUESTION, "stream": True, **fields}, indent=1).encode()
    response = await sidecar.post("/v1/chat/completions", data=sent)
    assert await response.read() == b"".join(reply.chunks)
    assert ([seen.raw for seen in model.requests], engine.queries) == ([sent], [])
    assert "x-sidecar-boons" not in response.headers


@streamed_and_not
@pytest.mark.parametrize(
    "refuses", [False, True], ids=["text before the search", "the server refuses tools with a format"]
)
async def test_a_format_is_kept_when_search_is_asked_for(sidecar, model, stream, refuses):
    first = said(422, "Grammar and tools are mutually exclusive") if refuses else search("x", text="Let me look.")
    model.will(first, Say('{"see":"https://example.org/z"}'))
    completion = await complete(sidecar, stream, response_format={"type": "json_object"}, web_search_options={})
    assert json.loads(completion.text) == {"see": "https://example.org/z"}
    assert [seen.json["response_format"] for seen in model.requests] == [{"type": "json_object"}] * 2
    assert not any("web_search_options" in seen.json for seen in model.requests)
