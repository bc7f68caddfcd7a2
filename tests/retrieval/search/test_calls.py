"""What a search leaves in the request's trace."""

import asyncio
from contextlib import suppress

import pytest

from sidecar.tracing import Trace
from sidecar.types import Caller, LookupFailed, Query
from tests.retrieval.search.standin import HANG, refuse


@pytest.fixture
def traced(rig):
    async def search(settings, user="", trace=None):
        trace = trace or Trace(0, "chat")
        with suppress(LookupFailed):
            await rig.retriever.retrieve(Query("tide pools"), Caller(user), settings, 0, trace)
        return trace.lookups[0]

    return search


def outcomes(span):
    return [(call.provider, call.outcome) for call in span.calls]


async def test_the_wait_belongs_to_the_provider_that_hung(traced, providers):
    providers.script("a", HANG)
    span = await traced(providers.settings("ab", search={"hedge_ms": 100}))
    hung, healthy = span.calls
    assert outcomes(span) == [("a", "timeout"), ("b", "success")]
    assert healthy.start - hung.start >= 0.09
    assert hung.seconds >= healthy.seconds + 0.09
    assert "in time" in hung.reason


async def test_a_failed_search_names_each_provider_and_its_cause(traced, providers):
    providers.script("a", refuse(401))
    providers.script("b", HANG)
    span = await traced(providers.settings("ab", web_search={"timeout_ms": 400}))
    assert (span.status, outcomes(span)) == ("error", [("a", "error"), ("b", "timeout")])
    assert span.calls[0].reason == "its key was refused: check the key"


async def test_a_cache_hit_makes_no_call(traced, providers):
    settings = providers.settings("a", search={"cache_ttl_s": 60})
    spans = [await traced(settings), await traced(settings)]
    assert [(span.cached, outcomes(span)) for span in spans] == [(False, [("a", "success")]), (True, [])]


async def test_each_call_says_whose_key_it_used(rig, traced, providers):
    settings = providers.settings("a", users={"identify_by": "header", "allow_user_keys": True})
    rig.store.follow(settings)
    await rig.store.set_user_key("ann", "a", "anns")
    providers.script("a", refuse(401))
    assert [call.personal_key for call in (await traced(settings, "ann")).calls] == [True, False]


async def test_a_search_whose_client_left_shows_the_call_that_was_running(rig, traced, providers):
    providers.script("a", HANG)
    trace = Trace(0, "chat")
    search = asyncio.create_task(traced(providers.settings("a"), trace=trace))
    await rig.until(lambda: providers.calls)
    search.cancel()
    await asyncio.wait([search])
    assert outcomes(trace.lookups[0]) == [("a", "cancelled")]
