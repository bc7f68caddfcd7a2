import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.toolcalls.definitions import NAMES
from sidecar.toolcalls.markup import MAX_MARKUP, MAX_WRAPPER
from sidecar.toolcalls.text_calls import TextCalls, TextToolCallDetector, calls_at_end
from tests.protocols.strategies import AWKWARD, CUTS, cut
from tests.toolcalls.text_call_samples import AT_THE_START, CALL, HABITS, VLLM, XML

TIDES = [("web_search", {"query": "tides"})]
ANYWHERE = VLLM | HABITS
SAMPLES = ANYWHERE | AT_THE_START


def detect(pieces, tools=NAMES, conversation="", talks=False):
    """What went on while the round streamed, and the verdict at its end. A string is fed letter by letter."""
    detector = TextToolCallDetector(tools, lambda call: call.markup in conversation or (call.amid_prose and talks))
    passed = "".join(map(detector.feed, pieces))
    assert detector.close() == detector.found.rest
    return passed, detector.found


def outcome(pieces, **options):
    passed, end = detect(pieces, **options)
    return passed + end.rest, end.calls, end.cut_off


@pytest.mark.parametrize("markup", SAMPLES.values(), ids=SAMPLES)
def test_a_call_is_held_and_read(markup):
    assert detect(f"\n{markup}") == detect([markup]) == ("", TextCalls(calls=TIDES))


@pytest.mark.parametrize("markup", ANYWHERE.values(), ids=ANYWHERE)
def test_a_call_may_follow_prose_or_thinking(markup):
    for before in [
        "Let me look up `that` [1]. ",
        "<think>Hm, web_search?\n```</think>\n\n",
        "我来查一下",
        "I use `web_search`:\n",
    ]:
        assert detect([before, markup]) == (before, TextCalls(calls=TIDES))


@pytest.mark.parametrize("markup", SAMPLES.values(), ids=SAMPLES)
def test_markup_is_text_in_an_example_in_talk_of_calls_quoted_or_for_another_tool(markup):
    for text in [f"Like this:\n````\n{markup}", markup.replace("web_search", "weather")]:
        assert outcome([text]) == (text, [], False)
    text = f"{markup}\nThat is how you would call it, and"
    assert outcome([text], talks=True) == (text, [], False)
    assert outcome([markup], conversation=f"What is {markup}?") == (markup, [], False)
    assert outcome([markup], tools=["web_fetch"]) == (markup, [], False)


ANNOUNCEMENT = "I will perform a web search.\n\n"
ACTED_OUT = {
    **ANYWHERE,
    "a capital": 'Web_search(query: "tides")',
    "capitals": 'WEB_SEARCH("tides")',
    "fenced": f"```json\n{CALL}\n```",
    "fenced, over several lines": f"```\n{json.dumps(json.loads(CALL), indent=2)}\n```",
    "fenced Python": '```python\nweb_search(query="tides")\n```',
}
del ACTED_OUT["quotes that do not pair"]  # nothing says where this one ends


@pytest.mark.parametrize("markup", ACTED_OUT.values(), ids=ACTED_OUT)
def test_the_text_ends_at_a_call_that_is_acted_out(markup):
    for invented in [
        "The top result is https://a.example/.",
        "**Results:**\n1. High tide",
        '{"results": [{"url": "https://a.example/", "title": "High t',
        "```\nHigh tide is at six.\n```\nSo at six.",
        "[1] 潮汐",
    ]:
        text = f"{ANNOUNCEMENT}{markup}\n\n{invented}"
        assert outcome([text]) == outcome(text) == (ANNOUNCEMENT, TIDES, False), invented


@pytest.mark.parametrize(
    ("before", "rest"),
    [
        ("I will run ", '`web_search("tides")`.\nIt says six.'),
        ("Action: ", 'web_search("tides")\nObservation: six'),
        ("", f"{XML} It says six."),
        ("I\u2019ll run ", 'web_search("tides")\nIt says six.'),
        ("Calling ", 'web_search("tides")...\nIt says six.'),
        ("Searching.\n", 'web_search("tides") The top result says six.'),
        ("Searching.\n", '```javascript\nweb_search({query: "tides"})\n```\nIt says six.'),
        ("Searching.\n", f"```json\n{CALL}\n```"),
    ],
)
def test_a_call_may_be_announced_in_other_ways(before, rest):
    assert outcome(before + rest) == (before, TIDES, False)


@pytest.mark.parametrize(
    "text",
    [
        'Save this:\n```python\nweb_search("tides")\nanswer = summarise()\n```\nThen run it.',
        'For example:\nweb_search("tides")\nThat is all.',
        '<think>I could write\nweb_search("tides")\nbut I know.</think>At six.',
        'You could run web_search("tides").\nOr ask.',
        'Using web_search("tides") gives a list.\nOr ask.',
    ],
)
def test_a_call_that_is_only_shown_is_text(text):
    assert outcome([text]) == outcome(text) == (text, [], False)


def test_a_code_block_after_thinking_alone_is_a_call():
    assert detect(f"<think>Hm.</think>\n```json\n{CALL}\n```") == ("<think>Hm.</think>\n", TextCalls(calls=TIDES))


def test_a_quotation_may_be_decorated():
    text = 'It says `web_search("cats")`.'
    assert outcome(text, conversation='Now run web_search("cats") at once') == (text, [], False)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "The",
            "We ",
            "A",
            "[1",
            "{b",
            "`b",
            "i<n; i++",
            "a <b and so",
            "```bash",
            "website",
            "<div>\n",
            "a < b",
            "# Title",
            "<think>\n",
        ],
        *['{"name": "Al', '{"city', '{"type": "object', '[{"id": 7, "size', "See [the docs", "x = {1: 2}", "- [ ] do"],
        *['<a href="x">link', "<user_id>42", '<tool_call>{"name": "weather', "<function=weather>\n", "**Bold"],
        *['web_search("cats") is how', "The web_search tool finds pages", "web_search's job", "my_web_search(1)"],
        *["web_search (a tool", "```python\ndef web_search(query):", "Do:\n```\n{b"],
    ],
)
def test_ordinary_text_is_not_held(text):
    assert detect([text]) == (text, TextCalls())
    assert detect(text) == (text, TextCalls())


@pytest.mark.parametrize(
    "text",
    [
        *["I have `web_search`.", "Use web_search()", "Call web_search(query).", "Tools: web_search, web_fetch", "<"],
        f'{{"example": {CALL}}}',
        f'Here: {{"example": {CALL}}}',
        '{"name": "web_search", "description": "Searches", "parameters": {"query": {"type": "string"}}}',
        '<tool_call>{"name": "run", "arguments": {"code": "web_search(\'x\')"}}</tool_call>',
        '<function=run><parameter=code>web_search("x")</parameter></function>',
        *["I used [web_search]", '["web_search", "web_fetch"]', "The <web_search> tag is one way."],
        *["Mine is `web_search(query: str)`", 'Write web_search("...")'],
        '<code>web_search("x")</code>',
        'Like this:\n\n    web_search("x")',
    ],
)
def test_a_mention_is_no_call(text):
    assert outcome(text) == (text, [], False)


@pytest.mark.parametrize(
    "markup, calls",
    [
        (
            '[web_search(query="a {} \\"b\\"", topic="news"), other(query="x"), web_search(q="c", domains=["d.org"])]',
            [{"query": 'a {} "b"', "topic": "news"}, {"q": "c", "domains": ["d.org"]}],
        ),
        (f"{XML}\n{XML.replace('web_search', 'other')}\n{XML.replace('tides', 'a < b')}", ["tides", "a < b"]),
        (f'[{CALL}, {{"name": "other", "arguments": {{"url": "x"}}}}]', ["tides"]),
        ('web_search("a")\nweb_search("web_search")', ["a", "web_search"]),
        ("web_search('what's new')", ["what's new"]),
        ('web_search("the "Tides" film (2021)")', ['the "Tides" film (2021)']),
        ('web_fetch("https://a.example/?b=1", "when")', [{"url": "https://a.example/?b=1", "question": "when"}]),
        ('web_search(["a", "b"])', [{"query": ["a", "b"]}]),
        ('{"name": "web_search", "arguments": {"text": "a"}}', [{"text": "a"}]),
        ("web_fetch(https://a.example/b)", [{"url": "https://a.example/b"}]),
        ('<tool_call>{"name": "web_search", "arguments": {}}</tool_call>', [{}]),
    ],
)
def test_each_call_keeps_its_own_arguments(markup, calls):
    passed, end = detect(markup)
    assert passed + end.rest == ""
    assert [given for _, given in end.calls] == [{"query": call} if isinstance(call, str) else call for call in calls]


@pytest.mark.parametrize("markup", [VLLM["gemma4"], CALL, XML, 'web_search("tides")', VLLM["kimi_k3"]])
def test_a_round_may_end_inside_a_call(markup):
    assert detect("Wait. " + markup[: markup.index("des")]) == ("Wait. ", TextCalls(cut_off=True))


def test_with_no_tools_nothing_is_held():
    detector = TextToolCallDetector((), bool)
    assert (detector.idle, detector.feed(CALL), detector.idle, detector.close()) == (True, CALL, True, "")
    assert detector.found == TextCalls()


@pytest.mark.parametrize("start, most", [("<tool_call>" * 9, MAX_WRAPPER), ('web_search("', MAX_MARKUP)])
def test_what_is_held_has_a_cap(start, most):
    text = start + " " * (2 * most)
    assert detect(text) == (text, TextCalls())


def test_reasoning_may_end_with_a_call():
    assert calls_at_end(f"I should search.\n{XML}\n", NAMES, lambda _: False) == TIDES
    assert calls_at_end(f"I could write {XML}, but I know this.", NAMES, lambda _: False) == []


@given(AWKWARD, CUTS)
def test_any_query_survives_its_markup(query, cuts):
    arguments = {"query": f"q{query}"}
    markup = f"<tool_call>{json.dumps({'name': 'web_search', 'arguments': arguments})}</tool_call>"
    assert detect(cut(markup, cuts)) == ("", TextCalls(calls=[("web_search", arguments)]))


FRAGMENTS = sorted({part for text in SAMPLES.values() for part in re.findall(r"<[^<>]*>|\w+|`+|\W", text)})
TEXTS = st.lists(
    st.sampled_from(FRAGMENTS) | st.sampled_from([*SAMPLES.values(), "Now we see", "</think>", "\n```\n", " " * 300]),
    max_size=8,
).map("".join)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS, CUTS)
def test_the_outcome_does_not_depend_on_the_pieces_and_only_calls_are_taken_out(text, cuts):
    shown, calls, cut_off = outcome([text])
    assert outcome(cut(text, cuts)) == (shown, calls, cut_off)
    assert text.startswith(shown) if calls or cut_off else shown == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(TEXTS, CUTS)
def test_pieces_without_a_trigger_may_be_fed_late(text, cuts):
    detector = TextToolCallDetector(NAMES, lambda _: False)
    shown = skipped = ""
    for piece in cut(text, cuts):
        if detector.idle and not re.search(
            detector.trigger.encode(), json.dumps(piece, ensure_ascii=False)[1:-1].encode()
        ):
            skipped += piece
            continue
        if skipped:
            assert (detector.feed(skipped), detector.idle) == (skipped, True)
        shown, skipped = shown + skipped + detector.feed(piece), ""
    rest = detector.close()
    assert (shown + skipped + rest, detector.found.calls, detector.found.cut_off) == outcome([text])
