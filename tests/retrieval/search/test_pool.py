import asyncio

import pytest

from sidecar.retrieval.search.health import FIRST_COOLDOWN_S, PROBE_S
from tests.retrieval.search.standin import ANSWER, HANG, NOTHING, after, refuse


@pytest.mark.parametrize(
    ("strategy", "tool", "called"),
    [("round_robin", "", "abcabc"), ("priority", "", "aaaaaa"), ("round_robin", "b", "bbbbbb")],
)
async def test_order(rig, providers, strategy, tool, called):
    settings = providers.settings("abc", search={"strategy": strategy}, web_search={"tool": tool})
    for _ in called:
        await rig.search(settings)
    assert providers.called == called


async def test_random_reaches_every_provider_in_rotation(rig, providers):
    entry = {"c": {"enabled": False}, "d": {"key": ""}}
    settings = providers.settings("abcd", entry, {"strategy": "random"})
    for _ in range(30):
        await rig.search(settings)
    assert set(providers.called) == {"a", "b"}
    assert rig.states(settings) == ["ready", "ready", "off", "no_key"]


async def test_a_paused_providers_turns_are_shared_evenly(rig, providers):
    providers.script("a", refuse(401))
    settings = providers.settings("abc", search={"strategy": "round_robin"})
    for _ in range(7):
        await rig.search(settings)
    assert providers.called == "ab" + "cbcbcb"


async def test_failover_goes_on_until_all_have_failed(rig, providers):
    providers.script("a", refuse(500))
    providers.script("b", refuse(400))
    providers.script("c", ANSWER, refuse(402))
    settings = providers.settings("abc")
    assert (await rig.search(settings)).provider == "c"
    assert rig.states(settings) == ["benched", "failing", "ready"]

    failure = await rig.failure(settings)
    assert providers.called == "abc" + "bca"  # in a short cooldown, so tried last
    assert (failure.kind, str(failure)) == ("failed", "Web search failed: no search provider could answer")


async def test_one_failure_does_not_turn_search_off(rig, providers):
    providers.script("a", refuse(503), ANSWER)
    settings = providers.settings("a")
    await rig.failure(settings)
    assert (await rig.search(settings)).results
    assert rig.states(settings) == ["ready"]


async def test_the_pause_grows_with_repeats_but_not_with_simultaneous_failures(rig, providers, clock):
    providers.script("a", refuse(500))
    settings = providers.settings("ab")
    await asyncio.gather(*(rig.search(settings, f"query {n}") for n in range(5)))
    clock.advance(FIRST_COOLDOWN_S)
    assert rig.states(settings)[0] == "failing"
    await rig.search(settings)
    clock.advance(FIRST_COOLDOWN_S)
    assert rig.states(settings)[0] == "benched"


async def test_a_bad_key_is_left_alone_until_its_probe(rig, providers, clock):
    providers.script("a", refuse(401), ANSWER)
    settings = providers.settings("a")
    await rig.failure(settings)
    await rig.failure(settings)
    assert providers.called == "a"
    assert rig.metric("provider_up", provider="a") == 0
    assert "key" in rig.searcher.states(settings)[0].reason

    clock.advance(PROBE_S)
    assert (await rig.search(settings)).results
    assert rig.metric("provider_up", provider="a") == 1


async def test_a_reload_or_a_new_key_ends_the_cooldown_and_other_edits_do_not(rig, providers):
    providers.script("a", refuse(401))
    settings = providers.settings("a")
    await rig.failure(settings)
    rig.searcher.clear_cooldown()
    assert rig.states(settings) == ["ready"]
    await rig.failure(settings)
    assert rig.states(providers.settings("a", web_search={"max_results": 2})) == ["benched"]
    assert rig.states(providers.settings("a", {"a": {"key": "new"}})) == ["ready"]
    rig.states(providers.settings("b"))
    assert rig.metric("provider_up", provider="a") is None


async def test_a_rate_limit_holds_for_its_hint(rig, providers, clock):
    providers.script("a", refuse(429, {"Retry-After": "60"}), ANSWER)
    settings = providers.settings("a")
    await rig.failure(settings)
    clock.advance(50)
    await rig.failure(settings)
    assert providers.called == "a"
    clock.advance(10)
    assert (await rig.search(settings)).results


async def test_a_short_rate_limit_is_waited_out_once(rig, providers):
    limited = refuse(429, {"Retry-After": "0.1"})
    providers.script("a", limited, ANSWER, limited)
    settings = providers.settings("a")
    assert (await rig.search(settings)).response_time >= 0.09
    await rig.failure(settings)
    assert providers.called == "aaaa"


async def test_a_slow_provider_is_raced_and_both_calls_count(rig, providers):
    providers.script("a", HANG)
    quota = {"quota": "10/hour"}
    settings = providers.settings("ab", {"a": quota, "b": quota}, {"hedge_ms": 150})
    assert (await rig.search(settings)).provider == "b"
    await rig.until(lambda: providers.calls[0].hung_up)
    assert rig.metric("searches_total", provider="a", status="cancelled") == 1
    assert rig.metric("searches_total", provider="b", status="success") == 1
    states = rig.searcher.states(settings)
    assert [(state.state, state.quota_remaining) for state in states] == [("benched", 9), ("ready", 9)]


async def test_the_slow_provider_can_still_win(rig, providers):
    providers.script("a", after(0.1))
    providers.script("b", HANG)
    settings = providers.settings("ab", search={"hedge_ms": 10})
    assert (await rig.search(settings)).provider == "a"
    assert rig.states(settings) == ["ready", "ready"]


@pytest.mark.parametrize(("hedge_ms", "called"), [(0, "a"), (2000, "ab")])
async def test_one_timeout_covers_the_whole_search(rig, providers, hedge_ms, called):
    providers.script("a", HANG)
    providers.script("b", HANG)
    settings = providers.settings("ab", search={"hedge_ms": hedge_ms}, web_search={"timeout_ms": 300})
    assert (await rig.failure(settings)).kind == "timeout"
    assert providers.called == called
    await rig.until(lambda: all(call.hung_up for call in providers.calls))
    assert rig.metric("searches_total", provider="a", status="error") == 1


async def test_a_narrowed_search_that_finds_nothing_is_widened_once(rig, providers):
    providers.script("a", NOTHING, ANSWER, NOTHING)
    settings = providers.settings("a")
    findings = await rig.search(settings, topic="news", time_range="day", domains=("example.org",))
    assert findings.notes and findings.results
    wider = providers.calls[1].fields
    assert (wider["topic"], wider.get("time_range"), wider["include_domains"]) == ("general", None, ["example.org"])

    findings = await rig.search(settings)
    assert (findings.results, findings.notes, providers.called) == ((), (), "aaa")


async def test_a_clock_that_is_put_back_prolongs_no_cooldown_or_quota(rig, providers, clock):
    providers.script("a", refuse(429, {"Retry-After": "60"}), ANSWER)
    settings = providers.settings("ab", {"b": {"quota": "1/minute"}})
    await rig.search(settings)
    assert rig.states(settings) == ["benched", "out_of_quota"]
    clock.set(clock.time() - 7200)
    assert rig.states(settings) == ["failing", "ready"]
    assert (await rig.search(settings)).provider == "a"
    assert rig.states(settings) == ["ready", "ready"]
