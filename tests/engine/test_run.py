"""The engine's decisions as transcripts, with no socket: what each result leads to."""

import pytest

from sidecar import Settings
from sidecar.engine.commands import Remember, WaitForLookups
from sidecar.engine.events import KeyChecked, LookupsEnded
from sidecar.engine.run import Run
from sidecar.evidence.sources import Sources
from sidecar.protocols.events import ToolCall
from sidecar.protocols.results import Answered, CallsClientTool, CutOff, Empty, ModelOutput, Rejected, WantsLookups
from sidecar.types import Findings, Result
from sidecar.upstream.profile import ModelProfile, RefusedFeature
from tests.completion import QUESTION
from tests.engine.playbook import steps_in
from tests.protocols.rounds import parse

SAID = ModelOutput(answered=True, completion_tokens=5)
ANSWER, EMPTY = Answered(SAID), Empty(ModelOutput())
CALL = ToolCall("web_search", {"query": "tides"}, "c1")
SEARCH = WantsLookups(ModelOutput(completion_tokens=5), (CALL,), None)
NO_TOOLS = "m does not support tools"


def refused(message, status=400):
    return Rejected(ModelOutput(), message, status)


def play(*results, rule=None, **body):
    """Feeds these results in turn, with a finding for each lookup. Gives the transcript and the facts to remember."""
    settings = Settings(upstream="http://model.test", models={"m": rule or {}})
    request = parse("/v1/chat/completions", {"model": "m", "messages": QUESTION, **body})
    run = Run(request, settings, ModelProfile(), (), Sources())
    commands = run.start()
    for result in results:
        for call in getattr(result, "calls", ()):
            commands += run.step(call)
        commands += run.step(KeyChecked(result) if isinstance(result, bool) else result)
        if isinstance(commands[-1], WaitForLookups):
            found = Findings("web", "tides", (Result("Tides", "https://example.org/", "At six."),))
            commands += run.step(LookupsEnded({lookup.query: found for lookup in commands[-1].lookups}))
    return steps_in(commands), [command.fact for command in commands if isinstance(command, Remember)]


SEARCHED = "tools+note > retrieve > tools+note+results"


@pytest.mark.parametrize(
    ("results", "transcript"),
    [
        ([ANSWER], "tools+note > stop"),
        ([SEARCH, ANSWER], f"{SEARCHED} > stop"),
        ([CallsClientTool(SAID, (CALL,), None)], "tools+note > retrieve > tool_calls"),
        ([EMPTY, ANSWER], "tools+note > plain > stop"),
        ([CutOff(ModelOutput()), CutOff(ModelOutput())], "tools+note > plain > length"),
        ([refused("System role not supported"), ANSWER], "tools+note > tools > stop"),
        ([refused(NO_TOOLS), SEARCH, ANSWER], "tools+note > text > retrieve > text > stop"),
        ([SEARCH, EMPTY, EMPTY, EMPTY, refused("no")], f"{SEARCHED} > tools+note+results > text > plain > fail"),
        ([SEARCH, refused("busy", 429)], f"{SEARCHED} > fail"),
        ([SEARCH, SEARCH, SEARCH, ANSWER], f"{SEARCHED} > retrieve > tools+note+results > retrieve > text > stop"),
    ],
)
def test_each_result_leads_to_its_command(results, transcript):
    assert play(*results)[0] == transcript


@pytest.mark.parametrize(
    ("results", "transcript"),
    [
        ([True, ANSWER], "check key > retrieve > text > stop"),
        ([False, ANSWER, ANSWER], "check key > write query > retrieve > text > stop"),
        ([False, refused("no such model", 404), ANSWER], "check key > write query > plain > stop"),
    ],
)
def test_searching_first_waits_for_proof_of_the_key(results, transcript):
    assert play(*results, rule={"web_search": "always"})[0] == transcript


def test_text_that_the_client_has_is_never_asked_for_again():
    broken = Rejected(SAID, "cut", by_server=False)
    assert (play(broken, stream=True)[0], play(broken)[0]) == ("tools+note > fail", "tools+note > plain")


def test_a_limit_spent_on_searching_ends_the_answer():
    assert play(SEARCH, max_tokens=5)[0] == "tools+note > retrieve > length"


def test_a_refusal_is_remembered_only_once_the_lesser_request_has_worked():
    assert play(refused(NO_TOOLS), ANSWER)[1] == [RefusedFeature("tools", NO_TOOLS)]
    assert play(refused(NO_TOOLS), refused("down", 500), ANSWER)[1] == []
