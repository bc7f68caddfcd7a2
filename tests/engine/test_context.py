"""The evidence fits the model's context, and the user's words are never what is cut."""

import json
import math

import pytest
from aiohttp import web

from tests.completion import complete
from tests.engine.servers import as_llama_cpp, as_ollama, as_vllm
from tests.protocols.clients import user
from tests.standin import Say, error, search

LONG = "Please tell me about the tides of the northern coast and the ferries. " * 115  # 1,500 words


def tokens(body):
    """As a tokenizer that is poor outside English counts."""
    text = json.dumps([body["messages"], body.get("tools")], ensure_ascii=False)
    return math.ceil(sum(0.25 if char.isascii() else 1.5 for char in text))


@pytest.fixture(
    params=["The tide of {} comes in at {} and goes out to the sea. ", "{}港的潮水在{}点涨起然后退回大海。"],
    ids=["en", "zh"],
)
def rich(request, engine):
    async def results(http):
        query = http.query["q"]
        texts = ("".join(request.param.format(f"{query}{page}", hour) for hour in range(300)) for page in range(5))
        found = [{"title": "T", "url": f"https://example.org/{query}/{n}", "content": t} for n, t in enumerate(texts)]
        return web.json_response({"results": found})

    engine.handler = results


@pytest.mark.parametrize("server", [as_ollama, as_llama_cpp, lambda model: as_vllm(model, 4096), None])
async def test_three_searches_fit_beside_a_long_question(start, model, rich, server):
    sidecar = await start(models={"m": {} if server else {"context_tokens": 4096}})
    if server:
        server(model)
    model.will(search("a"), search("b"), search("c"), Say("So."))
    await complete(sidecar, messages=[user(LONG)], max_tokens=500)
    assert all(tokens(seen.json) + seen.json["max_tokens"] <= 4096 for seen in model.requests)
    assert all(user(LONG) in seen.json["messages"] for seen in model.requests)
    assert all(f"example.org/{query}/0".encode() in model.requests[-1].raw for query in "abc")


async def test_an_overflow_error_teaches_the_size(sidecar, model, rich):
    overflow = error(400, {"error": {"message": "This model's maximum context length is 1000 tokens."}})
    model.will(
        lambda body: overflow if tokens(body) > 1000 else Say("So.") if len(body["messages"]) > 2 else search("a")
    )
    assert [(await complete(sidecar)).text, len(model.requests)] == ["So.", 3]
    assert [(await complete(sidecar)).text, len(model.requests)] == ["So.", 5]


async def test_an_error_that_quotes_the_request_teaches_nothing(sidecar, model, rich):
    words = "maximum context length is 500 tokens"
    model.will(error(400, {"error": f"Bad input: {words}"}), Say("So."), search("a"), Say("So."))
    await complete(sidecar, messages=[user(words)])
    await complete(sidecar)
    assert tokens(model.requests[-1].json) > 1000


async def ollama_chat(sidecar, model, **options):
    model.will(search("a"), Say("So."))
    await sidecar.post("/api/chat", json={"model": "m", "messages": [user("Hi")], "stream": False, "options": options})
    return model.requests[-1].json


async def test_one_requests_num_ctx_changes_nothing_for_the_others(start, model, rich):
    as_ollama(model, loaded=lambda: model.requests and model.requests[-1].json["options"].get("num_ctx", 32768))
    sidecar = await start(web_search={"evidence_chars": 20_000})
    small, usual = await ollama_chat(sidecar, model, num_ctx=1024), await ollama_chat(sidecar, model)
    assert tokens(small) < 1024 < 4096 < tokens(usual)
    assert (small["truncate"], small["shift"], "truncate" in model.requests[0].json) == (False, False, False)


async def test_earlier_evidence_gives_way_oldest_first(start, model, rich):
    sidecar, history = await start(models={"m": {"context_tokens": 6000, "evidence_chars": 2000}}), []
    for query in "abcdefghij":
        model.will(search(query), Say(f"So {query}."))
        history.append(user(f"And {query}?"))
        history.append({"role": "assistant", "content": (await complete(sidecar, messages=history)).text})
    kept = [f"example.org/{query}/0".encode() in model.requests[-1].raw for query in "abcdefghij"]
    assert kept == sorted(kept)
    assert (kept[0], kept[-2]) == (False, True)
    assert all(tokens(seen.json) < 6000 for seen in model.requests)


async def test_an_error_that_recurs_without_the_evidence_teaches_nothing(sidecar, model, rich):
    model.will(error(400, b'Unknown field {"n_ctx": 512}'))
    await complete(sidecar, n_ctx=512)
    model.will(search("a"), Say("So."))
    await complete(sidecar)
    assert tokens(model.requests[-1].json) > 1000


async def test_a_relayed_requests_num_ctx_changes_nothing_either(sidecar, model, rich):
    as_ollama(model, loaded=lambda: model.requests and model.requests[-1].json["options"].get("num_ctx", 32768))
    job = {"model": "m", "messages": [user("Hi")], "stream": False, "options": {"num_ctx": 512}}
    await sidecar.post("/api/chat", json=job, headers={"x-sidecar-task": "title"})
    assert tokens(await ollama_chat(sidecar, model)) > 1000


async def test_a_conversation_that_ollama_cuts_anyway_still_gets_evidence(sidecar, model, rich):
    as_ollama(model)
    model.will(search("a", tokens=(3950, 5)), Say("So."))
    await complete(sidecar, messages=[*[user(LONG), {"role": "assistant", "content": "So."}] * 3, user("And now?")])
    assert len(model.requests[-1].json["messages"][-1]["content"]) > 800
