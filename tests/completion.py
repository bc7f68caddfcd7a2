"""A strict client of chat completions: it holds every reply to the rules that real clients rely on."""

import json
import re
from dataclasses import dataclass, field

QUESTION = [{"role": "user", "content": "What is new?"}]
MARKER_SIGNS = ("🔎 ", "📄 ", "⚠️ ")
REASONING_FIELDS = ("reasoning_content", "reasoning")


@dataclass
class Completion:
    status: int
    headers: dict
    raw: bytes
    id: str = ""
    text: str = ""
    reasoning: str = ""  # the model's own, without the markers
    markers: list = field(default_factory=list)  # lines, without their ends
    calls: list = field(default_factory=list)  # whole, as in a message's tool_calls
    annotations: list = field(default_factory=list)  # each one's url_citation
    finish: str | None = None
    usage: dict | None = None
    error: object = None  # what an error event or an error body holds
    chunks: list = field(default_factory=list)


async def complete(client, stream=True, headers=None, **body):
    body = {"model": "m", "messages": QUESTION, "stream": stream, **body}
    response = await client.post("/v1/chat/completions", json=body, headers=headers)
    return check(body, response.status, response.headers, await response.read())


def check(body, status, headers, raw):
    """Reads the reply to the request `body`, and asserts that it is one well-formed completion or error."""
    completion = Completion(status, headers, raw)
    if status != 200:
        completion.error = _error_in(raw)
        return completion
    if body.get("stream"):
        assert headers["Content-Type"].startswith("text/event-stream"), raw
        _read_stream(completion, body)
    else:
        _read_body(completion)
    assert not re.search(rb'"function_call": ?{', raw) or body.get("functions"), "a call shows in its old form"
    declared = [tool["function"]["name"] for tool in body.get("tools") or []]
    for call in completion.calls:
        assert declared, "a call for a client with no tools"
        assert call["function"]["name"] != "web_search" or "web_search" in declared, "a search call shows"
        assert isinstance(call["function"]["arguments"], str)
    assert len({call["id"] for call in completion.calls}) == len(completion.calls), "two calls share an id"
    if completion.finish == "tool_calls":
        assert completion.calls, "a search round's finish reason shows"
    for citation in completion.annotations:
        assert None not in (citation["url"], citation["title"])
        assert 0 <= citation["start_index"] < citation["end_index"] <= len(completion.text)
        assert "http" in completion.text[citation["start_index"] : citation["end_index"]], "the span misses its link"
    return completion


def _error_in(raw):
    try:
        return json.loads(raw)["error"]
    except (ValueError, KeyError, TypeError):
        return raw


def _read_body(completion):
    reply = json.loads(completion.raw)
    if reply.get("error"):
        completion.error = reply["error"]
        return
    (choice,) = reply["choices"]
    message = choice["message"]
    assert (reply["object"], message["role"]) == ("chat.completion", "assistant")
    assert choice["finish_reason"], "no finish reason"
    completion.id, completion.finish, completion.usage = reply["id"], choice["finish_reason"], reply.get("usage")
    completion.text = _text(message.get("content"))
    completion.calls = message.get("tool_calls") or []
    completion.annotations = [item["url_citation"] for item in message.get("annotations") or []]
    _add_reasoning(completion, message)


def _read_stream(completion, body):
    events = _data_of(completion.raw)
    done = events[-1:] == [b"[DONE]"]
    chunks = completion.chunks = [json.loads(data) for data in events[: -1 if done else None]]
    assert chunks, "an empty stream"
    if chunks[-1].get("error"):
        assert not chunks[-1].get("choices"), "an error event with choices"
        completion.error = chunks.pop()["error"]
    else:
        assert done, "no [DONE]"
    for chunk in chunks:
        assert not chunk.get("error"), "the stream goes on after an error"
        assert chunk["object"] == "chat.completion.chunk"
        assert {"id", "created", "model", "choices"} <= chunk.keys(), f"half an envelope: {chunk}"
        completion.id = completion.id or chunk["id"]
        assert chunk["id"], "an empty id"
        assert chunk["id"] == completion.id, "a second id"
        if chunk.get("usage"):
            assert (body.get("stream_options") or {}).get("include_usage"), "usage that was not asked for"
            assert chunk is chunks[-1], "usage is not last"
            completion.usage = chunk["usage"]
        else:
            assert chunk["choices"], "a chunk with neither choices nor usage"
        for choice in chunk["choices"]:
            assert completion.finish is None, "a choice after the finish reason"
            assert choice["index"] == 0
            assert choice["delta"].get("role") == ("assistant" if chunk is chunks[0] else None), "not one role, first"
            _add_delta(completion, choice["delta"])
            completion.finish = choice.get("finish_reason") or None
    assert (completion.finish is None) == (completion.error is not None), "not one ending: a finish reason or an error"


def _data_of(raw):
    events, lines = [], []
    for line in raw.splitlines():
        if line.startswith(b"data:"):
            lines.append(line[5:].strip())
        elif line:
            assert line.startswith(b":"), f"a stray line: {line}"
        elif lines:
            events.append(b"\n".join(lines))
            lines = []
    assert not lines, "the last event has no end"
    return events


def _add_delta(completion, delta):
    text = _text(delta.get("content"))
    if text:
        assert not completion.annotations, "text after the annotations"
        assert not any(delta.get(name) for name in REASONING_FIELDS), "content and reasoning in one delta"
        completion.text += text
    assert not all(delta.get(name) for name in REASONING_FIELDS), "two reasoning fields in one delta"
    _add_reasoning(completion, delta)
    if delta.get("annotations"):
        assert not completion.annotations, "a second list of annotations"
        completion.annotations = [item["url_citation"] for item in delta["annotations"]]
    for piece in delta.get("tool_calls") or []:
        function = piece["function"]
        if piece["index"] == len(completion.calls):
            assert all((piece["id"], piece["type"] == "function", function["name"]))
            completion.calls.append({**piece, "function": {**function, "arguments": function.get("arguments") or ""}})
        else:
            assert 0 <= piece["index"] < len(completion.calls), "calls are not numbered from 0"
            assert not any((piece.get("id"), piece.get("type"), function.get("name"))), "a call is opened twice"
            completion.calls[piece["index"]]["function"]["arguments"] += function.get("arguments") or ""


def _add_reasoning(completion, delta):
    reasoning = delta.get("reasoning_content") or delta.get("reasoning") or ""
    if reasoning.lstrip("\n").startswith(MARKER_SIGNS):
        assert reasoning.endswith("\n"), "a marker is not a whole line"
        completion.markers += reasoning.strip("\n").split("\n")
    else:
        completion.reasoning += reasoning


def _text(content):
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content or ""
