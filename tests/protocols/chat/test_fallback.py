"""Asking for less after a failed round."""

import pytest

from tests.completion import complete
from tests.protocols.chat.wire import ANSWER, TEXT, fallbacks, forms, streamed_and_not, table
from tests.standin import CUT, Say, chunk, error, search, sse

pytestmark = pytest.mark.asyncio(loop_scope="module")

OVERFLOW = error(400, {"error": {"message": "This model's maximum context length is 4096 tokens."}})
RUNGS = ["short_results", "flattened", "plain"]


@streamed_and_not
@pytest.mark.parametrize("failures", [1, 2, 3])
@table(
    "failure",
    {
        "a full context": OVERFLOW,
        "an empty answer": Say(""),
        "no words": error(418, b""),
        "a crash": sse(chunk({"role": "assistant"}), CUT),
    },
)
async def test_each_failure_after_a_search_takes_one_step_down(sidecar, model, engine, failure, failures, stream):
    engine.results = [{"title": "T", "url": f"https://example.org/{n}", "content": f"word{n} " * 66} for n in range(5)]
    model.will(search("x"), *[failure] * failures, ANSWER)
    completion = await complete(sidecar, stream)
    assert (completion.text, completion.finish) == (TEXT, "stop")
    assert forms(model) == ["tool", "results", "results", "flat", "plain"][: failures + 2]
    assert len(model.requests[2].raw) < len(model.requests[1].raw) - 500
    assert (engine.queries, fallbacks(sidecar)) == (["x"], dict.fromkeys(RUNGS[:failures], 1))


@streamed_and_not
async def test_at_the_bottom_the_client_gets_the_servers_words(sidecar, model, stream):
    model.will(search("x"), OVERFLOW)
    completion = await complete(sidecar, stream)
    assert completion.status == (200 if stream else 400)
    assert "maximum context length" in completion.error["message"]
    assert len(model.requests) == 5


@streamed_and_not
async def test_an_answer_that_is_empty_without_the_sidecar_is_empty_with_it(sidecar, model, stream):
    model.will(Say(""))
    completion = await complete(sidecar, stream)
    assert (completion.text, completion.finish) == ("", "stop")


@pytest.mark.parametrize("status", [401, 403, 429, 502, 503, 504, 529])
async def test_errors_that_are_not_our_doing_are_relayed_at_once(sidecar, model, status):
    busy = error(status, {"error": {"message": "No tools for you."}})
    busy.headers["Retry-After"] = "7"
    model.will(busy, search("x"), busy, search("x"), busy)
    for stream, expected, requests in ((True, status, 1), (False, status, 3), (True, 200, 5)):
        completion = await complete(sidecar, stream)
        assert (completion.status, len(model.requests)) == (expected, requests)
        assert "No tools for you." in completion.error["message"]
        assert expected == 200 or completion.headers["Retry-After"] == "7"
    assert fallbacks(sidecar) == {}


async def test_a_body_is_asked_again_after_text_since_none_has_left(sidecar, model):
    model.will(search("x"), sse(chunk({"content": "It"}), CUT), ANSWER)
    assert (await complete(sidecar, stream=False)).text == TEXT
