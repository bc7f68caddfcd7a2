import json

import openai
import pytest

from tests.clients.common import (
    ANSWER,
    ASK_FOR_SEARCH,
    MARKER,
    Release,
    has_results_and_weather,
    replays_only_the_answer,
    weather,
)
from tests.completion import QUESTION
from tests.standin import CUT, Say, chunk, search, sse

WEATHER = {"type": "function", "function": {"name": "weather", "strict": True, "parameters": {"type": "object"}}}


@pytest.fixture
async def client(access):
    async with openai.AsyncOpenAI(**access) as client:
        yield client


@pytest.fixture(params=["streamed", "whole"])
def ask(client, request):
    async def streamed(**options):
        async with client.chat.completions.stream(
            model="m", stream_options={"include_usage": True}, **options
        ) as events:
            return await events.get_final_completion()

    async def whole(**options):
        return await client.chat.completions.parse(model="m", **options)

    return streamed if request.param == "streamed" else whole


async def test_an_answer_has_its_citation_and_the_summed_usage(ask, after_a_search):
    after_a_search(Say(ANSWER))
    completion = await ask(messages=QUESTION)
    (choice,) = completion.choices
    assert (choice.message.role, choice.message.content, choice.finish_reason) == ("assistant", ANSWER, "stop")
    assert (choice.message.tool_calls, completion.usage.total_tokens) == (None, 30)
    cited = choice.message.annotations[0].url_citation
    assert ANSWER[cited.start_index : cited.end_index] == cited.url == "https://example.org/z"


async def test_its_own_tool_in_a_turn_with_a_search(ask, model):
    model.will(Say(calls=[("web_search", {"query": "zorblax"}), ("weather", {"city": "Oslo"})]), Say(ANSWER))
    message = (await ask(messages=QUESTION, tools=[WEATHER])).choices[0].message
    (call,) = message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": weather(**json.loads(call.function.arguments))}
    completion = await ask(messages=[*QUESTION, message, result], tools=[WEATHER])
    assert completion.choices[0].message.content == ANSWER
    assert has_results_and_weather(model.requests[-1])


async def test_structured_output(ask, model):
    model.will(search("zorblax", text="Let me look."), Say('{"version": "7.3"}'))
    completion = await ask(messages=QUESTION, response_format=Release, extra_headers=ASK_FOR_SEARCH)
    assert completion.choices[0].message.parsed == Release(version="7.3")


async def test_a_second_turn_replays_no_marker(client, model, after_a_search):
    after_a_search(Say(ANSWER))
    async with client.chat.completions.stream(model="m", messages=QUESTION) as events:
        message = (await events.get_final_completion()).choices[0].message
    assert message.reasoning_content == MARKER
    await client.chat.completions.create(model="m", messages=[*QUESTION, message, *QUESTION])
    assert replays_only_the_answer(model.requests[-1])


async def test_a_stream_that_dies_raises(client, after_a_search):
    after_a_search(sse(chunk({"content": "Half"}), CUT))
    events = await client.chat.completions.create(model="m", messages=QUESTION, stream=True)
    with pytest.raises(openai.APIError, match="model server"):
        _ = [event async for event in events]
