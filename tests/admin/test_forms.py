"""What holds for every form: nothing typed is lost, nothing stale is saved, and every edit can be undone."""

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from sidecar.admin.pages.values import from_text, to_text
from sidecar.config.loader import setting_keys
from tests.admin.conftest import providers
from tests.admin.tab import Tab

AT = "/integrations/search/providers/tavily"
KEY, QUOTA = f"{AT}/key", f"{AT}/quota"


@pytest.fixture
def tavily(model):
    """Accepts keys that start with `new`. Its `keys` are those that it was sent."""

    async def search(request):
        search.keys.append(request.headers["Authorization"].removeprefix("Bearer "))
        found = {"results": [{"title": "Found", "url": "https://example.org/a", "content": "Text"}]}
        return web.json_response(found, status=200 if search.keys[-1].startswith("new") else 401)

    search.keys, search.entry = [], {"url": model.url, "key": "old", "quota": "9/day"}
    model.routes["/search"] = search
    return search


@pytest.fixture
async def site(open_site, tavily, engine):
    models = {"*": {}, "*-coder*": {"web_search": False, "context_tokens": 8192}}
    return await open_site(models=models, **providers(tavily=tavily.entry, searxng={"url": engine.url}))


def key_of(site):
    return site.settings.providers["tavily"].key.get_secret_value()


async def test_every_setting_that_can_be_edited_is_on_a_page_and_an_untouched_page_saves_nothing(site):
    html = ""
    for path in ("/web-search", "/providers", "/models", "/users"):
        tab = await (await site.tab(path)).press("Save")
        assert "Nothing was changed" in tab.text
        html += tab.html
    keys = list(setting_keys())
    leaves = [path for path in keys if not any(other[: len(path)] == path != other for other in keys)]
    names = ["/".join(("", *path)).replace("providers/*", "providers/tavily").replace("*", "%2A") for path in leaves]
    missing = {name for name in names if f'name="was{name}"' not in html}
    http_only = {f"{AT}/method", f"{AT}/results"}
    assert missing == {"/upstream", "/store/url", "/store/audit_days", f"{AT}/type", "/users/limits", *http_only}


async def test_a_typed_key_outlasts_a_refusal_and_every_other_button(site):
    tab = await site.tab("/providers")
    tab[KEY], tab[QUOTA] = "new-s3cret", "plenty"
    await tab.press("Save")
    assert tab.status == 400 and "Quota of tavily : “plenty”: write a rate" in tab.text
    for button in ("Test searxng", "Move searxng up", "reset Order", "Remove searxng", "Restore searxng"):
        await tab.press(button)
        assert (tab.status, tab[QUOTA], key_of(site)) == (200, "plenty", "old"), button
        assert "s3cret" not in tab.html + tab.address
    tab[QUOTA] = "5/day"
    assert "Saved." in (await tab.press("Save")).text
    assert (key_of(site), site.settings.providers["tavily"].quota) == ("new-s3cret", "5/day")
    assert "not saved yet" not in tab.text


async def test_input_too_long_for_an_address_is_not_lost(site):
    await site.services.live.edit({"web_search": {"max_results": 9}})
    tab = await site.tab("/web-search")
    tab["/web_search/system_note"] = note = "Be brief.\n" * 1000
    await tab.press("reset Results")
    assert (tab["/web_search/system_note"], tab["/web_search/max_results"]) == (note, "5")


async def test_a_test_uses_the_typed_key_once_and_leaves_the_saved_ones_health(site, tavily):
    tab = await (await site.tab("/providers")).press("Test tavily")
    assert "its key was refused" in tab.text
    tab[KEY] = "new"
    await tab.press("Test tavily")
    await tab.open(tab.address)  # Reload
    assert "It works" in tab.text and "not saved yet" in tab.text
    assert (tavily.keys, key_of(site)) == (["old", "new"], "old")
    assert "its key was refused" in (await site.tab("/")).text


@pytest.mark.parametrize("typed", ["*" * 9, "*", "**********x", "x*********"])
async def test_what_is_left_of_a_mask_is_never_saved(site, typed):
    tab = await site.tab("/providers")
    tab[KEY] = typed
    assert ((await tab.press("Save")).status, key_of(site)) == (400, "old")


async def test_a_stale_form_overwrites_nothing_until_it_has_shown_the_change(site):
    tab = await site.tab("/providers")
    for field, theirs, told in [
        (QUOTA, {"quota": "7/day"}, "changed to “7/day”"),
        (KEY, {"key": "x"}, "changed after"),
    ]:
        await site.services.live.edit(providers(tavily=theirs))
        before = site.settings
        tab[field] = "3/day"
        await tab.press("Save")
        assert (tab.status, site.settings) == (409, before) and told in tab.text
        assert "Saved." in (await tab.press("Save")).text
    assert (key_of(site), site.settings.providers["tavily"].quota) == ("3/day", "3/day")


@pytest.mark.parametrize(
    ("path", "field", "text", "meanwhile"),
    [
        ("/providers", QUOTA, "3/day", providers(tavily=None)),
        ("/providers", KEY, "new", providers(tavily={"url": "http://127.0.0.1:1", "key": "old"})),
        ("/models", "/models/%2A-coder%2A/evidence_chars", "900", {"models": {"*-coder*": None}}),
    ],
)
async def test_a_stale_form_does_not_bring_back_what_was_removed_or_moved(site, path, field, text, meanwhile):
    tab = await site.tab(path)
    await site.services.live.edit(meanwhile)
    before = site.settings
    tab[field] = text
    await tab.press("Save")
    assert (tab.status, site.settings) == (409, before) and "after this page was opened" in tab.text


async def test_every_edit_can_be_reset_with_the_configured_value_in_sight(site):
    configured = site.settings
    edited = {"quota": "1/day", "url": "http://127.0.0.1:1", "key": "k", "enabled": False, "params": {"a": 1}}
    await site.services.live.edit(providers(tavily=edited, searxng=None))
    await site.services.live.edit({"models": {"*-coder*": {"web_search": True, "evidence_chars": 900}}})
    tab = await site.tab("/providers")
    for button in ("Quota to “9/day”", "the switch of tavily to “on”", "Parameters", "API key to the configured key"):
        await tab.press(f"reset {button}")
    await tab.press("Reset the address and key")
    await tab.press("Restore searxng")
    await (await tab.open("/models")).press("reset *-coder* to “function calling native, search off, 8192 tokens”")
    assert site.settings == configured

    assert 'data-confirm="Remove the rule for *-coder*?"' in tab.html
    await (await tab.press("Remove the rule for *-coder*")).press("Restore *-coder*")
    assert site.settings == configured


async def test_emptying_what_the_configuration_sets_is_not_called_saved(site):
    tab = await site.tab("/models")
    tab["/models/%2A-coder%2A/context_tokens"] = ""
    assert "the configuration sets it" in (await tab.press("Save")).text


async def test_a_rule_gets_its_value_as_it_is_added_and_each_model_names_its_rule(site):
    tab = await site.tab("/models")
    assert "m by the rule * " in tab.text
    tab["name"], tab["web_search"], tab["function_calling"] = "m*", "always", "prompt"
    assert "m by the rule m* " in (await tab.press("Add rule")).text
    assert (site.settings.grant("m").web_search, site.settings.grant("m").function_calling) == ("always", "prompt")
    tab["name"], tab["web_search"] = "*-coder*", "true"
    assert "already" in (await tab.press("Add rule")).text and not site.settings.grant("x-coder").web_search


async def test_a_refusal_quotes_the_entry_in_plain_words(site, engine):
    tab = await site.tab("/providers")
    tab["name"], tab["url"], tab["key"] = "My SearXNG", engine.url, "s3cret"
    assert "“My SearXNG”: use only letters, digits" in (await tab.press("Add provider")).text
    tab["name"] = "mine"
    await tab.press("Add provider")
    assert site.settings.providers["mine"].key.get_secret_value() == "s3cret"

    await tab.open("/web-search")
    tab["/web_search/blocked_domains"], tab["/web_search/max_results"] = "a.example\n\nnot a domain", "ten"
    await tab.press("Save")
    assert "Blocked domains : “not a domain”: write one domain" in tab.text
    assert "Results for each search : “ten”: write a whole number" in tab.text


async def test_parameters_and_secret_headers_are_edited_by_the_line(site):
    tab = await site.tab("/providers")
    tab[f"{AT}/params"], tab[f"{AT}/headers"] = 'depth: basic\nraw: true\nx: {"a": 1, "b": 2}', "A: s3cret\nB: true"
    await tab.press("Save")
    assert "s3cret" not in tab.html
    tab[f"{AT}/params"], tab[f"{AT}/headers"] = 'raw: true\nx: {"a": 1}', tab[f"{AT}/headers"].split("\n")[0]
    await tab.press("Save")
    provider = site.settings.providers["tavily"]
    assert provider.params == {"raw": True, "x": {"a": 1}}
    assert {name: value.get_secret_value() for name, value in provider.headers.items()} == {"A": "s3cret"}


@given(st.dictionaries(st.text("ab-", min_size=1), st.text('1.0 :"tr[]\n') | st.integers() | st.booleans()))
def test_a_mapping_survives_being_shown_and_sent_back(mapping):
    assert from_text(to_text(mapping), {}) == mapping


async def test_the_order_decides_who_is_asked_first(site, tavily):
    tab = await site.tab("/providers")
    tab["/integrations/search/strategy"] = "priority"
    await (await tab.press("Save")).press("Move searxng up")
    found = await (await site.admin.post("/api/v1/search", json={"query": "tides"})).json()
    assert (found["provider"], tavily.keys) == ("searxng", [])


async def test_a_save_after_the_sign_in_has_ended_is_told_and_returned_to(site):
    await site.sign_in()
    tab = await Tab(site.browser).open("/providers")
    site.browser.session.cookie_jar.clear()
    tab[KEY] = "new"
    assert "Your sign-in has ended, so nothing was saved" in (await tab.press("Save")).text
    tab["token"] = site.services.store.admin_token
    assert "What you typed is below" in (await tab.press("Sign in")).text and key_of(site) == "old"
    await tab.press("Save")
    assert key_of(site) == "new"

    site.browser.session.cookie_jar.clear()
    from_elsewhere = await site.browser.post("/providers", data={KEY: "theirs"}, allow_redirects=False)
    assert from_elsewhere.headers["Location"] == "/sign-in"


async def test_an_http_provider_gets_its_method_and_results_on_the_page(open_site):
    site = await open_site(**providers(wiki={"type": "http", "url": "http://127.0.0.1:1/"}))
    tab, at = await site.tab("/providers"), "/integrations/search/providers/wiki"
    tab[f"{at}/method"], tab[f"{at}/results"], tab[f"{at}/params"] = "GET", "hits[].{link: url}", "q: {query}"
    await tab.press("Save")
    wiki = site.settings.providers["wiki"]
    assert (wiki.method, wiki.results, wiki.params) == ("GET", "hits[].{link: url}", {"q": "{query}"})
