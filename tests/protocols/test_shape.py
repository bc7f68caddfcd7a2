"""The fast path must read a stream exactly as decoding each frame does."""

import json
from unittest.mock import patch

from hypothesis import example, given
from hypothesis import strategies as st

from sidecar.jsonio import dumps
from sidecar.protocols.chat import ChatExchange
from sidecar.protocols.shape import PLACEHOLDER, Text, filling, start_run
from tests.completion import QUESTION, check
from tests.protocols.strategies import AWKWARD, CUTS, cut
from tests.standin import DONE, chunk, frame
from tests.upstream.wire import CLIENT_TOOLS, WITH_USAGE, calls, entry


def framed(event, ascii=True, spaced=False):
    text = json.dumps(event, ensure_ascii=ascii, separators=None if spaced else (",", ":"))
    return f"data: {text}\n\n".encode()


@given(st.lists(AWKWARD, max_size=4), AWKWARD)
def test_text_gives_back_what_was_added(before, after):
    text = Text()
    for piece in before:
        text.add(piece)
    mark = len(text.escaped)
    text.add(after)
    assert (str(text), text.since(mark)) == ("".join(before) + after, after)


@given(AWKWARD, AWKWARD, st.booleans(), st.booleans())
def test_a_run_takes_the_text_of_a_frame_of_its_shape(first, second, ascii, spaced):
    run = start_run(framed(chunk({"content": first}), ascii, spaced), "content", Text(), None)
    match = run.match(framed(chunk({"content": second}, created=22), ascii, spaced))
    assert json.loads(filling(dumps([PLACEHOLDER]))(match["text"])) == [second]


@given(AWKWARD)
def test_a_run_takes_no_frame_that_says_more(text):
    run = start_run(frame(chunk({"content": "a", "reasoning": ""})), "content", Text(), None)
    same = {"content": text, "reasoning": ""}
    others = [chunk({**same, "reasoning": "b"}), chunk(same, "stop"), chunk(same, error="no"), chunk(calls({}, **same))]
    assert run.match(frame(chunk(same)))
    assert not any(run.match(frame(other)) for other in others)
    assert not run.match(frame(chunk(same)) * 2)


WORDS = st.lists(AWKWARD | st.sampled_from(["usage", "data: [DONE]", '","content":"']), min_size=1, max_size=4)
KINDS = st.sampled_from(["content", "content", "reasoning", "reasoning_content", "weather", "web_search"])
HABITS = st.sets(
    st.sampled_from(["role", "nulls", "empties", "clock", "totals", "early usage", "ids", "logprobs", "padding"])
)


def events_of(stretches, habits):
    """A model's stretches of text, thought and calls, from a server with these habits."""
    deltas = []
    for index, (kind, words) in enumerate(stretches):
        if kind in ("weather", "web_search"):
            parts = ['{"query":"', *(json.dumps(word)[1:-1] for word in words), '"}']
            deltas += [calls(entry(index, f"c{index}", kind, "")), *(calls(entry(index, arguments=p)) for p in parts)]
        else:
            deltas += [{kind: word} for word in words]
    for number, delta in enumerate(deltas):
        usual = {"role": {"role": "assistant"}, "nulls": {"tool_calls": None}, "empties": {"content": ""}}
        event = chunk({key: value for habit in sorted(habits) for key, value in usual.get(habit, {}).items()} | delta)
        usage = {"prompt_tokens": 1, "completion_tokens": number}
        more = {
            "nulls": {"usage": None},
            "clock": {"created": number + 1},
            "totals": {"usage": usage},
            "early usage": {} if number else {"usage": usage},
            "ids": {"id": f"id{number // 3}"},
            "padding": {"obfuscation": "x" * (number % 3)},
        }
        for habit in sorted(habits):
            event |= more.get(habit, {})
        if "logprobs" in habits:
            event["choices"][0]["logprobs"] = {"content": [{"token": "t", "logprob": -number}]}
        yield event
    yield chunk({}, "stop")


def outcome(reads):
    """What the client gets of a round, and what the loop learns from it."""
    body = {"model": "m", "messages": QUESTION, "stream": True, "tools": CLIENT_TOOLS, **WITH_USAGE}
    exchange = ChatExchange(b"", body)
    reader = exchange.read("text")
    sent = b"".join(map(reader.feed, reads)) + reader.close(set(), None)
    exchange.rounds.append(reader)
    got = check(body, 200, {"Content-Type": "text/event-stream"}, sent + exchange.finish(out_of_tokens=False))
    return {
        "client": (got.id, got.text, got.reasoning, got.calls, got.finish, got.usage),
        "logprobs": [choice["logprobs"] for event in got.chunks for choice in event["choices"] if "logprobs" in choice],
        "loop": (exchange.said(reader), reader.error, reader.answered, reader.frames),
        "searches": [(call.id, call.arguments) for call in reader.calls.ours],
    }


@given(
    st.lists(st.tuples(KINDS, WORDS), min_size=1, max_size=4), HABITS, st.booleans(), st.booleans(), st.booleans(), CUTS
)
@example([("content", ["a", "b", "usage", ""])], set(), True, False, False, [])
@example([("content", ["a", "b", "usage"])], {"early usage"}, True, False, False, [])
def test_however_a_stream_is_cut_the_completion_is_the_same(stretches, habits, ascii, spaced, crlf, cuts):
    frames = [*(framed(event, ascii, spaced) for event in events_of(stretches, habits)), DONE]
    frames = [data.replace(b"\n", b"\r\n") for data in frames] if crlf else frames
    with patch("sidecar.protocols.round.start_run", return_value=None):
        slow = outcome(frames)
    text = "".join("".join(words) for kind, words in stretches if kind == "content")
    assert slow["client"][1] == text or text.strip() in ("", "<", "[", "{", "[{", '{"')  # these could begin a call
    assert outcome(frames) == slow
    assert outcome(cut(b"".join(frames), cuts)) == slow
