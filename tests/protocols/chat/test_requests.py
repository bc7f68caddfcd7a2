"""Nothing in a request changes silently: not its values, and not its token limit."""

import json
from decimal import Decimal

import pytest

from tests.completion import check, complete
from tests.protocols.chat.wire import ANSWER, TEXT, WITH_USAGE, X, calls, deltas, entry, forms, streamed_and_not, table
from tests.standin import Say, error, search

pytestmark = pytest.mark.asyncio(loop_scope="module")

ODD = {
    "a huge seed": "123456789012345678901234567890",
    "a negative one": "-9223372036854775809",
    "half a surrogate pair": r'"\ud83d"',
    "a whole pair": r'"\ud83d\ude00"',
    "control characters": r'"\u0000\u001f\u2028\/"',
    "floats": "[1.0, 1e2, 0.1, -0.0, 5e-324, 1.7976931348623157e308]",
    "beyond a float": "1e999",
    "not a number": "[NaN, -Infinity]",
    "several at once": r'["\ud83d", -Infinity, 0.1, 123456789012345678901234567890]',
    "deep nesting": "[" * 300 + "]" * 300,
    "a repeated key": '{"a": 1, "a": 2}',
    "the order of keys": '{"z": 1, "": 2, "a": 3}',
}


def exactly(text):
    return repr(json.loads(text, parse_int=Decimal))


@table("value", ODD)
async def test_odd_but_valid_json_arrives_with_the_same_values(sidecar, model, value):
    model.will(search("x"), ANSWER)
    sent = f'{{"model":"m", "messages":[{{"role":"user","content":"Hi"}}], "stream":true, "odd":{value}}}'
    response = await sidecar.post("/v1/chat/completions", data=sent.encode())
    assert check({"stream": True}, response.status, response.headers, await response.read()).text == TEXT
    assert [exactly(json.dumps(seen.json["odd"])) for seen in model.requests] == [exactly(value)] * 2


@table(
    "fields",
    {
        "nulls": dict.fromkeys(["tools", "tool_choice", "n", "response_format", "max_tokens", "stream_options"]),
        "defaults": {
            "tools": [],
            "tool_choice": "auto",
            "n": 1,
            "response_format": {"type": "text"},
            "logprobs": False,
        },
        "no limit": {"max_tokens": -1},
        "half a pair in the question": {"messages": [{"role": "user", "content": "\ud83d"}]},
        "half a pair in the model": {"model": "\ud83d"},
        "no content": {"messages": [{"role": "system", "content": None}, {"role": "user", "content": []}]},
    },
)
async def test_fields_that_say_nothing_do_not_stop_a_search(sidecar, model, fields):
    model.will(search("x"), ANSWER)
    assert (await complete(sidecar, **fields)).text == TEXT
    assert forms(model) == ["tool", "results"]
    assert all(
        model.requests[1].json[key] == fields[key]
        for key in fields.keys() - {"tools", "messages", "tool_choice", "stream_options"}
    )


@table("sent", {"broken": b'{"model":', "a list": b"[]", "empty": b"", "too deep": b"[" * 100_000, "binary": b"\xff"})
async def test_what_is_no_request_is_for_the_server_to_refuse(sidecar, model, sent):
    model.will(error(400, b"no"))
    response = await sidecar.post("/v1/chat/completions", data=sent)
    assert (response.status, [seen.raw for seen in model.requests]) == (400, [sent])


@streamed_and_not
@pytest.mark.parametrize("key", ["max_tokens", "max_completion_tokens"])
async def test_each_round_gets_what_is_left_of_the_limit(sidecar, model, key, stream):
    model.will(search("x", tokens=(9, 30)), search("y", tokens=(9, 20)), ANSWER)
    await complete(sidecar, stream, **{key: 100}, **WITH_USAGE)
    assert [seen.json[key] for seen in model.requests] == [100, 70, 50]


async def test_without_usage_frames_are_counted(sidecar, model):
    thoughts = [{"reasoning_content": "hm "}] * 20
    model.will(deltas(*thoughts, *[{"content": "so "}] * 9, calls(entry(0, "a", "web_search", X))), ANSWER)
    await complete(sidecar, max_tokens=100)
    assert model.requests[1].json["max_tokens"] == 70


@streamed_and_not
async def test_a_spent_limit_ends_in_length(sidecar, model, stream):
    model.will(search("x", tokens=(9, 30)), ANSWER)
    assert (await complete(sidecar, stream, max_tokens=30, **WITH_USAGE)).finish == "length"
    assert len(model.requests) == 1


async def test_the_limit_holds_through_the_fallbacks(sidecar, model):
    model.will(search("x", tokens=(9, 30)), *[error(400, b"no")] * 3, Say(TEXT))
    await complete(sidecar, max_tokens=100, **WITH_USAGE)
    assert [seen.json["max_tokens"] for seen in model.requests] == [100, 70, 70, 70, 70]


async def test_thoughts_that_reached_the_client_count_even_if_their_round_failed(sidecar, model):
    cut_call = calls(entry(0, "a", "web_search", '{"query":"wea'))
    model.will(deltas(*[{"reasoning_content": "hm "}] * 29, cut_call, finish="length"), ANSWER)
    await complete(sidecar, max_tokens=40)
    assert sum(seen.json["max_tokens"] for seen in model.requests[1:]) <= 11
