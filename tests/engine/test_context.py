"""The evidence fits the model's context, and the user's words are never what is cut."""

import json

import pytest
from msgspec.structs import replace

from sidecar.engine.commands import Remember
from sidecar.upstream.profile import SERVERS, TokenWeight
from tests.completion import complete
from tests.engine.playbook import Playbook
from tests.engine.servers import as_ollama, tokens
from tests.protocols.clients import user
from tests.standin import Say, error, search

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


# About 14,000 tokens each, for a good tokenizer.
DENSE = {
    "Python": "    result[key] = self._items.get(name, {}).setdefault(value, [])\n" * 850,
    "German": "Die Fähren fahren wegen anhaltender Sturmwarnungen vorläufig nicht. " * 820,
    "Russian": "Паромы временно не ходят из-за штормового предупреждения. " * 530,
    "Chinese": "由于持续的风暴警告渡轮暂时停止运行。" * 1040,
}
VLLM = replace(SERVERS["vllm"], context_tokens=32768)


def good_tokens(body):
    return len(json.dumps([body["messages"], body.get("tools")], ensure_ascii=False).encode()) // 4


def counted(reply, count=good_tokens, size=32768):
    """As vLLM, which counts the prompt, and refuses one that leaves no room for the token limit."""

    def respond(body):
        if count(body) + body.get("max_tokens", 0) > size:
            return error(400, {"error": {"message": f"This model's maximum context length is {size} tokens."}})
        return Say(reply.text, calls=reply.calls, tokens=(count(body), 5))

    return respond


@pytest.mark.parametrize("text", DENSE.values(), ids=DENSE)
@pytest.mark.parametrize("web_search", [True, "always"])
def test_a_high_estimate_cuts_neither_the_limit_nor_the_evidence(rich, text, web_search):
    book = Playbook(profile=VLLM, models={"m": {"web_search": web_search}})
    book.results = rich
    asking = search if web_search is True else Say
    first = book.play(*([counted(search("a"))] * (web_search is True)), counted(Say("So.")), history=[user("a")])
    turn = book.play(counted(asking("b")), counted(Say("So.")), history=first.then(text), limit=4000)
    assert turn.requests[-1]["max_tokens"] >= 3995
    assert (turn.prompt.count("example.org/a/"), turn.prompt.count("example.org/b/")) == (5, 5)
    assert len(turn.prompt) - len(json.dumps(text, ensure_ascii=False)) > 7000


def test_the_servers_count_lowers_a_limit_that_cannot_fit(rich):
    book = Playbook(profile=VLLM)
    book.results = rich
    turn = book.play(counted(search("a")), counted(Say("So.")), history=[user(DENSE["Python"])], limit=18_000)
    assert (turn.text, len(turn.requests)) == ("So.", 2)
    assert 10_000 < turn.requests[-1]["max_tokens"] < 17_900


def test_a_refusal_lowers_the_limit_and_keeps_the_evidence(rich):
    book = Playbook(profile=VLLM, models={"m": {"web_search": "always"}})
    book.results = rich
    turn = book.play(counted(Say("So.")), history=[user("a")], limit=32_700)
    refused, answered = turn.requests
    assert (turn.text, refused["max_tokens"], answered["messages"]) == ("So.", 32_700, refused["messages"])
    assert answered["max_tokens"] > 24_000


def test_a_poor_tokenizer_still_gets_an_answer_with_evidence(rich):
    book = Playbook(profile=VLLM, models={"m": {"web_search": "always"}})
    book.results = rich
    turn = book.play(Say("a"), counted(Say("So."), tokens), history=[user(DENSE["Chinese"])], limit=4000)
    assert (turn.text, "example.org/a/0" in turn.prompt) == ("So.", True)


@pytest.mark.parametrize(("count", "is_low"), [(good_tokens, True), (tokens, False)])
def test_a_count_shows_the_tokenizer_for_that_script_alone(count, is_low):
    turn = Playbook(profile=VLLM).play(counted(search("a"), count), Say("So."), history=[user(DENSE["Chinese"])])
    [fact] = [c.fact for c in turn.commands if isinstance(c, Remember) and isinstance(c.fact, TokenWeight)]
    assert (fact.script, fact.weight < 0.2) == ("CJK", is_low)


async def test_one_callers_odd_text_does_not_cost_another_the_evidence(start, model, engine):
    text = "".join(f"The tide comes in at {hour} and goes out to the sea. " for hour in range(60))
    engine.results = [{"title": "T", "url": f"https://example.org/{n}", "content": f"{n}{text}"} for n in range(5)]
    sidecar = await start(models={"m": {"web_search": "always", "context_tokens": 20_000}})
    sizes = []
    for count in (good_tokens, lambda body: 3 * good_tokens(body), good_tokens):
        model.will(Say("tide"), counted(Say("So."), count, size=10**6))
        await complete(sidecar, messages=[user(DENSE["Python"])])
        sizes.append(good_tokens(model.requests[-1].json))
    assert sizes[2] >= sizes[0]


async def test_a_small_context_holds_more_evidence_once_the_tokenizer_is_known(sidecar, model, engine):
    as_ollama(model, parameters="num_ctx 4096")
    text = "".join(f"港口的潮水在{hour}点涨起然后退回大海。" for hour in range(200))
    engine.results = [{"title": "T", "url": f"https://example.org/{n}", "content": f"{n}{text}"} for n in range(5)]
    sizes = []
    for _ in range(2):
        model.will(counted(search("潮水")), counted(Say("So.")))
        await complete(sidecar)
        sizes.append(good_tokens(model.requests[-1].json))
    assert sizes[0] * 1.3 < sizes[1] < 4096 - 400
