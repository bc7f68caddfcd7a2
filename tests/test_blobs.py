import json

from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.apis.blobs import MIN_BYTES, Blobs
from tests.standin import Say, search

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
