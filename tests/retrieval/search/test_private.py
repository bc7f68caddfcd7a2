"""A search that can only match `private_hosts` reaches no public provider."""

import pytest

from sidecar.types import Scope
from tests.retrieval.search.standin import answers

WIKI = "wiki.corp.example"
PAGE = {"link": f"https://{WIKI}/pay"}


@pytest.fixture
def team(providers):
    """`w` is the wiki, `s` a SearXNG, `b` a bridge to the web on this network, and any other a hosted provider."""
    providers.script("w", answers([PAGE]))
    providers.script("b", answers([]))
    entries = {
        "w": {"type": "http", "url": f"{providers.url}/w/search", "merge": True},
        "b": {"type": "http", "url": f"{providers.url}/b/search"},
        "s": {"type": "searxng"},
        "m": {"merge": True},
    }

    def settings(names, users=None, **web_search):
        web_search = {"private_hosts": [WIKI, "10.0.0.0/8"], **web_search}
        return providers.settings(names, entries, web_search=web_search, users=users or {})

    return settings


@pytest.mark.parametrize(
    ("query", "web_search"),
    [
        ({"scope": Scope((WIKI,))}, {}),
        ({"scope": Scope((f"{WIKI}/pay", "10.1.2.3"))}, {}),
        ({"domains": (WIKI,)}, {}),
        ({}, {"allowed_domains": [WIKI]}),
        ({"scope": Scope(("corp.example",))}, {"allowed_domains": [WIKI, "example.org"]}),
    ],
    ids=["the client's list", "a path and an address", "the model's list", "the operator's list", "two lists"],
)
async def test_only_the_wiki_is_asked(rig, providers, team, query, web_search):
    findings = await rig.search(team("asbmw", **web_search), **query)
    assert ([result.url for result in findings.results], findings.notes) == ([PAGE["link"]], ())
    assert providers.called == "w"


@pytest.mark.parametrize("text", [f"site:{WIKI} pay", f"pay (site:https://{WIKI}/pay OR site:10.1.2.3)"])
async def test_a_site_term_limits_a_search_too(rig, providers, team, text):
    findings = await rig.search(team("aw"), text)
    assert (findings.query, len(findings.results), providers.called) == ("pay", 1, "w")


@pytest.mark.parametrize("text", [f"pay -site:{WIKI}", f"pay site:{WIKI} OR site:example.org"])
async def test_other_site_terms_stay_as_written(rig, providers, team, text):
    assert (await rig.search(team("aw"), text)).query == text
    assert sorted(providers.called) == ["a", "w"]


async def test_a_name_in_a_listed_network_is_private(rig, providers, team):
    await rig.search(team("aw", private_hosts=["127.0.0.0/8"]), scope=Scope(("localhost",)))
    assert providers.called == "w"


async def test_a_searxng_is_not_private_for_being_in_a_listed_network(rig, providers, team):
    failure = await rig.failure(team("s", private_hosts=[WIKI, "127.0.0.0/8"]), scope=Scope((WIKI,)))
    assert (failure.kind, providers.called) == ("not_allowed", "")


async def test_it_is_not_widened_to_the_web_when_it_finds_nothing(rig, providers, team):
    providers.script("w", answers([]))
    assert (await rig.search(team("aw"), domains=(WIKI,))).results == ()
    assert (await rig.failure(team("aw"), domains=(WIKI,), scope=Scope(blocked=(WIKI,)))).kind == "not_allowed"
    assert providers.called == "w"


async def test_a_personal_key_does_not_take_it_outside(rig, providers, team):
    settings = team("aw", users={"identify_by": "header", "allow_user_keys": True})
    rig.store.follow(settings)
    await rig.store.set_user_key("ann", "a", "anns")
    await rig.search(settings, user="ann", scope=Scope((WIKI,)))
    assert providers.called == "w"


async def test_without_a_private_provider_it_is_refused_and_the_fix_is_named(rig, providers, team):
    failure = await rig.failure(team("as"), scope=Scope((WIKI,)))
    assert (failure.kind, providers.called) == ("not_allowed", "")
    assert "add your provider's host" in failure.reason
    await rig.search(team("as", private_hosts=[WIKI, "127.0.0.1"]), scope=Scope((WIKI,)))
    assert providers.called == "s"


async def test_a_search_that_can_match_the_web_too_goes_to_all(rig, providers, team):
    await rig.search(team("aw"), scope=Scope((WIKI, "example.org")))
    assert sorted(providers.called) == ["a", "w"]
