"""Which size of evidence a model gets, and what may not mislead that choice."""

from itertools import count, pairwise

import pytest
from msgspec.structs import replace

from sidecar.diagnostics import describe_model
from sidecar.engine.commands import StartLookup
from sidecar.engine.timing import reading_speed
from sidecar.protocols.results import ModelOutput, ServerTiming, Wait
from sidecar.services import SERVICES
from sidecar.upstream.profile import SERVERS
from sidecar.upstream.speed import SpeedHistory
from tests.completion import complete
from tests.engine.playbook import Playbook
from tests.engine.servers import HI, as_llama_cpp, as_vllm
from tests.standin import Say, search

_texts = count()


def chars_in(turn):
    return next(command.evidence_chars for command in turn.commands if isinstance(command, StartLookup))


@pytest.mark.parametrize(
    ("speed", "context", "asked", "setting", "chars"),
    [
        (None, 131_072, "", "auto", 4000),
        ("high", 131_072, "", "auto", 16_000),
        ("high", 131_072, "medium", "auto", 16_000),
        ("high", None, "", "auto", 4000),
        ("high", 8192, "", "auto", 4000),
        (None, 2048, "", "auto", 2000),
        ("low", 131_072, "", "auto", 2000),
        ("low", None, "high", "auto", 16_000),
        ("high", 131_072, "low", "auto", 2000),
        ("high", 131_072, "low", 5000, 5000),
    ],
)
def test_the_operator_beats_the_request_which_beats_speed_and_context(speed, context, asked, setting, chars):
    profile = replace(SERVERS["vllm"], size_by_speed=speed, context_tokens=context)
    book = Playbook(profile=profile, web_search={"evidence_chars": setting})
    assert chars_in(book.play(search("x"), Say("So."), web_search_options={"search_context_size": asked})) == chars


def test_a_model_may_be_auto_where_the_others_have_a_number():
    book = Playbook(web_search={"evidence_chars": 900}, models={"m": {"evidence_chars": "Auto"}})
    assert chars_in(book.play(search("x"), Say("So."))) == 4000


def a_round(seconds, text=None, before=None, streamed=True, beside_others=False, **fields):
    """It reads 1,000 new tokens of evidence, after 300 that are cached."""
    text = (text or f"Results {next(_texts)}. ").ljust(4000, ".")
    output = ModelOutput(**{"prompt_tokens": 1300, "wait": Wait(seconds, streamed, beside_others), **fields})
    return reading_speed(output, text, before and ModelOutput(prompt_tokens=300, wait=Wait(before)))


def sizes_after(*rounds):
    history, sizes = SpeedHistory(), []
    for speed in rounds:
        if speed:
            history.add(speed)
        sizes.append(history.size or "medium")
    return sizes


def times(number, make):
    return [make() for _ in range(number)]


@pytest.mark.parametrize(("seconds", "size"), [(0.3, "high"), (2, "medium"), (30, "low")])
def test_three_rounds_show_the_speed(seconds, size):
    assert sizes_after(*times(3, lambda: a_round(seconds, before=seconds / 5))) == ["medium", "medium", size]


SLOW_FOR_ANOTHER_CAUSE = {
    "a queue of our own requests": lambda: a_round(30, beside_others=True),
    "a queue of other requests": lambda: a_round(30, before=25),
    "a queue, where the server tells its own time": lambda: a_round(30, timing=ServerTiming(0.3)),
    "thinking that the server hides": lambda: a_round(30, completion_tokens=900),
    "a reply that is not streamed": lambda: a_round(30, streamed=False),
    "a long prompt that is read again": lambda: a_round(10, prompt_tokens=60_000),
}


@pytest.mark.parametrize("slow", SLOW_FOR_ANOTHER_CAUSE.values(), ids=SLOW_FOR_ANOTHER_CAUSE)
def test_a_wait_that_is_not_for_reading_never_lowers_the_size(slow):
    assert "low" not in sizes_after(*times(20, slow))
    assert set(sizes_after(*times(3, lambda: a_round(0.3)), *times(20, slow))[2:]) == {"high"}


def test_thinking_that_is_streamed_ends_the_wait():
    assert sizes_after(*times(3, lambda: a_round(30, reasoned=True, completion_tokens=900)))[-1] == "low"


WARM = {
    "the same results again": lambda: a_round(0.1, text="Tides."),
    "the same, on Ollama's own API": lambda: a_round(0.1, text="Tides.", timing=ServerTiming(0.05)),
    "counted as cached": lambda: a_round(0.1, usage={"prompt_tokens_details": {"cached_tokens": 1290}}),
    "counted as cached on Messages": lambda: a_round(0.1, usage={"cache_read_input_tokens": 1290}),
    "llama.cpp read a few tokens": lambda: a_round(0.1, timing=ServerTiming(0.001, 5)),
    "a long conversation is cached": lambda: a_round(30, prompt_tokens=60_000),
}


@pytest.mark.parametrize("warm", WARM.values(), ids=WARM)
def test_a_warm_prompt_cache_never_raises_the_size(warm):
    assert set(sizes_after(*times(3, lambda: a_round(30)), *times(20, warm))[2:]) == {"low"}


@pytest.mark.parametrize("seconds", [[0.7, 0.8], [0.3, 30], [0.3] * 3 + [30] * 5, [2.9, 3.1, 5]])
def test_the_size_does_not_flap(seconds):
    sizes = sizes_after(*(a_round(each) for each in seconds * 10))
    assert sum(one != other for one, other in pairwise(sizes)) <= 1


def test_a_server_that_has_become_slow_gets_less():
    assert sizes_after(*times(3, lambda: a_round(0.3)), *times(8, lambda: a_round(30)))[-2:] == ["high", "low"]


@pytest.mark.parametrize(("milliseconds", "said"), [(100, "high (16000"), (10_000, "low (2000")])
async def test_llama_cpps_own_timings_set_the_size_at_once(sidecar, model, milliseconds, said):
    as_llama_cpp(model, context=32768)
    assert "until a few searches" in (await describe_model(sidecar.app[SERVICES], "m")).summary
    model.will(
        {
            "id": "c",
            "object": "chat.completion",
            "choices": [HI],
            "timings": {"prompt_n": 400, "prompt_ms": milliseconds},
        }
    )
    await complete(sidecar, stream=False)
    summary = (await describe_model(sidecar.app[SERVICES], "m")).summary
    assert f"evidence: {said} characters), since the server reads about {400_000 // milliseconds} tokens" in summary


async def test_the_wait_for_each_searched_round_is_measured(sidecar, model, engine):
    as_vllm(model)
    services = sidecar.app[SERVICES]
    for number in range(3):
        text = "".join(f"The tide of day {number} comes in at {hour} and goes out. " for hour in range(99))
        engine.results = [{"title": f"Day {number}", "url": f"https://example.org/{number}", "content": text}]
        model.will(search(f"tide {number}"), Say("So.", tokens=(1300, 2)))
        await complete(sidecar)
    assert "the server reads about" in (await describe_model(services, "m")).summary
