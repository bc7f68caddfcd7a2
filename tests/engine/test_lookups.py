"""Which pages a model may open."""

import pytest

from tests.engine.playbook import Playbook, fetch
from tests.protocols.clients import Messages, user
from tests.standin import Say, search

PAGE = "http://docs.test/valves"
BOTH = [Messages.hosted, {"type": "web_fetch_20250910", "name": "web_fetch"}]


def test_a_page_found_earlier_can_be_opened(dialect):
    book = Playbook(dialect, stream=False)
    book.results = {PAGE: "Valves."}
    tools = {"tools": BOTH} if dialect is Messages else {}
    first = book.play(search("x"), Say("So [1]."), **tools)
    later = book.play(fetch(PAGE), Say("Read."), history=first.then("Open that link"), **tools)
    assert later.pages == [PAGE]
    assert "Text of the page" in later.prompt


def test_a_pasted_url_is_read():
    turn = Playbook().play(fetch(PAGE), Say("Read."), history=[user(f"请总结{PAGE}这篇文章")])
    assert "Heron" in turn.prompt


@pytest.mark.parametrize(
    ("where", "url_sources", "opened"),
    [
        ("user", {}, True),
        ("user", {"user_input": {"type": "none"}}, False),
        ("tool", {}, False),
        ("tool", {"client_tool_results": {"type": "all"}}, True),
        ("tool", {"client_tool_results": {"type": "except", "tools": [{"name": "weather"}]}}, False),
        ("search", {"server_tool_results": {"type": "only", "tools": [{"name": "web_search"}]}}, True),
        ("search", {"server_tool_results": {"type": "none"}}, False),
    ],
)
def test_url_sources_are_obeyed(where, url_sources, opened):
    book = Playbook(Messages, stream=False)
    book.results = {PAGE: "Valves."} if where == "search" else {}
    history = [
        user(PAGE if where == "user" else "Hi"),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "weather", "input": {}}]},
        book.client.result("t", PAGE if where == "tool" else "Rain"),
    ]
    tools = [BOTH[0], {**BOTH[1], "url_sources": url_sources}, Messages.weather]
    turn = book.play(search("x"), fetch(PAGE), Say("So."), history=history, tools=tools)
    assert turn.pages == ([PAGE] if opened else [])
    assert ("Only a URL" not in turn.prompt) == opened
