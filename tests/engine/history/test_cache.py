"""A follow-up gets back the searches behind the earlier answers."""

import pytest

from sidecar.engine.history.cache import MAX_LOOK_BACK
from tests.engine.playbook import Playbook
from tests.protocols.clients import QUESTION, Responses, user
from tests.standin import Say, search

Z, TIDES = "https://example.org/z", "https://example.com/tides"
FOUND = "High tide is at six."
UPLOAD = '<source id="1">Our notes.</source>\n\n'


@pytest.mark.parametrize("rule", [{"function_calling": "prompt"}, {"web_search": "always"}], ids=["prompted", "first"])
def test_a_follow_up_begins_as_the_turn_before_did(dialect, rule):
    book = Playbook(dialect, models={"m": rule})
    asks = [Say('web_search("x")')] if "function_calling" in rule else []
    first = book.play(*asks, Say("So [2]."))
    later = book.play(Say("So."), history=first.then("More?"))
    before, after = ([item["content"] for item in turn.requests[-1][dialect.history_key]] for turn in (first, later))
    assert after[: len(before)] == before


def test_numbers_start_above_an_uploads():
    turn = Playbook().play(search("x"), Say("Notes [1], web [2]."), history=[user(UPLOAD + QUESTION)])
    assert turn.text == f"Notes [1], web ([2: example.org]({Z}))."


def test_where_the_history_differs_only_the_linked_pages_return():
    book, asks = Playbook(), search("private words", reasoning="Private thoughts.")
    first = book.play(asks, Say("So [3]."), history=[user(UPLOAD + QUESTION)])
    history = [user(QUESTION), {"role": "assistant", "content": first.text}, user("What else?")]

    later = book.play(Say("Six [3]."), history=history)
    assert later.text == f"Six ([3: example.com]({TIDES}))."
    assert FOUND in later.prompt
    assert [text for text in ("Zorblax 7.3", "private words", "Private") if text in later.prompt] == []

    assert FOUND not in book.play(Say("Six [3]."), history=history, key="another").prompt


@pytest.mark.parametrize(("later_items", "is_found"), [(MAX_LOOK_BACK - 1, True), (MAX_LOOK_BACK, False)])
def test_results_return_only_from_the_recent_part_of_a_history(later_items, is_found):
    book = Playbook()
    history = book.play(search("x"), Say("So [2].")).then("More?") + [user("?")] * (later_items - 1)
    assert ("<web_results>" in book.play(Say("So."), history=history).prompt) == is_found


def test_a_later_upload_moves_a_source_out_of_its_way():
    book = Playbook()
    first = book.play(search("x"), Say("So [2]."))
    later = book.play(Say("Notes [1], web [3]."), history=first.then(UPLOAD + "And this?"))
    assert later.text == f"Notes [1], web ([3: example.org]({Z}))."


@pytest.mark.parametrize("other", [{"user": "bob"}, {"metadata": {"user_id": "bob"}}])
def test_no_other_user_of_a_shared_key_gets_them(other):
    book = Playbook()
    history = book.play(search("x"), Say("So [2].")).then("What else?")
    assert FOUND in book.play(Say("So."), history=history).prompt
    assert FOUND not in book.play(Say("So."), history=history, **other).prompt


def test_earlier_sources_pass_the_present_domain_lists():
    book = Playbook()
    history = book.play(search("x"), Say("So [2].")).then("What else?")
    later = book.play(Say("So."), history=history, plugins=[{"id": "web", "blocked_domains": ["example.com"]}])
    assert "Zorblax 7.3" in later.prompt
    assert FOUND not in later.prompt


def test_a_replayed_response_keeps_the_order_in_which_it_happened(stream):
    def kinds(book):
        sent = book.play(Say("So."), history=history).requests[-1]
        return [item.get("role") or item["type"] for item in sent["input"]]

    book, replica = Playbook(Responses, stream), Playbook(Responses, stream)
    history = book.play(search("x", text="Wait.", reasoning="A."), Say("So.", reasoning="B.")).then("More?")
    said = ["reasoning", "assistant"]
    assert kinds(book) == ["user", *said, "function_call", "function_call_output", *said, "user"]
    assert kinds(replica) == ["user", "reasoning", *said, "user"]
