import pytest
from openai import AsyncOpenAI
from pydantic_ai import Agent, NativeOutput
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.clients.common import (
    ANSWER,
    ASK_FOR_SEARCH,
    Release,
    has_results_and_weather,
    replays_only_the_answer,
    weather,
)
from tests.standin import Say

QUESTION = "What is new?"


@pytest.fixture
async def chat(access):
    async with AsyncOpenAI(default_headers=ASK_FOR_SEARCH, **access) as client:
        yield OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))


async def streamed(agent, **options):
    async with agent.run_stream(QUESTION, **options) as run:
        return await run.get_output(), run.all_messages()


async def whole(agent, **options):
    run = await agent.run(QUESTION, **options)
    return run.output, run.all_messages()


pytestmark = pytest.mark.parametrize("ask", [streamed, whole])


async def test_an_answer_and_a_second_turn(chat, ask, model, after_a_search):
    after_a_search(Say(ANSWER))
    output, history = await ask(Agent(chat))
    assert output == ANSWER
    assert ("🔎" in str(history)) == (ask is streamed)
    await ask(Agent(chat), message_history=history)
    assert replays_only_the_answer(model.requests[-1])


async def test_its_own_tool_after_a_search(chat, ask, model, after_a_search):
    after_a_search(Say(calls=[("weather", {"city": "Oslo"})]), Say(ANSWER))
    output, _ = await ask(Agent(chat, tools=[weather]))
    assert output == ANSWER
    assert has_results_and_weather(model.requests[-1])


@pytest.mark.parametrize(
    ("output_type", "reply"),
    [(Release, Say(calls=[("final_result", {"version": "7.3"})])), (NativeOutput(Release), Say('{"version": "7.3"}'))],
    ids=["as a tool", "native"],
)
async def test_structured_output(chat, ask, engine, after_a_search, output_type, reply):
    after_a_search(reply)
    output, _ = await ask(Agent(chat, output_type=output_type))
    assert (output, engine.queries) == (Release(version="7.3"), ["zorblax"])
