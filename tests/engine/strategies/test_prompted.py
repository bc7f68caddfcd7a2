"""A model that cannot call tools is told in words how to ask for a search."""

from tests.engine.playbook import Playbook
from tests.protocols.clients import QUESTION, user
from tests.standin import Say

PROMPTED = {"models": {"m": {"function_calling": "prompt"}}}


def test_small_talk_costs_one_round(dialect):
    turn = Playbook(dialect, **PROMPTED).play(Say("Hello."))
    assert turn.steps == "text > stop"
    assert turn.text == "Hello."


def test_the_instruction_leaves_the_system_prompt_alone():
    book, system = Playbook(**PROMPTED), {"role": "system", "content": "Be brief."}
    bare = book.play(Say("Hello.")).requests[0]["messages"]
    own = book.play(Say("Hello."), history=[system, user("Hi")]).requests[0]["messages"]
    assert "system" not in [message["role"] for message in bare]
    assert (own[0], own[-1]) == (system, user("Hi"))


def test_it_searches_first_only_when_asked(dialect):
    book = Playbook(dialect, stream=False, **PROMPTED)
    assert book.play(Say("Hello.")).queries == []
    asked = book.play(Say("Hello."), model="m:online", search=False)
    assert (asked.queries, asked.requests[-1]["model"]) == ([QUESTION], "m")


def test_a_model_that_copies_an_earlier_call_after_searching_first_gets_its_search():
    book = Playbook(**PROMPTED)
    first = book.play(Say('web_search("a")'), Say("One."))
    second = book.play(Say("b"), Say('web_search("c")'), Say("Two."), history=first.then("More?"), model="m:online")
    assert (second.text, first.queries, second.queries) == ("Two.", ["a"], ["b", "c"])
