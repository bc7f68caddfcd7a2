"""Asking for less after a failed round, and remembering which models refuse tools."""

import pytest

from tests.completion import complete
from tests.standin import CUT, Say, chunk, error, search, sse
from tests.upstream.wire import ANSWER, TEXT, fallbacks, form, forms, offers_search, streamed_and_not, table

pytestmark = pytest.mark.asyncio(loop_scope="module")

NO_TOOLS = error(400, {"error": {"message": "m does not support tools"}})
OVERFLOW = error(400, {"error": {"message": "This model's maximum context length is 4096 tokens."}})
RUNGS = ["short_results", "flattened", "plain"]


@streamed_and_not
@pytest.mark.parametrize("failures", [1, 2, 3])
@table(
    "failure",
    {
        "B13 overflow": OVERFLOW,
        "B14 empty": Say(""),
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


def refusing(refusal, when=lambda body: True):
    return lambda body: refusal if offers_search(body) and when(body) else ANSWER


@table(
    "refusal",
    {
        "B2": NO_TOOLS,
        "B3": error(500, {"error": {"message": "tools param requires --jinja flag"}}),
        "B1": error(400, {"message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser'}),
        "B44": error(200, {"error": "Tools are not supported"}),
    },
)
async def test_a_refusal_is_paid_for_once_and_by_that_model_only(sidecar, model, refusal):
    model.will(refusing(refusal, lambda body: body["model"] == "m"))
    for name in ("m", "m", "other"):
        completion = await complete(sidecar, model=name)
        assert completion.text == TEXT
    assert forms(model) == ["tool", "prompted", "prompted", "tool"]
    assert fallbacks(sidecar) == {"refuses_tools": 1}


async def test_a_refusal_is_forgotten_after_a_while(sidecar, model, monkeypatch):
    monkeypatch.setattr("sidecar.upstream.refusals.MEMORY_S", 0)
    model.will(refusing(NO_TOOLS))
    for _ in range(2):
        await complete(sidecar)
    assert forms(model) == ["tool", "prompted"] * 2


@table(
    "script",
    {
        "B1 the plain request fails too": [NO_TOOLS, NO_TOOLS, NO_TOOLS],
        "B13 overflow": [OVERFLOW, ANSWER],
        "B13 overflow that names functions": [error(400, b"maximum context length is 9 (8 in the functions)"), ANSWER],
        "B14 empty": [Say(""), ANSWER],
        "B39 Groq": [error(400, {"error": {"code": "tool_use_failed"}}), ANSWER],
        "B39 unknown tool": [error(400, b"attempted to call tool 'x' which was not in request.tools"), ANSWER],
        "B39 Ollama": [error(500, {"error": "error parsing tool call"}), ANSWER],
        "one crash": [error(500, b"Internal Server Error"), ANSWER],
        "a refused result": [search("x"), NO_TOOLS, NO_TOOLS, NO_TOOLS, ANSWER],
    },
)
async def test_other_failures_do_not_end_search(sidecar, model, script):
    model.will(*script, ANSWER)
    for _ in range(2):
        await complete(sidecar)
    assert forms(model)[len(script) :] == ["tool"]


async def test_B5_a_refusal_that_depends_on_a_parameter_spares_other_requests(sidecar, model):
    model.will(refusing(NO_TOOLS, lambda body: "reasoning_effort" in body))
    await complete(sidecar, reasoning_effort="high")
    await complete(sidecar)
    assert forms(model) == ["tool", "prompted", "tool"]


async def test_B30_one_odd_conversation_does_not_end_search_for_a_model_that_takes_tools(sidecar, model):
    refusal = error(400, b"The `reasoning_content` in the thinking mode must be passed back to the API.")
    model.will(ANSWER, refusal, ANSWER)
    for _ in range(3):
        await complete(sidecar)
    assert form(model.requests[-1].json) == "tool"
