"""A value of the wrong type, anywhere in a request or in a server's event, crashes nothing."""

import json
from datetime import date

from sidecar.jsonio import as_dict
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import RoundPlan, build_request
from sidecar.protocols.results import Rejected
from sidecar.toolcalls.definitions import search_tool
from tests.protocols.clients import user
from tests.protocols.common import frames
from tests.protocols.rounds import parse, transcode
from tests.standin import Say

JUNK = (None, 7, "x", [], {"type": []})
SAY = Say("Hi", [("web_search", {"query": "a"}), ("weather", {})], "Hm")
_RESULT = {"type": "web_search_result", "url": "https://example.org", "title": "Z", "encrypted_content": "e30="}
_PAGE = {"url": "https://example.com", "content": {"title": "T", "source": {"type": "text", "data": "Text"}}}
_BLOCKS = [
    {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "a"}},
    {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [_RESULT]},
    {"type": "server_tool_use", "id": "s2", "name": "web_fetch", "input": {"url": "https://example.com"}},
    {"type": "web_fetch_tool_result", "tool_use_id": "s2", "content": _PAGE},
    {"type": "text", "text": "So", "citations": [{"type": "web_search_result_location"}]},
]
REQUESTS = {
    "responses": {
        "input": [user([{"type": "input_text", "text": "Q"}]), {"type": "web_search_call"}],
        "tool_choice": {
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [{"type": "web_search"}, {"name": "weather"}],
        },
        "include": ["web_search_call.results"],
        "text": {"format": {"type": "text"}},
        "max_tool_calls": 1,
        "max_output_tokens": 99,
    },
    "messages": {
        "messages": [user("Q"), {"role": "assistant", "content": _BLOCKS}, user("Q")],
        "tool_choice": {"type": "tool", "name": "web_search"},
        "max_tokens": 99,
    },
    "ollama": {
        "messages": [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]}, user("Q")],
        "options": {"num_predict": 99},
    },
}


def spoilt(value):
    """Each copy of `value` in which one value is junk."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from ({**value, key: other} for other in (*JUNK, *spoilt(inner)))
    elif isinstance(value, list):
        for place, inner in enumerate(value):
            yield from ([*value[:place], other, *value[place + 1 :]] for other in (*JUNK, *spoilt(inner)))


def request_of(dialect):
    tools = [tool for tool in (dialect.hosted, dialect.weather) if tool]
    return {"model": "m", "stream": True, "tools": tools, **REQUESTS[dialect.name]}


def test_in_a_request(dialect):
    for body in spoilt(request_of(dialect)):
        request = parse(dialect.path, body)
        assert json.loads(build_request(request, RoundPlan())).keys() <= body.keys()
        if request.options.search != "never":
            assert all(isinstance(key, str) for item in request.history for key in request.api.call_keys(as_dict(item)))
            plan = RoundPlan((search_tool("Search.", date.today(), with_filters=True),), parts=request.replayed)
            assert b'"web_search"' in build_request(request, plan)


def test_in_an_event(dialect):
    good = frames(SAY, dialect)
    for place, frame in enumerate(good):
        start = frame.index(b"{")
        for event in spoilt(json.loads(frame[start:])):
            odd = frame[:start] + json.dumps(event).encode() + b"\n\n"
            reads = [b"".join([*good[:place], odd, *good[place + 1 :]])]
            request = parse(dialect.path, request_of(dialect))
            _, result, encoder = transcode(dialect.path, request, reads)
            if isinstance(result, Rejected):
                assert b"error" in encoder.fail(result.message, {})
                continue
            request.api.replay(Exchange(0, getattr(result, "message", None), ()))
            encoder.stored_id()
            assert encoder.finish("stop", {}).endswith(b"}\n" if dialect.name == "ollama" else b"}\n\n")
            assert all(isinstance(key, str) for item in encoder.answer() for key in request.api.call_keys(item))
