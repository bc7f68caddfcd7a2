"""Short ways to write what a model server sends, and to say what it was sent."""

import json

import pytest

from sidecar.services import SERVICES
from tests.standin import DONE, Say, chunk, sse

TEXT = "It is new."  # no source says so, or it would gain a link
ANSWER = Say(TEXT)
FOUND = "Zorblax 7.3 is out."  # in the engine's results
X, Y = '{"query":"x"}', '{"query":"y"}'
CLIENT_TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("weather", "now")]
WITH_USAGE = {"stream_options": {"include_usage": True}}

streamed_and_not = pytest.mark.parametrize("stream", [True, False], ids=["stream", "body"])


def table(names, rows):
    return pytest.mark.parametrize(names, rows.values(), ids=rows)


def entry(index=None, id=None, name=None, arguments=None, **more):
    """A call, or a fragment of one. What is None is left out."""
    function = {key: value for key, value in (("name", name), ("arguments", arguments)) if value is not None}
    head = {key: value for key, value in (("index", index), ("id", id)) if value is not None}
    return {**head, **({"type": "function"} if name else {}), "function": function, **more}


def calls(*entries, **more):
    return {"tool_calls": list(entries), **more}


def deltas(*items, finish="stop"):
    return sse(chunk({"role": "assistant"}), *map(chunk, items), chunk({}, finish), DONE)


def whole(message, finish="stop"):
    choice = {"index": 0, "message": {"role": "assistant", "content": None, **message}, "finish_reason": finish}
    return {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


def either(message, finish="stop"):
    """The message as one delta or as a body, as the request asks."""
    return lambda body: deltas(message, finish=finish) if body["stream"] else whole(message, finish)


def offers_search(body):
    return any(tool["function"]["name"] == "web_search" for tool in body.get("tools", []))


def of_role(body, role):
    return [message for message in body["messages"] if message["role"] == role]


def form(body):
    """Which kind of request this is."""
    if offers_search(body):
        return "results" if of_role(body, "tool") else "tool"
    said = json.dumps(of_role(body, "user"))
    return "flat" if "example.org" in said else "prompted" if "web_search(" in said else "plain"


def forms(model):
    return [form(seen.json) for seen in model.requests]


def fallbacks(sidecar):
    families = sidecar.app[SERVICES].metrics.registry.collect()
    samples = [sample for family in families for sample in family.samples if sample.name == "sidecar_fallbacks_total"]
    return {sample.labels["reason"]: sample.value for sample in samples if sample.value}


def assert_acceptable(body):
    """What the strictest servers demand of a history."""
    waiting, used = [], set()
    for place, message in enumerate(body["messages"]):
        if message["role"] == "tool":
            assert (message["tool_call_id"], message["name"]) == waiting.pop(0)
            assert message["content"]
            continue
        assert not waiting, "a call without its result"
        assert message["role"] != "system" or place == 0
        assert message.get("tool_calls") != []
        assert message["content"] != ""
        for call in message.get("tool_calls", []):
            assert call["id"] not in {"", *used}
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            used.add(call["id"])
            waiting.append((call["id"], call["function"]["name"]))
    assert not waiting, "a call without its result"
    assert body.get("tools") or not used, "tool turns without tools"
