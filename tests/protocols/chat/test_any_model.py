"""Whatever a model does, and whatever goes wrong with it, the client gets one ordinary completion or one error."""

import itertools
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.completion import QUESTION, complete
from tests.protocols.chat.wire import CLIENT_TOOLS, WITH_USAGE, assert_acceptable, form, offers_search
from tests.standin import CUT, Say, chunk, error, sse

pytestmark = pytest.mark.asyncio(loop_scope="module")

MARKUP = '<tool_call>{"name":"web_search","arguments":{"query":"leak"}}</tool_call>'
CALLS = st.sampled_from(
    [
        *(("web_search", {"query": query}) for query in "abcde"),
        ("web_search", {}),
        ("web_search", "x"),
        ("web_fetch", {"url": "https://example.org/z"}),
        ("browser.open", {"id": 1}),
        ("weather", {"city": "Oslo"}),
        ("now", {}),
    ]
)
SAYINGS = st.builds(
    Say,
    text=st.sampled_from(["", "", "\n", "Hi 😀.", "See https://example.org/z.", "<tool", MARKUP, MARKUP[:40]]),
    calls=st.lists(CALLS, max_size=3),
    reasoning=st.sampled_from(["", "Hm, hm."]),
    cut_short=st.sampled_from([False, False, False, True]),
)
FAULTS = st.sampled_from(
    [
        *(error(status, {"error": {"message": "No."}}) for status in (200, 400, 429, 500)),
        error(400, {"error": {"message": "System role not supported"}}),
        sse(chunk({"role": "assistant"}), CUT),
        sse(chunk({"content": "Half"}), CUT),
        sse(chunk({"reasoning": "Half"}), {"error": "No."}),
    ]
)
names = (f"model-{number}" for number in itertools.count())  # so that no refusal is remembered


@settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(
    script=st.lists(st.one_of(SAYINGS, SAYINGS, FAULTS), min_size=1, max_size=5),
    stream=st.booleans(),
    fields=st.sampled_from([{}, WITH_USAGE, {"tools": CLIENT_TOOLS}, {"max_tokens": 12, **WITH_USAGE}]),
)
async def test_one_role_one_id_one_finish_reason_and_no_search_call(sidecar, model, engine, script, stream, fields):
    replies = itertools.chain(script, itertools.repeat(script[-1]))
    # A plain request's reply is relayed, and a model that was never told of the tool does not call it.
    model.will(lambda body: Say("Plain.") if form(body) == "plain" else next(replies))
    model.requests.clear()
    engine.queries.clear()

    completion = await complete(sidecar, stream, model=next(names), **fields)

    assert "web_search" not in completion.text + json.dumps(completion.calls)
    assert all(call["function"]["name"] in ("weather", "now") for call in completion.calls)
    assert completion.error is None or not all(isinstance(reply, Say) for reply in script)
    assert len(engine.queries) == len(set(engine.queries)) <= 3
    assert len(model.requests) <= 10
    for body in (seen.json for seen in model.requests):
        assert_acceptable(body)
        assert QUESTION[0]["content"] in json.dumps(body["messages"])
        assert len(body.get("tools", [])) == len(fields.get("tools", [])) + 2 * offers_search(body)
