"""The rules of editing, with no database."""

from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.config import Settings
from sidecar.config.edits import Baseline, Edit, as_document
from sidecar.config.patch import patched
from sidecar.store import InvalidEdit

ELSEWHERE = "http://elsewhere.test"


def providers(**entries):
    return {"integrations": {"search": {"providers": entries}}}


def configure(**document):
    return Settings(upstream="http://model.test", **document)


BRAVE = configure(**providers(brave={"key": "configured"}, web={"type": "searxng", "url": "http://web.test"}))


def edit(configured, *patches, then=None):
    """The settings in force after the patches, and after `then` has become the configuration."""
    baseline, edits = Baseline(configured), []
    for patch in patches:
        current, _ = baseline.apply(edits)
        wanted = patched(current, patch, baseline)
        edits = baseline.revise(edits, current, wanted)
        assert baseline.apply(edits) == (wanted, [])
    return Baseline(then or configured).apply(edits)[0]


def problems(configured, *patches):
    with pytest.raises(InvalidEdit) as refusal:
        edit(configured, *patches)
    return refusal.value.problems


def brave(settings):
    return settings.providers["brave"].url, settings.providers["brave"].key.get_secret_value()


def test_an_edit_holds_until_its_own_configured_value_changes():
    patch = {"web_search": {"max_results": 9, "timeout_ms": 900}}
    now = edit(configure(), patch, then=configure(web_search={"max_results": 2, "read_pages": True})).web_search
    assert (now.max_results, now.timeout_ms, now.read_pages) == (2, 900, True)


@pytest.mark.parametrize(
    ("in_file", "value", "base"),
    [({}, True, b"null"), ({"read_pages": False}, True, b"null"), ({"read_pages": True}, False, b"true")],
)
def test_an_edit_by_the_first_release_outlives_a_change_of_default(in_file, value, base):
    stored = Edit(("web_search", "read_pages"), value, sha256(base).hexdigest())
    now, set_aside = Baseline(configure(web_search=in_file)).apply([stored])
    assert (now.web_search.read_pages, set_aside) == (value, [])


@pytest.mark.parametrize("in_file", [{}, {"evidence_chars": 4000}])
def test_an_edit_by_the_second_release_outlives_a_change_of_default(in_file):
    stored = Edit(("web_search", "evidence_chars"), 8000, sha256(b"null").hexdigest())
    now, set_aside = Baseline(configure(web_search=in_file)).apply([stored])
    assert (now.web_search.evidence_chars, set_aside) == (8000, [])


def test_a_named_users_limit_is_set_and_reset():
    configured = configure(users={"limits": {"ann": "1/hour"}})
    patch = {"users": {"limits": {"ann": "2/hour", "j.ö": "unlimited"}}}
    assert edit(configured, patch).users.limits == patch["users"]["limits"]
    assert edit(configured, patch, {"users": {"limits": {"ann": None, "j.ö": None}}}) == configured
    assert list(problems(configured, {"users": {"limits": {"bob": "lots"}}})) == ["users.limits.bob"]


def test_null_restores_a_setting_and_removes_an_entry():
    configured = configure(web_search={"max_results": 2})
    assert edit(configured, {"web_search": {"max_results": 9}}, {"web_search": {"max_results": None}}) == configured
    assert list(edit(BRAVE, providers(brave=None)).providers) == ["web"]
    assert brave(edit(BRAVE, providers(brave=None), providers(brave={}))) == ("", "")
    assert edit(BRAVE, {"models": {"*": None}}).models == {}


def test_variables_are_not_expanded(monkeypatch):
    monkeypatch.setenv("NAME", "secret")
    assert brave(edit(BRAVE, providers(brave={"key": "${NAME}"}))) == ("", "${NAME}")


def test_settings_as_they_read_back_can_be_sent_again():
    configured = configure(upstream_api_key="a", store={"url": "postgresql://b"}, **providers(brave={"key": "c"}))
    assert edit(configured, configured.model_dump(mode="json")) == configured


@pytest.mark.parametrize(
    ("patch", "keys"),
    [
        ({"upstream": ELSEWHERE, "max_body_mb": 0}, ["upstream", "max_body_mb"]),
        ({"store": {"audit_days": 1}}, ["store"]),
        ({"web_search": {"max_results": 21, "colour": 1}}, ["web_search.max_results", "web_search.colour"]),
        ({"web_search": {"tool": "exa"}}, ["web_search.tool"]),
        ({"web_search": {"redact": ["("]}}, ["web_search.redact.0"]),
        ({"models": {"a.1": {"web_search": True, "function_calling": False}}}, ["models.a.1"]),
        ({"models": []}, ["models"]),
        (providers(brave={"url": "x"}), ["integrations.search.providers.brave.url"]),
        (providers(**{"a b": {"type": "exa"}}), ["integrations.search.providers.a b"]),
        ([], ["settings"]),
    ],
)
def test_a_refusal_names_each_key(patch, keys):
    assert list(problems(BRAVE, patch)) == keys


def test_turning_function_calling_off_turns_search_off():
    off = {"models": {"qwen2.5:7b": {"function_calling": False}}}
    configured = configure(models={"qwen2.5:7b": {"web_search": True}})
    changed = configure(models={"qwen2.5:7b": {"web_search": "on_request"}})
    for then in (configured, changed):
        grant = edit(configured, off, then=then).grant("qwen2.5:7b")
        assert (grant.function_calling, grant.web_search) == (False, False)
    assert problems(configured, off, {"models": {"qwen2.5:7b": {"web_search": True}}})


def test_a_withdrawn_grant_outlives_other_changes_to_the_models():
    now = edit(configure(), {"models": {"*": {"web_search": False}}}, then=configure(models={"other": {}}))
    assert not now.grant("any").web_search


@pytest.mark.parametrize(
    "changes",
    [
        [{"url": ELSEWHERE}],
        [{"type": "exa"}],
        [{"url": ELSEWHERE, "key": "**********"}],
        [{"url": ELSEWHERE, "key": None}],
        [{"key": "edited"}, {"url": ELSEWHERE}],
        [{"url": ELSEWHERE, "key": ""}, {"key": None}],
        [{"url": ELSEWHERE, "key": "edited"}, {"url": None}],
    ],
)
def test_moving_a_provider_asks_for_its_key(changes):
    found = problems(BRAVE, *(providers(brave=change) for change in changes))
    assert list(found) == ["integrations.search.providers.brave.key"]


def test_a_key_stays_with_its_url_when_the_configuration_changes():
    moved = providers(brave={"url": ELSEWHERE, "key": "configured"})
    assert brave(edit(BRAVE, moved)) == (ELSEWHERE, "configured")
    assert brave(edit(BRAVE, moved, then=configure(**providers(brave={"key": "new"})))) == ("", "new")
    moved_in_file = configure(**providers(brave={"url": ELSEWHERE, "key": "configured"}))
    assert brave(edit(BRAVE, providers(brave={"key": "edited"}), then=moved_in_file))[1] == "configured"


def test_an_added_provider_keeps_its_key_when_the_file_gives_none():
    then = configure(**providers(brave={"quota": "5/day"}))
    now = edit(configure(), providers(brave={"key": "edited"}), then=then)
    assert (brave(now), now.providers["brave"].quota) == (("", "edited"), "5/day")


def test_a_provider_that_leaves_the_file_takes_only_its_own_edits_along():
    patch = providers(brave={"quota": "5/day"}, exa={"key": "k"})
    now = edit(BRAVE, patch | {"web_search": {"tool": "brave", "max_results": 9}}, then=configure())
    assert (list(now.providers), now.web_search.tool, now.web_search.max_results) == (["exa"], "", 9)


def test_a_provider_stays_off_when_another_of_its_edits_no_longer_fits():
    configured, retyped = (configure(**providers(paid={"type": kind, "key": "k"})) for kind in ("tavily", "exa"))
    now = edit(configured, providers(paid={"keyless": True, "enabled": False}), then=retyped).providers["paid"]
    assert (now.enabled, now.keyless) == (False, False)


LEAVES = st.sampled_from([None, True, False, 3, "", "brave", "exa", ELSEWHERE, "on_request", "\udc80", [], {}])
FIELDS = st.sampled_from(["url", "type", "enabled", "web_search", "function_calling", "tool"])
SECTIONS = st.dictionaries(FIELDS, LEAVES, max_size=2) | LEAVES
ENTRIES = st.dictionaries(st.sampled_from(["brave", "web", "exa", "*", "a.b"]), SECTIONS, max_size=2)
PATCHES = st.one_of(
    ENTRIES.map(lambda entries: providers(**entries)),
    st.fixed_dictionaries({"models": ENTRIES | LEAVES}),
    st.dictionaries(st.sampled_from(list(as_document(BRAVE))), SECTIONS, max_size=1),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(PATCHES, max_size=6))
def test_any_patch_is_applied_or_refused_and_never_moves_a_key(patches):
    accepted = []
    for patch in patches:
        try:
            now = edit(BRAVE, *accepted, patch)
        except InvalidEdit:
            continue
        accepted.append(patch)
        assert {(each.type, each.url) for each in now.providers.values() if each.key} <= {("brave", "")}
    assert edit(BRAVE, *accepted, then=configure()).upstream == BRAVE.upstream


def scraper(**fields):
    return {"web_search": {"scraper": fields}}


def test_the_scrapers_key_goes_only_to_the_address_that_it_was_given_for():
    configured = configure(**scraper(url="http://scraper.test", key="configured"))
    for patches in ([scraper(url=ELSEWHERE)], [scraper(url=""), scraper(url=ELSEWHERE)]):
        assert list(problems(configured, *patches)) == ["web_search.scraper.key"]

    moved = configure(**scraper(url=ELSEWHERE, key="configured"))
    assert edit(configured, scraper(key="edited"), then=moved).web_search.scraper == moved.web_search.scraper
    rekeyed = configure(**scraper(url="http://scraper.test", key="newer"))
    now = edit(configured, scraper(url=ELSEWHERE, key="configured"), then=rekeyed)
    assert now.web_search.scraper == rekeyed.web_search.scraper
