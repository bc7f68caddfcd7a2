"""The evidence fits the model's context, and the user's words are never what is cut."""

import pytest
from msgspec.structs import replace

from sidecar.upstream.profile import SERVERS
from tests.engine.playbook import Playbook
from tests.engine.servers import tokens
from tests.protocols.clients import user
from tests.standin import Say, search

LONG = "Please tell me about the tides of the northern coast and the ferries. " * 115  # 1,500 words
OLLAMA = replace(SERVERS["ollama"], context_tokens=4096)


@pytest.fixture(
    params=["The tide of {} comes in at {} and goes out to the sea. ", "{}港的潮水在{}点涨起然后退回大海。"],
    ids=["en", "zh"],
)
def rich(request):
    def page(name):
        return "".join(request.param.format(name, hour) for hour in range(100))

    return lambda query: {f"https://example.org/{query}/{n}": page(f"{query}{n}") for n in range(5)}


@pytest.mark.parametrize(
    "size_from",
    [
        {"profile": OLLAMA},
        {"profile": replace(SERVERS["llama.cpp"], context_tokens=4096)},
        {"profile": replace(SERVERS["vllm"], context_tokens=4096)},
        {"models": {"m": {"context_tokens": 4096}}},
    ],
    ids=["Ollama", "llama.cpp", "vLLM", "the settings"],
)
def test_three_searches_fit_beside_a_long_question(rich, size_from):
    book = Playbook(**size_from)
    book.results = rich
    turn = book.play(search("a"), search("b"), search("c"), Say("So."), history=[user(LONG)], limit=500)
    assert all(tokens(body) + body["max_tokens"] <= 4096 for body in turn.requests)
    assert all(user(LONG) in body["messages"] for body in turn.requests)
    assert all(f"example.org/{query}/0" in turn.prompt for query in "abc")


def test_earlier_evidence_gives_way_oldest_first(rich):
    book, history = Playbook(models={"m": {"context_tokens": 6000, "evidence_chars": 2000}}), []
    book.results = rich
    for query in "abcdefghij":
        turn = book.play(search(query), Say(f"So {query}."), history=[*history, user(f"And {query}?")])
        assert all(tokens(body) < 6000 for body in turn.requests)
        history = turn.history
    kept = [f"example.org/{query}/0" in turn.prompt for query in "abcdefghij"]
    assert kept == sorted(kept)
    assert (kept[0], kept[-2]) == (False, True)


def test_a_conversation_that_ollama_cuts_anyway_still_gets_evidence(rich):
    book = Playbook(profile=OLLAMA)
    book.results = rich
    history = [*[user(LONG), {"role": "assistant", "content": "So."}] * 3, user("And now?")]
    turn = book.play(search("a", tokens=(3950, 5)), Say("So."), history=history)
    assert len(turn.told[-1]) > 800
