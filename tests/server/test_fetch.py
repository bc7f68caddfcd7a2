"""`web_fetch` in the loop. The reader is a stand-in that dials nothing; its own guards are tested with it."""

import pytest

from sidecar.services import SERVICES
from sidecar.types import LookupFailed, Page
from tests.completion import QUESTION, complete
from tests.server.support import WEATHER, hits, offered, told, user
from tests.standin import Say, search

RESULT = "https://example.org/z"
OTHER = "https://example.net/other"


class Reader:
    available = True

    def __init__(self):
        self.opened = []
        self.error = None

    async def read(self, query, caller, settings):
        self.opened.append(query.url)
        if self.error:
            raise self.error
        return Page(query.url, "The page", f"Deep down it says 42. More is at {OTHER}")


def fetch(*urls):
    return Say(calls=[("web_fetch", {"url": url, "question": "what does it say"}) for url in urls])


@pytest.fixture
def reader():
    return Reader()


@pytest.fixture
async def reading(start, reader):
    sidecar = await start(web_search={"read_pages": True})
    sidecar.app[SERVICES].pages = reader
    return sidecar


async def test_it_is_off_by_default_even_if_the_model_calls_it(sidecar, model, reader):
    sidecar.app[SERVICES].pages = reader
    model.will(search("q"), fetch(RESULT), Say("Done."))
    assert (await complete(sidecar)).text == "Done."
    assert (offered(model.requests[0]), reader.opened) == (["web_search"], [])


async def test_it_is_not_offered_without_its_extra(reading, model, reader):
    reader.available = False
    await complete(reading)
    assert offered(model.requests[0]) == ["web_search"]


async def test_a_result_is_read_marked_and_keeps_its_number(reading, model, reader):
    model.will(search("q"), fetch(RESULT), Say(f"42, says {RESULT}"))
    completion = await complete(reading)
    assert offered(model.requests[0]) == ["web_search", "web_fetch"]
    assert completion.markers == ["🔎 web_search: q", f"📄 web_fetch: {RESULT}"]
    assert "it says 42" in told(model.requests[2])[1]
    assert "[1]" in told(model.requests[2])[1]
    assert [citation["url"] for citation in completion.annotations] == [RESULT]


async def test_a_url_from_the_user_can_be_read_and_cited(reading, model, reader, stream):
    for content in (f"Sum up {OTHER}.", [{"type": "text", "text": f"Sum up [this]({OTHER})"}]):
        model.will(fetch(OTHER), Say(f"42, says {OTHER}"))
        completion = await complete(reading, stream, messages=[user(content)])
        assert [citation["url"] for citation in completion.annotations] == [OTHER]
    assert reader.opened == [OTHER, OTHER]


async def test_nothing_that_the_model_adds_to_a_url_leaves(reading, model, reader):
    changed = [f"{RESULT}?d=secret", f"{RESULT}/secret", "https://secret.example.org/z", f"{RESULT}#secret"]
    model.will(search("q"), fetch(*changed, "https://example.net/", f"{OTHER}?d=secret"), Say("Done."))
    assert (await complete(reading, messages=[user(f"See {OTHER}")])).text == "Done."
    assert set(reader.opened) <= {RESULT}


async def test_a_url_from_anywhere_else_is_refused(reading, model, reader):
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
    assert reader.opened == [RESULT]


async def test_pages_have_a_limit_of_their_own(reading, model, engine, reader):
    urls = [f"https://example.org/{n}" for n in range(4)]
    engine.results = hits(*urls)
    model.will(search("a", "b"), fetch(*urls), search("c"), Say("Done."))
    await complete(reading)
    assert (reader.opened, sorted(engine.queries)) == (urls[:3], ["a", "b", "c"])
    assert "limit" in told(model.requests[2])[-1]


@pytest.mark.parametrize("error", [LookupFailed("timeout", "The page took too long"), RuntimeError("a bug")])
async def test_a_page_that_fails_becomes_a_sentence(reading, model, reader, error):
    reader.error = error
    model.will(search("q"), fetch(RESULT), Say("Done."))
    assert (await complete(reading)).text == "Done."
    assert "answer from what you know" in told(model.requests[2])[1]


async def test_a_clients_own_web_fetch_stays_the_clients(reading, model, reader):
    model.will(search("q"), fetch(RESULT))
    completion = await complete(reading, tools=[{"type": "function", "function": {"name": "web_fetch"}}])
    assert offered(model.requests[0]) == ["web_fetch", "web_search"]
    assert ([call["function"]["name"] for call in completion.calls], reader.opened) == (["web_fetch"], [])
