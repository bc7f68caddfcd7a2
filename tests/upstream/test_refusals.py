"""Remembering which models refuse tools."""

import pytest

from sidecar.upstream.refusals import context_size
from sidecar.upstream.restrictions import MEMORY_S
from tests.completion import complete
from tests.protocols.chat.wire import ANSWER, TEXT, fallbacks, form, forms, offers_search, table
from tests.standin import Say, error, search

NO_TOOLS = error(400, {"error": {"message": "m does not support tools"}})
OVERFLOW = error(400, {"error": {"message": "This model's maximum context length is 4096 tokens."}})


def refusing(refusal, when=lambda body: True):
    return lambda body: refusal if offers_search(body) and when(body) else ANSWER


@table(
    "refusal",
    {
        "the model has no tool template": NO_TOOLS,
        "the server lacks its template flag": error(500, {"error": {"message": "tools param requires --jinja flag"}}),
        "the server lacks its tool parser flags": error(
            400, {"message": '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser'}
        ),
        "a refusal with status 200": error(200, {"error": "Tools are not supported"}),
    },
)
async def test_a_refusal_is_paid_for_once_and_by_that_model_only(sidecar, model, refusal):
    model.will(refusing(refusal, lambda body: body["model"] == "m"))
    for name in ("m", "m", "other"):
        completion = await complete(sidecar, model=name)
        assert completion.text == TEXT
    assert forms(model) == ["tool", "prompted", "prompted", "tool"]
    assert fallbacks(sidecar) == {"refuses_tools": 1}


async def test_a_refusal_is_forgotten_after_a_while(sidecar, model, clock):
    model.will(refusing(NO_TOOLS))
    await complete(sidecar)
    clock.advance(MEMORY_S)
    await complete(sidecar)
    assert forms(model) == ["tool", "prompted"] * 2


@table(
    "script",
    {
        "the plain request fails too": [NO_TOOLS, NO_TOOLS, NO_TOOLS],
        "a full context": [OVERFLOW, ANSWER],
        "a full context whose error names functions": [
            error(400, b"maximum context length is 9 (8 in the functions)"),
            ANSWER,
        ],
        "an empty answer": [Say(""), ANSWER],
        "the server rejects its model's call": [error(400, {"error": {"code": "tool_use_failed"}}), ANSWER],
        "the server rejects a call to an unknown tool": [
            error(400, b"attempted to call tool 'x' which was not in request.tools"),
            ANSWER,
        ],
        "the server cannot parse its model's call": [error(500, {"error": "error parsing tool call"}), ANSWER],
        "one crash": [error(500, b"Internal Server Error"), ANSWER],
        "a refused result": [search("x"), NO_TOOLS, NO_TOOLS, NO_TOOLS, ANSWER],
    },
)
async def test_other_failures_do_not_end_search(sidecar, model, script):
    model.will(*script, ANSWER)
    for _ in range(2):
        await complete(sidecar)
    assert forms(model)[len(script) :] == ["tool"]


async def test_a_refusal_that_depends_on_a_parameter_spares_other_requests(sidecar, model):
    model.will(refusing(NO_TOOLS, lambda body: "reasoning_effort" in body))
    await complete(sidecar, reasoning_effort="high")
    await complete(sidecar)
    assert forms(model) == ["tool", "prompted", "tool"]


async def test_one_odd_conversation_does_not_end_search_for_a_model_that_takes_tools(sidecar, model):
    refusal = error(400, b"The `reasoning_content` in the thinking mode must be passed back to the API.")
    model.will(ANSWER, refusal, ANSWER)
    for _ in range(3):
        await complete(sidecar)
    assert form(model.requests[-1].json) == "tool"


@pytest.mark.parametrize(
    ("message", "size"),
    [
        ("This model's maximum context length is 4096 tokens. However, your prompt contains 5000 input tokens", 4096),
        ("Input length (5000) exceeds model's maximum context length (4096).", 4096),
        ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", 4096),
        ("The input (70000 tokens) is longer than the model's context length (65536 tokens).", 65536),
        ("Input length (61000 tokens) exceeds the maximum allowed length (59862 tokens).", 59862),
        ("This model's maximum context length is 8192 tokens on this server. You requested a total of 9000", 8192),
        ("request (4310 tokens) exceeds the available context size (4096 tokens), try increasing it", 4096),
        ("input (4310 tokens) is larger than the max context size (4096 tokens). skipping", 4096),
        (r'{"error": "{\"n_prompt_tokens\":4310,\"n_ctx\":4096}"}', 4096),
        ("Trying to keep the first 111490 tokens. The model is loaded with context length of only 32768 tokens", 32768),
        ("Cannot truncate prompt with n_keep (15028) >= n_ctx (7424)", 7424),
        ("greater than the context length (n_keep: 13055>= n_ctx: 4096).", 4096),
        ("Input validation error: `inputs` must have less than 4095 tokens. Given: 5000", 4095),
        ("`inputs` tokens + `max_new_tokens` must be <= 8192. Given: 8000 `inputs` tokens and 500", 8192),
        ("Context Window exceeded for given call. Model=m, Max Input Tokens=8192, Got=9000", 8192),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575),
        ("This model's maximum prompt length is 131,072 but the request contains 537,812 tokens", 131072),
        ("prompt is too long: 213462 tokens > 200000 maximum", 200000),
        ("Input length 50000 exceeds the maximum allowed input length of 32,768 tokens.", 32768),
        ("Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 300000", 272000),
        ("Prompt length 40000 is greater than max_seq_len 32000", 32000),
        ("The sum of prompt length (9000.0), query length (0) should not exceed max_num_tokens (8192)", 8192),
        ("the input length exceeds the context length", None),
        ("max_tokens is too large: 9000. This model supports at most 4096 completion tokens", None),
        ("`max_new_tokens` must be <= 1024. Given: 2000", None),
        ("Invalid 'tools[0].name': string too long. Expected a string with maximum length 128", None),
        ("Rate limit reached: Limit 6000 tokens per minute", None),
    ],
)
def test_an_overflow_names_the_size_in_many_ways(message, size):
    assert context_size(message, b"{}") == size
