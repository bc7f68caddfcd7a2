from unittest.mock import Mock

import pytest

from sidecar.types import Caller, LookupFailed, Query, Scope
from tests.retrieval.search.standin import ANSWER, found, refuse

URLS = ["https://other.test/", "https://ads.example.org/", "https://docs.example.org/a", "https://example.org/b"]


async def test_every_domain_list_holds_whatever_the_provider_sends(rig, providers):
    providers.script("a", found(*URLS, answer="Says other.test"))
    lists = {"allowed_domains": ["example.org", "other.test"], "blocked_domains": ["ads.example.org"]}
    settings = providers.settings("a", web_search=lists)
    findings = await rig.search(settings, domains=("org",), scope=Scope(blocked=("example.org/b",)))
    assert [result.url for result in findings.results] == ["https://docs.example.org/a"]
    assert findings.answer is None
    assert providers.calls[0].fields["include_domains"] == ["example.org"]


async def test_a_block_list_is_sent_and_spare_results_are_asked_for(rig, providers):
    providers.script("a", found(*URLS))
    settings = providers.settings("a", web_search={"blocked_domains": ["other.test"], "max_results": 2})
    findings = await rig.search(settings, scope=Scope(blocked=("example.org/b",)))
    assert [result.url for result in findings.results] == URLS[1:3]
    sent = providers.calls[0].fields
    assert (sent["exclude_domains"], sent["max_results"]) == (["other.test"], 10)


async def test_a_search_that_cannot_succeed_makes_no_call(rig, providers):
    settings = providers.settings("a", web_search={"allowed_domains": ["example.org"]})
    assert (await rig.failure(settings, scope=Scope(("other.test",)))).kind == "not_allowed"
    assert (await rig.failure(settings, "ghp_" + "a1" * 18)).kind == "bad_call"
    assert "at most" in str(await rig.failure(settings, scope=Scope(blocked=("a.org",) * 1001)))
    assert "switched off" in str(await rig.failure(providers.settings("a", web_search={"enabled": False})))
    assert "no search provider" in str(await rig.failure(providers.settings("")))
    assert not providers.calls


async def test_secrets_reach_neither_the_provider_nor_the_audit_log(rig, providers):
    key = "plainlowercasekey"
    settings = providers.settings("a", {"a": {"key": key}}, web_search={"redact": [r"PROJ-\d+"]})
    query = Query(f"why\x00 PROJ-12 {key} fails\nfor ann@example.org\ud83d")
    findings = await rig.retriever.retrieve(query, Caller("ann", "docs", "chat-1"), settings, 0)
    assert findings.query == providers.calls[0].fields["query"] == "why fails for ann@example.org"
    assert findings.notes == ("Text that looks like a secret was taken out of the query before the search.",)
    (event,) = await rig.audit(1)
    assert event.query == "why [redacted] [redacted] fails for [email]"
    assert (event.status, event.provider, event.result_count) == ("success", "a", 1)
    assert (event.user, event.project, event.conversation) == ("ann", "docs", "chat-1")


async def test_the_test_button_calls_a_benched_provider_and_is_audited(rig, providers):
    providers.script("b", refuse(401), ANSWER)
    settings = providers.settings("abc", {"c": {"key": ""}}, {"cache_ttl_s": 300})
    for name, fix in (("b", "check the key"), ("c", "no key"), ("d", "no provider has this name")):
        with pytest.raises(LookupFailed, match=fix):
            await rig.retriever.test(name, Caller(), settings)
    assert rig.states(settings)[1] == "benched"
    for _ in range(2):
        assert (await rig.retriever.test("b", Caller(), settings)).query == "latest AI research"
    assert (providers.called, rig.states(settings)[1]) == ("bbb", "ready")
    audited = [(event.provider, event.status) for event in await rig.audit(5)]
    assert audited == [("b", "error"), ("c", "error"), ("d", "error"), ("b", "success"), ("b", "success")]


@pytest.mark.parametrize("step", ["secret_patterns", "redact", "note_ending"])
async def test_a_bug_before_during_or_after_a_search_is_a_failed_lookup(rig, providers, monkeypatch, step):
    monkeypatch.setattr(f"sidecar.retrieval.retriever.{step}", Mock(side_effect=KeyError("tide pools")))
    failure = await rig.failure(providers.settings("a"))
    assert (failure.kind, str(failure)) == ("failed", "Web search failed")
