"""Try it, as a browser without script gets it."""

import asyncio
import html
import re

import pytest
from aiohttp import web

from sidecar.admin.pages import trial
from sidecar.types import Caller, PageQuery
from tests.engine.servers import as_llama_cpp
from tests.standin import CUT, DONE, Raw, Say, chunk, error, search, sse

HTML = {"Content-Type": "text/html"}


async def ask(tab, question, **fields):
    for name, text in {"question": question, **fields}.items():
        tab[name] = text
    return await tab.press("Ask")


async def asked(site, question="Which Zorblax is the latest?"):
    return await ask(await site.tab("/try"), question)


async def test_the_timeline_has_the_strategy_each_round_each_provider_and_each_page(pages, open_site, model, engine):
    pages.html["/z"] = "<title>Z</title><p>Zorblax 7.3 is called Pale Heron, and it starts twice as fast.</p>"
    pages.network.names["inside.example"] = ["10.0.0.1"]
    engine.results += [
        {"title": "Slow", "url": "https://example.net/silent", "content": "Wait."},
        {"title": "Inside", "url": "https://inside.example/", "content": "Private."},
    ]
    entries = {"down": {"type": "searxng", "url": model.url}, "web": {"type": "searxng", "url": engine.url}}
    pool = {"strategy": "priority", "providers": entries}
    site = await open_site(web_search={"page_wait_ms": 1000}, integrations={"search": pool})
    await site.services.retriever.retrieve(PageQuery("https://example.org/z"), Caller(), site.settings, 1000)  # cached
    model.will(search("otter census", tokens=(210, 12)), Say("It is 7.3 [1].", reasoning="Easy.", tokens=(1400, 9)))

    tab = await asked(site)
    took = r"[\d.]+ m?s"
    assert re.search(
        rf"Strategy: tool calls Nothing says that it cannot call tools\. Round 1 .* 210 tokens in, 12 out .* {took}"
        rf".* web_search: otter census Success 4 results from web .* Provider down .*404.* {took} Failed Provider web"
        rf" {took} Answered Zorblax \S+ from the cache {took} Read Tides \S+ HTTP 404 {took} Failed Slow .* Late"
        rf" Inside \S+ its address is private {took} Refused Round 2 .* 1,400 tokens in, 9 out .* Done after",
        tab.text,
    ), tab.text
    (address,) = re.findall(r'href="(/requests/\w+)"', tab.html)
    assert re.search(r"User \(admin\) .* web_search: otter census", (await site.tab(address)).text)
    assert "Answer It is 7.3 [1] . [1] Zorblax" in tab.text and "Pale Heron" in tab.text and "🔎" not in tab.text


async def test_it_shows_the_passages_as_they_were_fitted_to_the_context(open_site, model, engine):
    engine.results[0]["content"] = " ".join(f"Zorblax fact number {n} is about otters." for n in range(75))
    site = await open_site(models={"m": {"context_tokens": 700}})
    model.will(search("zorblax"), Say("Otters."))
    shown = html.unescape(re.findall(r"(?s)<pre[^>]*>(.*?)</pre>", (await asked(site)).html)[-1])
    assert shown == model.requests[-1].json["messages"][-1]["content"]
    assert 0 < shown.count("otters") < 30


async def test_the_page_comes_while_the_model_writes_and_leaving_it_stops_the_model(site, model):
    model.will(sse(chunk({"content": "First words"}), *[0.01, chunk({"content": " more"})] * 1000, DONE))
    response = await site.admin.post("/try", data={"model": "m", "question": "Hello?"})
    assert b"Round 1" in await response.content.readuntil(b"First words")
    response.close()
    await asyncio.wait_for(model.cancelled.wait(), 5)


async def test_a_follow_up_has_the_conversation_and_its_sources(site, model, engine):
    model.will(search("zorblax"), Say('It is "7.3"\n<b>now</b> [1].'), Say("At six [2]."))
    tab = await asked(site)
    assert tab["question"] == "" and "Follow-up question" in tab.text
    await ask(tab, "And the tide? 潮")
    roles = [message["role"] for message in model.requests[-1].json["messages"]]
    assert (roles[1:], engine.queries) == (["user", "assistant", "tool", "assistant", "user"], ["zorblax"])
    assert "[2] Tides" in tab.text and "Invented" not in tab.text and "<b>now" not in tab.html
    assert re.search(r'class="answered"[^/]*/b&gt; <a href="https://example.org/z[^>]*>\[1]</a>', tab.html)
    assert (await ask(tab, "More?", earlier='["odd"]')).status == 400


async def test_half_a_surrogate_pair_does_not_end_the_conversation(site, model):
    model.will(Say("Odd \ud83d text"), Say("Fine."))
    assert "Answer Did not search Fine." in (await ask(await asked(site), "And?")).text


async def test_the_round_that_writes_a_follow_ups_query_is_shown(open_site, model):
    site = await open_site(models={"m": {"web_search": "always"}})
    model.will(Say("It is 7.3 [1]."), Say("zorblax release date", tokens=(80, 4)), Say("Today."))
    tab = await ask(await asked(site), "And when?")
    assert re.search(
        "search first .* Round 1 .* hidden .* 80 tokens in, 4 out .* web_search: zorblax release date .* Round 2",
        tab.text,
    )


async def test_a_change_of_strategy_is_shown_with_its_cause(site, model):
    model.will(error(400, {"error": "m does not support tools"}), Say('web_search("zorblax")'), Say("7.3 [1]"))
    assert re.search(
        "Strategy: tool calls .* HTTP 400: m does not support tools Strategy: prompted The server refuses tools"
        ".* web_search: zorblax .* In the results",
        (await asked(site)).text,
    )
    assert "Prompted: the server refuses tools for it. Context: unknown" in (await site.tab("/models")).text
    model.will(Say("7.3 [1]"))
    page = await site.admin.post("/try", data={"model": "m", "question": "Zorblax?", "online": "true"})
    assert "Strategy: search first" in await page.text()


async def test_the_models_page_has_the_strategy_and_the_context_before_any_request(site, model):
    as_llama_cpp(model, context=8192, tools=False)
    text = (await site.tab("/models")).text
    assert "Prompted: the server says that its template has no tools. Context: 8192 tokens" in text
    assert "Evidence: medium (4000 characters), until" in text
    assert model.requests == [] and "All is well" in (await site.tab("/")).text


@pytest.mark.parametrize(
    ("reply", "cause", "fix"),
    [
        (error(404, {"error": {"message": "No model <m>"}}), "HTTP 404: No model <m>", "Check the model's name"),
        (error(400, {"message": "Not for chat"}), "HTTP 400: Not for chat", "that it is a chat model"),
        (error(401, {"error": "Bad key s3cret"}), "HTTP 401: Bad key ***", "Set “Key for the model server”"),
        (error(500, b"CUDA is out of memory"), "HTTP 500: CUDA is out of memory", "Look in its log"),
        (Raw([b"<html><h1>Bad Gateway</h1></html>"], 502, HTML), "HTTP 502: Bad Gateway", "Look in its log"),
        (Raw([b"<!doctype html><p>Sign in</p>"], 200, HTML), "a web page (HTML)", "Point --upstream"),
        (Raw([b""]), "ended before it was complete", "Look in its log"),
        (Say(""), "answer was empty", "Check its chat template"),
        (Raw([CUT]), "cannot be reached", "Check that the model server runs"),
        (sse(chunk({"content": "Half"}), CUT), "ended before it was complete", "Look in its log"),
    ],
)
async def test_a_failure_shows_the_servers_message_and_the_fix(open_site, model, reply, cause, fix):
    model.will(reply)
    tab = await asked(await open_site(upstream_api_key="s3cret"), "Why?")
    notice = tab.text.partition("Failed after")[2]
    assert cause in notice and fix in notice and "s3cret" not in tab.html
    assert (tab["question"], tab["earlier"]) == ("Why?", "[]")


@pytest.mark.parametrize("before", [[], [chunk({"content": "Half"})]])
async def test_a_model_that_hangs_is_given_up(site, model, monkeypatch, before):
    monkeypatch.setattr(trial, "PATIENCE_S", 0.2)
    model.will(sse(*before, asyncio.Event()))
    assert "did not answer within 0.2 seconds. It may still be loading" in (await asked(site)).text
    await asyncio.wait_for(model.cancelled.wait(), 5)


@pytest.mark.parametrize(("status", "cause"), [(403, "JSON output is off"), (429, "limiter"), (500, "500")])
async def test_a_failed_search_names_its_provider_and_cause(site, model, engine, status, cause):
    async def fail(request):
        return web.Response(status=status)

    engine.handler = fail
    model.will(search("zorblax"), Say("I do not know."))
    assert re.search(rf"web_search: zorblax Failed web: .*{cause}.* Round 2", (await asked(site)).text)


async def test_a_made_up_link_is_flagged_without_a_search_but_not_the_admins_own(site, model):
    model.will(Say("See https://made-up.example/a and https://mine.example/b"))
    tab = await asked(site, "What of https://mine.example/b?")
    assert re.findall("<mark>(.*?)</mark>", tab.html) == ["https://made-up.example/a"]
    assert "Did not search" in tab.text


async def test_a_model_without_search_is_not_asked(open_site, model):
    tab = await asked(await open_site(models={"m": {"web_search": False}}), "Why?")
    assert "Web search is off" in tab.text and (tab["question"], model.requests) == ("Why?", [])
