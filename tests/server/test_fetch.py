"""`web_fetch` in the loop. The reader's own guards are tested with it."""

import pytest

from tests.completion import QUESTION, complete
from tests.server.support import WEATHER, hits, offered, told, user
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
    urls = [f"https://example.org/{n}" for n in range(4)]
    engine.results = hits(*urls)
    model.will(search("a", "b"), fetch(*urls), search("c"), Say("Done."))
    await complete(reading)
    assert sorted(engine.queries) == ["a", "b", "c"]
    assert ["status 404" in text for text in told(model.requests[2])[-4:]] == [True, True, True, False]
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
