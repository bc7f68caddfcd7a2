import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.protocols.blobs import MIN_BYTES, Blobs
from tests.standin import Say, error, search

IMAGE = "data:image/png;base64," + "iVBORw0K" * (MIN_BYTES // 2)
LONG = [IMAGE, "/9j/" * MIN_BYTES, "word " * MIN_BYTES, 'a"' + "b" * 2 * MIN_BYTES, [1] * MIN_BYTES, "é" * MIN_BYTES]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(LONG) | st.text() | st.integers(), max_size=4))
def test_a_request_comes_back_with_the_same_values(values):
    raw = json.dumps({"messages": values, "last": "x"}, separators=(",", ":")).encode()
    blobs = Blobs(raw)
    assert json.loads(blobs.restore(json.dumps(json.loads(blobs.slim)).encode())) == json.loads(raw)


def test_images_are_left_out_of_what_is_parsed():
    assert len(Blobs(json.dumps([IMAGE, {"data": IMAGE}]).encode()).slim) < 200


async def test_an_image_reaches_the_model_in_every_round(sidecar, model):
    model.will(search("cats"), Say("A cat."))
    message = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}]}
    await sidecar.post("/v1/chat/completions", json={"model": "m", "messages": [message]})
    assert [seen.json["messages"][1] for seen in model.requests] == [message, message]


LONG_TALK = [{"role": role, "content": "café " * 200} for role in ("user", "assistant")] * 150
QUESTION = {"role": "user", "content": "And now?"}


@pytest.mark.parametrize("odd", [2**70, "\ud83d", [1.5, None, {"a": []}]])
async def test_a_long_conversation_is_treated_as_a_short_one_is(sidecar, model, odd):
    refusal = error(400, {"error": "no"})
    model.will(search("tides"), refusal, refusal, Say("Soon."))
    system, answer = {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "Hi", "odd": odd}
    messages = [system, *LONG_TALK, {**answer, "reasoning_content": "🔎 web_search: x\n"}, QUESTION]
    body = {"model": "m", "messages": messages, "stop": ["a"], "odd": odd}
    reply = await (await sidecar.post("/v1/chat/completions", json=body)).json()

    assert reply["choices"][0]["message"]["content"] == "Soon."
    first, flattened = model.requests[0].json, model.requests[-1].json
    assert (first["odd"], first["stop"], first["messages"][1:]) == (odd, ["a"], [*LONG_TALK, answer, QUESTION])
    assert first["messages"][0]["content"].startswith("Be brief.\n\nFor current facts, call web_search")
    assert flattened["messages"][-1]["content"].startswith("And now?\n\nWeb search results")
