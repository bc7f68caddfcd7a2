"""The sidecar searches before it asks the model."""

import pytest

from sidecar.upstream.profile import SERVERS
from tests.engine.playbook import Playbook
from tests.protocols.clients import QUESTION, user
from tests.protocols.common import FOUND, WEATHER
from tests.standin import Say, error

ALWAYS = {"models": {"m": {"web_search": "always"}}}
FOLLOW_UP = [user("What is the weather in Oslo?"), {"role": "assistant", "content": "Rain."}, user("and tomorrow?")]


def test_always_needs_no_hosted_tool(dialect):
    turn = Playbook(dialect, stream=False, **ALWAYS).play(Say("So."), search=False)
    assert turn.steps == "check key > retrieve > text > stop"
    assert turn.queries == [QUESTION]


@pytest.mark.parametrize(
    "history", [FOLLOW_UP, [user("Some context. " * 100 + "Will it rain in Oslo?")]], ids=["follow-up", "long message"]
)
def test_a_hidden_round_writes_the_query(dialect, history):
    book = Playbook(dialect, **ALWAYS)
    written, answer = Say('Query: "Oslo weather tomorrow"\n', tokens=(40, 6)), Say("Sun.", tokens=(300, 2))
    turn = book.play(written, answer, history=history, limit=5)
    assert turn.steps == "write query > retrieve > text > stop"
    assert (turn.text, turn.tokens, turn.queries) == ("Sun.", (340, 8), ["Oslo weather tomorrow"])
    hidden, last = turn.requests
    assert "Oslo" in str(hidden)
    assert book.client.limited(5).items() <= last.items()


def test_where_the_model_writes_no_query_the_users_words_are_searched():
    turn = Playbook(**ALWAYS).play(Say(reasoning="Let me think", cut_short=True), Say("Sun."), history=FOLLOW_UP)
    assert (turn.text, turn.queries) == ("Sun.", ["What is the weather in Oslo? and tomorrow?"])


def test_a_failed_hidden_round_does_not_cost_the_search():
    turn = Playbook(**ALWAYS).play(error(500, b"Oops"), Say("Sun."), history=FOLLOW_UP)
    assert turn.steps == "write query > check key > retrieve > text > stop"
    assert (turn.text, len(turn.queries)) == ("Sun.", 1)


def test_a_turn_that_ends_in_a_tools_result_does_not_search_first(dialect):
    book = Playbook(dialect, stream=False, **ALWAYS)
    first = book.play(Say(calls=[WEATHER]), own_tool=True)
    call_id = {"chat": "call_1_0", "responses": "call_1_0", "messages": "toolu_1_0", "ollama": ""}[dialect.name]
    second = book.play(Say("Done."), history=[*first.history, book.client.result(call_id, "Rain.")], own_tool=True)
    assert (first.queries, second.queries) == ([QUESTION], [])
    assert second.prompt.count(FOUND.decode()) == 1


@pytest.mark.parametrize("fields", [{"structured_outputs": {"choice": ["a"]}}, {"grammar": "x"}, {"guided_regex": "a"}])
def test_a_grammar_is_treated_as_a_response_format(fields):
    book = Playbook(profile=SERVERS["vllm"])
    unasked = book.play(Say("a"), **fields)
    assert (unasked.requests[0].keys(), unasked.queries) == ({"model", "messages", "stream", *fields}, [])
    asked = book.play(Say("a"), web_search_options={}, **fields)
    assert (asked.text, asked.queries) == ("a", [QUESTION])
    assert "cite" not in asked.prompt


def test_a_pasted_url_is_read():
    turn = Playbook(**ALWAYS).play(Say("Read."), history=[user("请总结http://docs.test/valves这篇文章")])
    assert "Heron" in turn.prompt
