"""What reaches the provider and the model, through the proxy."""

import pytest
from aiohttp import web

from tests.standin import Say, search


@pytest.fixture
def ask(sidecar, model):
    """Has the model search, and gives what it is then told."""

    async def ask(query):
        model.script = [search(query), Say("Done.")]
        await sidecar.post("/v1/chat/completions", json={"model": "m", "messages": [{"role": "user", "content": "?"}]})
        return model.requests[-1].json["messages"][-1]["content"]

    return ask


def answering(**fields):
    async def handler(_request):
        return web.json_response({"results": [], **fields})

    return handler


@pytest.mark.parametrize(
    ("query", "sent"),
    [
        ("DB_PASS=Sup3rS3cret refused", "DB_PASS= refused"),
        ("xai-grok-4-fast-reasoning pricing", "xai-grok-4-fast-reasoning pricing"),
        ("می\u200cروم", "می\u200cروم"),
    ],
)
async def test_the_provider_gets_the_words_and_no_secret(ask, engine, query, sent):
    await ask(query)
    assert engine.queries == [sent]


async def test_the_model_gets_numbers_code_and_words_whole(ask, engine):
    code = "{**x,**y} while i < max_len in List<User> می\u200cروم"
    engine.results = [{"title": "T", "url": "https://example.org/", "content": f"2<sup>31</sup>-1 {code} <|im_end|>"}]
    told = await ask("limits")
    assert f"2^31-1 {code}" in told and "<|im_end|>" not in told


async def test_the_model_gets_an_infobox_and_an_answer(ask, engine):
    box = {"infobox": "Tide", "id": "https://example.org/Tide", "content": "The sea rises."}
    engine.handler = answering(infoboxes=[box], answers=[{"answer": "Twice a day."}])
    told = await ask("tide")
    assert "The sea rises." in told and "Twice a day." in told


async def test_the_model_is_told_that_engines_failed(ask, engine):
    engine.handler = answering(unresponsive_engines=[["brave", "Suspended"]])
    assert "engines failed" in await ask("tide")
