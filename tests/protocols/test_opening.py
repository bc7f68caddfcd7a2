import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.protocols.opening import MAX_UNDECIDED, Opening
from tests.protocols.strategies import AWKWARD, CUTS, cut

CALL = '{"name": "web_search", "arguments": {"query": "tides"}}'
LEAKS = {
    "Hermes": f"<tool_call>\n{CALL}\n</tool_call>",
    "bare": CALL,
    "fenced": f"```json\n{CALL}\n```",
    "Mistral": '[TOOL_CALLS]web_search[ARGS]{"query": "tides"}',
    "Llama": '<|python_tag|>{"type": "function", "name": "web_search", "parameters": {"query": "tides"}}',
    "OpenAI": json.dumps({"type": "function", "function": {"name": "web_search", "arguments": '{"query":"tides"}'}}),
    "Qwen Coder": "<tool_call>\n<function=web_search>\n<parameter=query>\ntides\n</parameter>\n</function>",
    "GLM": "<tool_call>web_search\n<arg_key>query</arg_key>\n<arg_value>tides</arg_value>\n</tool_call>",
    "MiniMax": '<minimax:tool_call><invoke name="web_search"><parameter name="query">tides</parameter></invoke>',
    "DeepSeek": '<\uff5ctool\u2581calls\u2581begin\uff5c>function web_search\n```json\n{"query": "tides"}\n```',
    "Gemma": "```tool_code\nweb_search(query='tides')\n```",
    "Python": 'web_search(query="tides")',
    "Python in a list": '[web_search(query = "tides")]',
    "positional": 'web_search("tides")',
    "Python around JSON": 'web_search({"query": "tides"})',
    "a missing brace": f"<tool_call>{CALL[:-1]}</tool_call>",
}


def heard(pieces, passes="text"):
    opening = Opening(passes)
    return "".join(map(opening.admit, pieces)), opening


@pytest.mark.parametrize("markup", LEAKS.values(), ids=LEAKS)
@pytest.mark.parametrize("split", [list, lambda text: [text]], ids=["by letter", "whole"])
def test_a_call_left_as_text_is_held_and_read(markup, split):
    passed, opening = heard(split(f"\n{markup}"))
    assert (passed, opening.is_call, opening.calls()) == ("", True, [("web_search", {"query": "tides"})])


def test_several_python_calls_keep_their_own_arguments():
    _, opening = heard(['[web_search(query="a {} \\"b\\"", topic="news"), web_search(query="c", domains=["d.org"])]'])
    assert [arguments for _, arguments in opening.calls()] == [
        {"query": 'a {} "b"', "topic": "news"},
        {"query": "c", "domains": '"d.org"'},
    ]


@given(AWKWARD, CUTS)
def test_any_query_survives_its_markup(query, cuts):
    arguments = {"query": f"q{query}"}
    markup = f"<tool_call>{json.dumps({'name': 'web_search', 'arguments': arguments})}</tool_call>"
    passed, opening = heard(cut(markup, cuts))
    assert (passed, opening.calls()) == ("", [("web_search", arguments)])


SERVICES = ["<tool_call>", "web_search", "weather", '{"name":"', '"', "(", "```", " ", "Hi", "query=", "}", "a" * 200]


@given(st.lists(st.sampled_from(SERVICES), max_size=8).map("".join), CUTS)
def test_the_verdict_does_not_depend_on_the_pieces_and_no_text_is_lost(text, cuts):
    (passed, opening), (passed_whole, whole) = heard(cut(text, cuts)), heard([text])
    assert (passed, opening.is_call) == (passed_whole, whole.is_call)
    assert not opening.is_call or opening.calls() == whole.calls()
    assert opening.is_call or passed or len(text) <= MAX_UNDECIDED
    assert passed + opening.release() == text


@pytest.mark.parametrize("token", ["The", "We", "<b", "[1", "{a", "`a", "```python", "website"])
def test_an_ordinary_first_token_is_not_held(token):
    assert heard([token])[0] == token


@pytest.mark.parametrize(
    "passes, text, passed", [("json", ' {"a"', ' {"a"'), ("json", "Let me", ""), ("nothing", '{"a"', "")]
)
def test_only_what_may_pass_does(passes, text, passed):
    assert heard(text, passes)[0] == passed
