import functools
import operator

import httpx
import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_openai import ChatOpenAI

from tests.clients.common import (
    ANSWER,
    ASK_FOR_SEARCH,
    Release,
    has_results_and_weather,
    replays_only_the_answer,
    weather,
)
from tests.standin import Say

QUESTION = HumanMessage("What is new?")


@pytest.fixture
async def chat(access):
    async with httpx.AsyncClient() as http:
        yield ChatOpenAI(model="m", stream_usage=True, default_headers=ASK_FOR_SEARCH, http_async_client=http, **access)


async def streamed(chat, messages):
    return functools.reduce(operator.add, [piece async for piece in chat.astream(messages)])


async def whole(chat, messages):
    return await chat.ainvoke(messages)


@pytest.mark.parametrize("ask", [streamed, whole])
async def test_an_answer_and_a_second_turn(chat, ask, model, after_a_search):
    after_a_search(Say(ANSWER))
    message = await ask(chat, [QUESTION])
    assert (message.content, message.tool_calls, message.usage_metadata["total_tokens"]) == (ANSWER, [], 30)
    assert message.response_metadata["finish_reason"] == "stop"
    await ask(chat, [QUESTION, message, QUESTION])
    assert replays_only_the_answer(model.requests[-1])


@pytest.mark.parametrize("ask", [streamed, whole])
async def test_its_own_tool_after_a_search(chat, ask, model, after_a_search):
    after_a_search(Say(calls=[("weather", {"city": "Oslo"})]), Say(ANSWER))
    with_tool = chat.bind_tools([weather])
    message = await ask(with_tool, [QUESTION])
    (call,) = message.tool_calls
    result = ToolMessage(weather(**call["args"]), tool_call_id=call["id"])
    assert (await ask(with_tool, [QUESTION, message, result])).content == ANSWER
    assert has_results_and_weather(model.requests[-1])


async def test_structured_output(chat, engine, after_a_search):
    after_a_search(Say('{"version": "7.3"}'))
    assert await chat.with_structured_output(Release).ainvoke([QUESTION]) == Release(version="7.3")
    assert engine.queries == ["zorblax"]
