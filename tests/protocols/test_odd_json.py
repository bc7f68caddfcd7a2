"""A value of the wrong type, anywhere in a request or in a server's event, crashes nothing."""

import json

from sidecar.jsonio import loads
from sidecar.protocols import dialect_for
from sidecar.protocols.tools import search_tool
from sidecar.protocols.turns import Plan, Turn
from tests.protocols.clients import user
from tests.protocols.common import frames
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


def exchange_for(dialect, request):
    raw = json.dumps(request).encode()
    return dialect_for(dialect.path).parse(raw, loads(raw), None)


def test_in_a_request(dialect):
    for request in spoilt(request_of(dialect)):
        exchange = exchange_for(dialect, request)
        assert json.loads(exchange.plain()).keys() <= request.keys()
        if exchange.wish.search != "never":
            list(exchange.calls_in_history())
            assert isinstance(exchange.question(), str)
            assert b'"web_search"' in exchange.request(Plan([search_tool("Search.")], force=True))
            assert json.loads(exchange.request(Plan()))[exchange.history_key]


def test_in_an_event(dialect):
    good = frames(SAY, dialect)
    for place, frame in enumerate(good):
        start = frame.index(b"{")
        for event in spoilt(json.loads(frame[start:])):
            odd = frame[:start] + json.dumps(event).encode() + b"\n\n"
            exchange = exchange_for(dialect, request_of(dialect))
            current = exchange.read("text")
            current.feed(b"".join([*good[:place], odd, *good[place + 1 :]]))
            current.close(set(), None)
            if current.error:
                assert b"error" in exchange.error_event(current.error)
                continue
            exchange.rounds.append(current)
            exchange.replay(Turn(exchange.said(current), []), short=False)
            if current.hands_over:
                exchange.call_key(current)
            exchange.leaves()
            assert exchange.finish(out_of_tokens=False).endswith(b"}\n" if dialect.name == "ollama" else b"}\n\n")
