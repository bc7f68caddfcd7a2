"""`web_fetch` in the loop. The reader's own guards are tested with it."""

from itertools import pairwise

import pytest
from aiohttp import web

from sidecar.services import SERVICES
from tests.completion import QUESTION, complete
from tests.retrieval.pages.network import redirect
from tests.server.support import WEATHER, hits, metric, offered, told, user
from tests.standin import Say, search

RESULT = "https://example.org/z"
TIDES = "https://example.com/tides"
OTHER = "https://example.net/other"


def fetch(*urls):
    return Say(calls=[("web_fetch", {"url": url, "question": "what does it say"}) for url in urls])


@pytest.fixture
async def reading(start, pages):
    pages.html["/z"] = pages.html["/other"] = f"<title>The page</title><p>Deep down it says 42. More is at {OTHER}"
    return await start(web_search={"read_pages": True})


async def test_switched_off_it_opens_nothing_even_if_the_model_calls_it(start, model, pages):
    model.will(search("q"), fetch(RESULT), Say("Done."))
    assert (await complete(await start(web_search={"read_pages": False}))).text == "Done."
    assert (offered(model.requests[0]), pages.opened) == (["web_search"], [])


async def test_a_result_is_read_marked_and_keeps_its_number(reading, model, pages):
    model.will(search("q"), fetch(RESULT), Say(f"42, says {RESULT}"))
    completion = await complete(reading)
    assert offered(model.requests[0]) == ["web_search", "web_fetch"]
    assert completion.markers == ["🔎 web_search: q", f"📄 web_fetch: {RESULT}"]
    assert "it says 42" in told(model.requests[2])[0]
    assert "[1]" in told(model.requests[2])[1]
    assert [citation["url"] for citation in completion.annotations] == [RESULT]


async def test_a_url_from_the_user_can_be_read_and_cited(reading, model, pages, stream):
    for content in (f"Sum up {OTHER}.", [{"type": "text", "text": f"Sum up [this]({OTHER})"}]):
        model.will(fetch(OTHER), Say(f"42, says {OTHER}"))
        completion = await complete(reading, stream, messages=[user(content)])
        assert [citation["url"] for citation in completion.annotations] == [OTHER]
    assert pages.opened == [OTHER, OTHER]


async def test_nothing_that_the_model_adds_to_a_url_leaves(reading, model, pages):
    changed = [f"{RESULT}?d=secret", f"{RESULT}/secret", "https://secret.example.org/z", f"{RESULT}#secret"]
    model.will(search("q"), fetch(*changed, "https://example.net/", f"{OTHER}?d=secret"), Say("Done."))
    assert (await complete(reading, messages=[user(f"See {OTHER}")])).text == "Done."
    assert set(pages.opened) == {RESULT, TIDES}


async def test_a_url_from_anywhere_else_is_refused(reading, model, pages):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    called = {"role": "assistant", "tool_calls": [call]}
    for messages, script in (
        ([*QUESTION, called, {"role": "tool", "tool_call_id": "c", "content": OTHER}], []),
        ([*QUESTION, {"role": "assistant", "content": OTHER}, user("Go on")], []),
        (QUESTION, [search("q"), fetch(RESULT)]),  # the page names it
    ):
        model.will(*script, fetch(OTHER), Say("Done."))
        completion = await complete(reading, messages=messages, tools=[WEATHER])
        assert "Only a URL from" in told(model.requests[-1])[-1]
        assert "Only a URL from" in completion.markers[-1]
    assert OTHER not in pages.opened


async def test_pages_have_a_limit_of_their_own(reading, model, engine, pages):
    urls = [f"https://example.org/{n}" for n in range(7)]
    engine.results = hits(*urls[:4])
    model.will(search("a", "b"), fetch(*urls), search("c"), Say("Done."))
    await complete(reading, messages=[user(" ".join(urls[4:]))])
    assert sorted(engine.queries) == ["a", "b", "c"]
    assert ["status 404" in text for text in told(model.requests[2])[-7:]] == [True] * 6 + [False]
    assert "limit" in told(model.requests[2])[-1]


async def test_a_page_that_fails_becomes_a_sentence(reading, model, pages):
    pages.html.clear()
    model.will(search("q"), fetch(RESULT), Say("Done."))
    assert (await complete(reading)).text == "Done."
    assert "answer from what you know" in told(model.requests[2])[1]


async def test_a_clients_own_web_fetch_stays_the_clients(reading, model, pages):
    model.will(search("q"), fetch(RESULT))
    completion = await complete(reading, tools=[{"type": "function", "function": {"name": "web_fetch"}}])
    assert offered(model.requests[0]) == ["web_fetch", "web_search"]
    assert [call["function"]["name"] for call in completion.calls] == ["web_fetch"]


async def test_a_followed_link_passes_the_guard_and_the_lists_and_is_audited(start, model, pages):
    links = [f"https://example.net/{path}" for path in ("guide", "closed/plans", "moved")]
    pages.html["/other"] = "<p>Read on, since there is much more to say about it: " + " or ".join(
        f'<a href="{link.removeprefix("https://example.net")}">here</a>' for link in links
    )
    pages.html["/guide"] = "<p>Turn it twice."
    pages.routes["/moved"] = lambda: web.Response(status=302, headers={"Location": "https://example.com/z"})
    pages.network.names["example.com"] = ["10.0.0.5"]
    sidecar = await start(web_search={"read_pages": True, "blocked_domains": ["example.net/closed"]})
    model.will(fetch(OTHER), fetch(*links), Say("Done."))
    await complete(sidecar, messages=[user(f"See {OTHER}")])

    assert "Turn it twice." in told(model.requests[2])[1]
    assert sorted(pages.opened) == [links[0], links[2], OTHER]
    events, _ = await sidecar.app[SERVICES].store.audit(limit=9)
    statuses = {event.query: event.status for event in events}
    assert [statuses[link] for link in links] == ["success", "blocked", "blocked"]


async def test_the_size_of_what_was_handed_over_is_counted(reading, model, pages):
    model.will(fetch(OTHER), fetch(OTHER), Say("Done."))  # the second call hands over nothing new
    await complete(reading, messages=[user(f"See {OTHER}")])
    assert metric(reading, "evidence_characters_sum") == len(f"Deep down it says 42. More is at {OTHER}")


@pytest.mark.parametrize("question", ["Summarise this page", f"Translate {OTHER} into English, please"])
async def test_a_task_for_the_whole_page_reads_it_in_order(reading, model, pages, question):
    pages.html["/other"] = "".join(f"<p>P{n}. {'The tide rose. ' * 15}" for n in range(200)) + "<p>Page summary."
    model.will(Say(calls=[("web_fetch", {"url": OTHER, "question": question})]), Say("Done."))
    await complete(reading, messages=[user(f"See {OTHER}")])
    assert "This is part 1 of 3." in told(model.requests[1])[0]


async def test_a_page_behind_a_long_chain_of_redirects_is_read(reading, model, pages):
    hops = ["/short", "/doi", "/publisher", "/www", "/authorize", "/transit", "/article", "/other"]
    pages.routes |= {path: redirect(target) for path, target in pairwise(hops)}
    model.will(fetch("https://example.net/short"), Say("Done."))
    await complete(reading, messages=[user("See https://example.net/short")])
    assert "it says 42" in told(model.requests[1])[0]
