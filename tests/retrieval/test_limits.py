import asyncio
import re

import pytest
from aiohttp import web

from sidecar.store import StoreDown, quota_counter
from sidecar.types import Caller, Findings, LookupFailed, PageQuery, Scope
from tests.retrieval.search.standin import ANSWER, HANG, refuse

USERS = {"identify_by": "header", "rate_limit": "1/hour", "allow_user_keys": True}


def keys_sent(providers):
    return [call.headers["Authorization"].removeprefix("Bearer ") for call in providers.calls]


async def give_key(rig, settings, provider="a"):
    rig.store.follow(settings)
    await rig.store.set_user_key("ann", provider, "anns")


async def test_a_users_limit_is_exact_and_counts_cache_hits(rig, providers):
    settings = providers.settings("a", search={"cache_ttl_s": 300}, users={"identify_by": "header"})
    ends = await asyncio.gather(*(rig.search(settings, user="ann") for _ in range(30)), return_exceptions=True)
    refusals = [end for end in ends if not isinstance(end, Findings)]
    assert [refusal.kind for refusal in refusals] == ["rate_limit"] * 10
    assert re.fullmatch(r"Web search rate limit exceeded; it resets at \d\d:\d\d UTC", str(refusals[0]))
    assert rig.metric("searches_total", provider="none", status="blocked") == 10
    assert sorted(event.status for event in await rig.audit(30)) == ["blocked"] * 10 + ["success"] * 20
    assert (await rig.search(settings, user="bob")).results


async def test_callers_with_no_identity_count_as_one(rig, providers):
    settings = providers.settings("a", users={**USERS, "rate_limit": "1/week"})
    await rig.search(settings)
    assert re.search(r"UTC on \d{4}-\d\d-\d\d$", str(await rig.failure(settings)))


async def test_a_quota_takes_a_provider_out_until_its_window_ends(rig, providers, clock):
    settings = providers.settings("ab", {"a": {"quota": "2/hour"}, "b": {"quota": "1/day"}})
    for _ in range(3):
        await rig.search(settings)
    assert (await rig.failure(settings)).kind == "rate_limit"
    rig.searcher.clear_cooldown()
    assert rig.states(settings) == ["out_of_quota"] * 2
    assert rig.metric("provider_quota_remaining", provider="a") == 0

    clock.advance(3601)
    assert rig.metric("provider_quota_remaining", provider="a") == 2
    await rig.search(settings)
    assert providers.called == "aaba"


async def test_a_quota_that_another_replica_used_up_fails_over(rig, providers):
    settings = providers.settings("ab", {"a": {"quota": "1/hour"}})
    await rig.store.spend(quota_counter("a", settings.providers["a"]), settings.providers["a"].rate)
    await rig.search(settings)
    assert providers.called == "b"


async def test_with_the_store_down_only_searches_that_need_it_are_refused(rig, providers, monkeypatch):
    asked = []

    async def down(*arguments):
        asked.append(arguments)
        raise StoreDown("the disk is full")

    monkeypatch.setattr(rig.store, "spend", down)
    monkeypatch.setattr(rig.store, "all_user_keys", down)
    assert (await rig.search(providers.settings("a"))).results
    assert not asked

    quota = {"a": {"quota": "9/hour"}}
    assert (await rig.search(providers.settings("ab", quota))).provider == "b"
    for settings in (providers.settings("a", quota), providers.settings("a", users=USERS)):
        assert "limits cannot be checked" in str(await rig.failure(settings, user="ann"))
    assert providers.called == "ab"


async def test_a_personal_key_comes_first_and_spends_only_its_own_limit(rig, providers):
    users = {**USERS, "own_key_rate_limit": "2/hour"}
    settings = providers.settings("ab", {"b": {"key": "", "quota": "1/hour"}}, {"cache_ttl_s": 300}, users=users)
    await give_key(rig, settings, "b")
    for _ in range(2):
        await rig.search(settings, user="ann")
    assert (await rig.failure(settings, user="ann")).kind == "rate_limit"
    assert (providers.called, keys_sent(providers)) == ("bb", ["anns", "anns"])


async def test_what_a_personal_key_found_is_not_served_to_others(rig, providers):
    settings = providers.settings("a", search={"cache_ttl_s": 300}, users=USERS)
    await give_key(rig, settings)
    await asyncio.gather(rig.search(settings, user="ann"), rig.search(settings, user="bob"))
    assert sorted(keys_sent(providers)) == ["anns", "shared"]


@pytest.mark.parametrize(
    ("reply", "shown"), [(refuse(401), "key was refused"), pytest.param(HANG, "in time", marks=pytest.mark.slow)]
)
async def test_a_personal_keys_failure_is_its_owners_alone(rig, providers, reply, shown):
    providers.script("a", reply, ANSWER)
    settings = providers.settings("a", users=USERS, web_search={"timeout_ms": 6000})
    await give_key(rig, settings)
    assert (await rig.search(settings, user="ann")).results
    assert keys_sent(providers) == ["anns", "shared"]
    assert rig.states(settings) == ["ready"]
    assert shown in (await rig.store.user_keys("ann"))["a"].failure

    await rig.search(settings, user="ann")
    assert (await rig.store.user_keys("ann"))["a"].failure == ""


@pytest.mark.slow
async def test_a_store_that_is_slow_to_note_a_keys_failure_costs_no_results(rig, providers, monkeypatch):
    providers.script("a", refuse(401), ANSWER)
    settings = providers.settings("a", users=USERS, web_search={"timeout_ms": 4000})
    await give_key(rig, settings)
    monkeypatch.setattr(rig.store, "note_key_failure", lambda *_: asyncio.Event().wait())
    assert (await rig.search(settings, user="ann")).results


async def test_a_personal_key_is_unused_where_the_operator_says_so(rig, providers):
    forbidden = providers.settings("ab", users={"identify_by": "header"})
    await give_key(rig, forbidden)
    users = {**USERS, "rate_limit": "unlimited"}
    pinned = providers.settings("ab", users=users, web_search={"tool": "b"})
    off = providers.settings("ab", {"a": {"enabled": False}}, users=users)
    for settings in (forbidden, pinned, off):
        await rig.search(settings, user="ann")
    assert keys_sent(providers) == ["shared"] * 3


async def test_a_personal_key_that_no_header_can_carry_is_never_sent(rig, providers):
    settings = providers.settings("a", users=USERS)
    rig.store.follow(settings)
    await rig.store.set_user_key("ann", "a", "key\r\nX-Other: 1")
    await rig.search(settings, user="ann")
    assert keys_sent(providers) == ["shared"]
    assert "paste it again" in (await rig.store.user_keys("ann"))["a"].failure


@pytest.mark.parametrize("limit", [{"limits": {"ann": "0/hour"}}, {"rate_limit": "0/day"}], ids=["hers", "everyone's"])
async def test_a_limit_of_zero_holds_for_a_personal_key_too(rig, providers, limit):
    settings = providers.settings("a", users=USERS | limit)
    await give_key(rig, settings)
    assert "the rate limit is 0" in str(await rig.failure(settings, user="ann"))
    assert not providers.calls


@pytest.mark.parametrize("pinned", ["", "a"], ids=["pool", "pinned provider"])
async def test_a_personal_key_for_a_merged_provider_is_used_and_its_results_are_not_shared(rig, providers, pinned):
    options = {"search": {"cache_ttl_s": 300}, "users": USERS, "web_search": {"tool": pinned}}
    settings = providers.settings("am", {"m": {"merge": True}}, **options)
    await give_key(rig, settings, "m")
    await rig.search(settings, user="ann")
    await rig.search(settings, user="bob")
    sent = list(zip(providers.called, keys_sent(providers), strict=True))
    assert (sorted(sent[:2]), sorted(sent[2:])) == (
        [("a", "shared"), ("m", "anns")],
        [("a", "shared"), ("m", "shared")],
    )
    assert (await rig.failure(settings, user="ann")).kind == "rate_limit"  # the shared pool was asked


async def test_a_widened_search_on_a_personal_key_counts_once(rig, providers):
    settings = providers.settings("a", users=USERS | {"own_key_rate_limit": "1/hour"})
    await give_key(rig, settings)
    assert (await rig.search(settings, user="ann", domains=("other.test",))).results


@pytest.mark.parametrize("in_use", [True, False], ids=["in use", "its provider has moved"])
async def test_a_personal_key_in_an_opened_url_or_a_query_is_not_stored(rig, providers, in_use):
    settings = providers.settings("a", users=USERS, web_search={"read_pages": False})
    rig.store.follow(settings)
    await rig.store.set_user_key("ann", "a", "plainlettersonly")
    if not in_use:
        settings = providers.settings("a", {"a": {"url": f"{providers.url}/b"}}, users=USERS)
    with pytest.raises(LookupFailed):
        page = PageQuery("http://127.0.0.1/plainlettersonly/usage", scope=Scope(blocked=("127.0.0.1",)))
        await rig.retriever.retrieve(page, Caller("ann"), settings, 4000)
    await rig.search(settings, "is plainlettersonly valid", user="ann")
    stored = [event.query for event in await rig.audit(2)]
    assert stored == ["http://127.0.0.1/[redacted]/usage", "is [redacted] valid"]


@pytest.mark.parametrize(("path", "is_sent"), [("plainlettersonly", False), ("usage", True)])
async def test_a_url_with_a_personal_key_does_not_go_to_the_scraper(rig, providers, aiohttp_server, path, is_sent):
    methods = []

    async def forbid(request):
        methods.append(request.method)
        return web.Response(status=403)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", forbid)
    site = str((await aiohttp_server(app)).make_url(""))
    web_search = {"private_hosts": ["127.0.0.1"], "scraper": {"url": site}}
    settings = providers.settings("a", users=USERS, web_search=web_search)
    rig.store.follow(settings)
    await rig.store.set_user_key("ann", "a", "plainlettersonly")
    with pytest.raises(LookupFailed):
        await rig.retriever.retrieve(PageQuery(f"{site}/{path}"), Caller("ann"), settings, 4000)
    assert methods == (["GET", "POST"] if is_sent else ["GET"])
