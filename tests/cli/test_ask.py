import io
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from structlog.testing import capture_logs

from sidecar.cli.ask import ask
from sidecar.cli.terminal import Failure, printable, say
from tests.cli.conftest import replying
from tests.standin import Say, search

CHAT = "/v1/chat/completions"


def stream(*deltas, end="data: [DONE]\n\n"):
    return "".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas) + end


async def test_sources_are_listed_and_invented_urls_flagged(server_of, capsys):
    text = "See https://a.example/x, https://made.example/up and https://mine.example/."
    cited = {"url": "https://a.example/x", "title": "A\x1b]0;x\x07\npage", "start_index": 4, "end_index": 23}
    deltas = [
        {"reasoning_content": "🔎 web_search: \x9bx\n"},
        {"content": text[:12]},
        {"content": text[12:]},
        {"annotations": [{"type": "url_citation", "url_citation": cited}]},
    ]
    url = await server_of({CHAT: replying(stream(*deltas)), "/v1/models": replying({"data": [{"id": "m"}]})})
    await ask("What of https://mine.example/?", f"{url}/v1/")
    assert capsys.readouterr().out.splitlines() == [
        "🔎 web_search: x",
        text,
        "",
        "Sources",
        "  A]0;x page  https://a.example/x",
        "",
        "In no search result, so possibly invented",
        "  https://made.example/up",
    ]


async def test_a_linked_answer_has_short_marks_and_numbered_sources(sidecar, model, capsys):
    model.will(search("zorblax"), Say("High tide is at six [2]. It is 7.3 [1][2]."))
    with capture_logs():
        await ask("q", str(sidecar.make_url("")), "m")
    assert capsys.readouterr().out.splitlines()[1:] == [
        "High tide is at six [2]. It is 7.3 [1][2].",
        "",
        "Sources",
        "  [2] Tides  https://example.com/tides",
        '    "High tide is at six."',
        "  [1] Zorblax  https://example.org/z",
        '    "Zorblax 7.3 is out."',
    ]


@pytest.mark.parametrize(
    ("handler", "message"),
    [
        (replying({"error": {"message": "bad\x1b key"}}, 401), r"HTTP 401: bad key \(.*--api-key"),
        (replying({"error": "no such model"}, 404), "HTTP 404: no such model"),
        (replying(stream({"content": "Hal"}, end="")), "cut short"),
        (replying(stream(end='data: {"error": {"message": "died"}}\n\n')), "broke off: died"),
        (replying("data: <html>\n\n"), "does not answer as a model server"),
    ],
)
async def test_a_failed_answer_is_a_message(server_of, handler, message):
    with pytest.raises(Failure, match=message):
        await ask("q", await server_of({CHAT: handler}), "m")


async def test_no_sidecar_says_how_to_start_one(closed_url):
    with pytest.raises(Failure, match="start `sidecar serve`"):
        await ask("q", closed_url, "m")


def test_what_a_narrow_terminal_cannot_show_is_replaced(monkeypatch):
    written = io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(written, "latin-1"))
    say("🔎 café")
    assert written.getvalue() == b"? caf\xe9\n"


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.characters(categories=["Cc", "Cs", "Ll"])))
def test_only_letters_tabs_and_newlines_reach_the_terminal(text):
    assert printable(text) == "".join(c for c in text if c in "\t\n" or unicodedata.category(c) == "Ll")
