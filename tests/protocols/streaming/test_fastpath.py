"""The fast path must read a stream exactly as decoding each frame does."""

import json
import re
from unittest.mock import patch

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sidecar.evidence.sources import Evidence, Source, Sources
from sidecar.protocols.encoder import FORWARD
from sidecar.protocols.events import TextDelta
from sidecar.protocols.streaming.fastpath import FastPath, shape_of
from sidecar.protocols.text import Text
from tests.completion import QUESTION, check
from tests.protocols.chat.wire import CLIENT_TOOLS, WITH_USAGE, calls, entry
from tests.protocols.clients import ALL
from tests.protocols.common import WEATHER, frames
from tests.protocols.rounds import parse, transcode
from tests.protocols.strategies import AWKWARD, CUTS, cut
from tests.standin import DONE, Say, chunk, frame

CHAT = "/v1/chat/completions"


def framed(event, ascii=True, spaced=False):
    text = json.dumps(event, ensure_ascii=ascii, separators=None if spaced else (",", ":"))
    return f"data: {text}\n\n".encode()


def fast_path_after(first, triggers=()):
    return FastPath(TextDelta("", {}), shape_of(first, "content"), FORWARD, triggers)


def test_text_joins_the_halves_of_a_surrogate_pair():
    text = Text()
    for piece in ("a\ud83d", "\ude00", "b"):
        text.add(piece)
    assert str(text) == "a😀b"


@given(AWKWARD, AWKWARD, st.booleans(), st.booleans())
def test_it_takes_the_text_of_a_frame_of_its_shape(first, second, ascii, spaced):
    fast_path = fast_path_after(framed(chunk({"content": first}), ascii, spaced))
    later = framed(chunk({"content": second}, created=22), ascii, spaced)
    assert (fast_path.take(later), fast_path.flush().text) == (later, second)


@given(AWKWARD)
def test_it_takes_no_frame_that_says_more(text):
    fast_path = fast_path_after(frame(chunk({"content": "a", "reasoning": ""})))
    same = {"content": text, "reasoning": ""}
    others = [chunk({**same, "reasoning": "b"}), chunk(same, "stop"), chunk(same, error="no"), chunk(calls({}, **same))]
    assert fast_path.take(frame(chunk(same)))
    assert not any(fast_path.take(frame(other)) for other in others)
    assert not fast_path.take(frame(chunk(same)) * 2)


@pytest.mark.parametrize("escaped", [b"a<", rb"a\u003c", rb"\u003C", "【".encode(), rb"\u3010"])
def test_it_takes_no_trigger_however_it_is_escaped(escaped):
    first = frame(chunk({"content": "TEXT"}))
    fast_path = fast_path_after(first, ("<|【",))
    assert fast_path.take(first.replace(b"TEXT", rb"\u4e2d"))
    assert not fast_path.take(first.replace(b"TEXT", escaped))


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


def slowly():
    return patch("sidecar.protocols.streaming.transcoder.shape_of", return_value=None)


def learnt(result):
    """What the engine learns from a round."""
    reply = result.output
    searches = [(call.id, call.arguments) for call in getattr(result, "calls", ())]
    return type(result), getattr(result, "message", None), str(reply.text), reply.answered, reply.deltas, searches


def outcome(reads):
    body = {"model": "m", "messages": QUESTION, "stream": True, "tools": CLIENT_TOOLS, **WITH_USAGE}
    sent, result, encoder = transcode(CHAT, parse(CHAT, body), reads)
    sent += encoder.finish("stop", result.output.usage)
    got = check(body, 200, {"Content-Type": "text/event-stream"}, sent)
    return {
        "client": (got.id, got.text, got.reasoning, got.calls, got.finish, got.usage),
        "logprobs": [choice["logprobs"] for event in got.chunks for choice in event["choices"] if "logprobs" in choice],
        "engine": learnt(result),
    }


@given(
    st.lists(st.tuples(KINDS, WORDS), min_size=1, max_size=4), HABITS, st.booleans(), st.booleans(), st.booleans(), CUTS
)
@example([("content", ["a", "b", "usage", ""])], set(), True, False, False, [])
@example([("content", ["a", "b", "usage"])], {"early usage"}, True, False, False, [])
def test_however_a_stream_is_cut_the_completion_is_the_same(stretches, habits, ascii, spaced, crlf, cuts):
    frames = [*(framed(event, ascii, spaced) for event in events_of(stretches, habits)), DONE]
    frames = [data.replace(b"\n", b"\r\n") for data in frames] if crlf else frames
    with slowly():
        slow = outcome(frames)
    text = "".join("".join(words) for kind, words in stretches if kind == "content")
    assert slow["client"][1] == text or text.strip() in ("", "<", "[", "{", "[{", '{"')  # these could begin a call
    assert outcome(frames) == slow
    assert outcome(cut(b"".join(frames), cuts)) == slow


PROSE = st.lists(
    AWKWARD | st.sampled_from([" see [1] and [2]", "now we ", "<b>", "`x`", 'web_search("a")']), max_size=6
)
OUR_OWN = re.compile(rb'(?<=_)\w{9}"|(?<="created_at":")[^"]*')  # random ids, and clocks


@pytest.mark.parametrize("dialect", [dialect for dialect in ALL if dialect.name != "chat"], ids=lambda d: d.name)
@given(
    PROSE.map("".join), PROSE.map("".join), st.lists(st.sampled_from([WEATHER, ("web_search", {"query": "a"})])), CUTS
)
def test_on_the_other_apis_too(dialect, reasoning, text, tool_calls, cuts):
    tools = [tool for tool in (dialect.hosted, dialect.weather) if tool]
    request = parse(dialect.path, {"model": "m", "stream": True, "tools": tools, dialect.history_key: QUESTION})
    sources = Sources()
    sources.restore(Evidence("", (Source(1, "One", "https://example.org/1", ""),)))

    def events(reads):
        sent, result, encoder = transcode(dialect.path, request, reads, sources)
        lines = OUR_OWN.sub(lambda own: own[0][-1:], sent + encoder.finish("stop", {})).split(b"\n")
        parsed = [json.loads(line.removeprefix(b"data: ")) for line in lines if line.endswith(b"}")]
        return parsed, OUR_OWN.sub(b"", repr(learnt(result)).replace("'", '"').encode())

    reads = frames(Say(text, tool_calls[:3], reasoning), dialect)
    with slowly():
        slow = events(reads)
    assert events(reads) == slow
    assert events(cut(b"".join(reads), cuts)) == slow
