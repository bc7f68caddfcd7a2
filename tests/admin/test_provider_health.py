"""What the operator sees of a provider's failures and secrets, and what an edit does to requests in flight."""

import asyncio
import json

import pytest

from tests.admin.conftest import providers as with_providers
from tests.retrieval.search.standin import ANSWER, HANG, Providers, refuse
from tests.standin import Raw, Say, search

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Tides?"}]}


@pytest.fixture
async def providers():
    async with Providers() as running:
        yield running


def searxng(providers, name, **more):
    return {"type": "searxng", "url": f"{providers.url}/{name}", **more}


async def edit(site, **entries):
    return await site.admin.patch("/api/v1/settings", json=with_providers(**entries))


@pytest.mark.parametrize(("reply", "cause"), [(refuse(500), "HTTP 500"), (refuse(400), "HTTP 400"), (HANG, "in time")])
async def test_a_failure_shows_until_a_call_succeeds(open_site, providers, clock, reply, cause):
    providers.script("a", reply, ANSWER)
    timeout_ms = 1000 if reply is HANG else 10_000
    site = await open_site(web_search={"timeout_ms": timeout_ms}, **with_providers(a=searxng(providers, "a")))
    assert not (await site.admin.post("/api/v1/search", json={"query": "tides"})).ok
    clock.advance(600)
    status = await site.get("/api/v1/status")
    assert status["providers"][0]["state"] == "failing"
    assert cause in status["providers"][0]["reason"] and cause in str(status["needs_you"])
    assert (await site.admin.patch("/api/v1/settings", json={"web_search": {"timeout_ms": 10_000}})).ok
    assert (await site.get("/api/v1/status"))["providers"][0]["state"] == "failing"
    assert (await site.admin.post("/api/v1/search", json={"query": "tides"})).ok
    assert (await site.get("/api/v1/status"))["providers"][0]["state"] == "ready"


async def test_a_request_from_before_an_edit_searches_as_the_edit_says(open_site, providers, model):
    site = await open_site(**with_providers(a=searxng(providers, "a")))
    asked, edited = asyncio.Event(), asyncio.Event()
    call = {"id": "c", "type": "function", "function": {"name": "web_search", "arguments": '{"query": "tides"}'}}
    body = {"choices": [{"index": 0, "message": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}

    def slow_search(_request):
        asked.set()
        return Raw([edited, json.dumps(body).encode()], headers={"Content-Type": "application/json"})

    model.script = [slow_search, Say("Done.")]
    request = asyncio.ensure_future(site.proxy.post("/v1/chat/completions", json=CHAT))
    await asked.wait()
    assert (await edit(site, a=None, b=searxng(providers, "b"))).ok
    edited.set()
    assert (await request).ok
    assert providers.called == "b"


async def test_a_header_is_kept_like_a_key(open_site, providers, model, tmp_path):
    site = await open_site(**with_providers(a=searxng(providers, "a")))
    assert (await edit(site, a={"headers": {"X-Team": "plain-looking-words"}, "params": {"engines": "x"}})).ok
    model.script = [search("tides"), Say("Done.")]
    await site.proxy.post("/v1/chat/completions", json=CHAT)
    assert (providers.calls[0].headers["X-Team"], providers.calls[0].fields["engines"]) == ("plain-looking-words", "x")
    shown = [await site.get("/api/v1/settings"), await site.get("/providers")]
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert "plain-looking-words" not in str(shown + stored)

    moved = await edit(site, a={"url": f"{providers.url}/b"})
    assert moved.status == 400 and "enter the header again" in await moved.text()
    assert (await edit(site, a={"url": f"{providers.url}/b", "headers": {"X-Team": "new"}})).ok
