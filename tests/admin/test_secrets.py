"""No page shows a secret, and no button loses one unasked."""

import pytest

from sidecar.config.masks import MASK
from tests.admin.conftest import providers

AT = "/integrations/search/providers/wiki"
SETTINGS = "/api/v1/settings"
WIKI = {"type": "http", "url": "http://127.0.0.1:1/find", "key": "configured"}


def wiki(site):
    return site.settings.providers["wiki"]


@pytest.fixture
async def site(open_site):
    return await open_site(**providers(wiki=WIKI))


async def test_resetting_the_headers_keeps_the_saved_key(site):
    await site.services.live.edit(providers(wiki={"key": "saved", "headers": {"X-Team": "a"}}))
    await (await site.tab("/providers")).press("reset Headers")
    assert (wiki(site).key.get_secret_value(), wiki(site).headers) == ("saved", {})


@pytest.mark.parametrize("field", ["Address", "API key"])
async def test_a_reset_that_would_move_a_key_asks_first(site, field):
    configured = site.settings
    await site.services.live.edit(providers(wiki={"url": "http://127.0.0.1:2/", "key": "saved", "params": {"a": 1}}))
    edited = site.settings
    tab = await (await site.tab("/providers")).press(f"reset {field}")
    assert "Nothing was reset yet" in tab.text and site.settings == edited
    await tab.press("Reset the address and key")
    assert wiki(site) == configured.providers["wiki"].model_copy(update={"params": {"a": 1}})


async def test_resetting_the_scrapers_address_asks_before_its_key_goes(open_site):
    site = await open_site(web_search={"scraper": {"url": "http://127.0.0.1:1"}})
    await site.services.live.edit({"web_search": {"scraper": {"url": "http://127.0.0.1:2", "key": "saved"}}})
    tab = await (await site.tab("/web-search")).press("reset Scraper to")
    assert site.settings.web_search.scraper.key.get_secret_value() == "saved"
    await tab.press("Reset the address and key")
    assert (site.settings.web_search.scraper.url, bool(site.settings.web_search.scraper.key)) == (
        "http://127.0.0.1:1",
        False,
    )


async def test_a_key_in_an_address_or_a_parameter_is_masked_and_survives_other_edits(open_site):
    params = {"token": "hidden-2", "auth": {"password": "hidden-3", "realm": "docs"}, "fields": "*"}
    entry = {"type": "http", "url": "http://127.0.0.1:1/?api_key=hidden-1&lang=en", "params": params}
    site = await open_site(**providers(wiki=entry))
    tab, view = await site.tab("/providers"), await site.get(SETTINGS)
    assert "hidden" not in str(view) and "hidden-" not in tab.html
    assert tab[f"{AT}/url"] == f"http://127.0.0.1:1/?api_key={MASK}&lang=en"

    assert (await site.admin.patch(SETTINGS, json=view)).ok
    tab[f"{AT}/params"] += "\nsize: 5"
    await tab.press("Save")
    assert (wiki(site).url, wiki(site).params) == (entry["url"], params | {"size": 5})


async def test_stars_are_never_saved_as_a_key_and_a_secret_parameter_does_not_follow_a_new_address(open_site):
    entry = {"type": "http", "url": "http://127.0.0.1:1/?api_key=hidden", "params": {"token": "hidden"}}
    site = await open_site(**providers(wiki=entry))
    before = site.settings
    for url, field in [(f"http://127.0.0.1:1/?api_key={MASK}&a=1", "url"), ("http://127.0.0.1:2/", "params.token")]:
        refused = await site.admin.patch(SETTINGS, json=providers(wiki={"url": url}))
        assert f"integrations.search.providers.wiki.{field}" in (await refused.json())["error"]["fields"]
    assert site.settings == before


async def test_an_edit_that_is_set_aside_shows_no_secret(open_site):
    first = await open_site(**providers(wiki={"type": "http", "url": "http://127.0.0.1:1/"}))
    edit = {"url": "http://127.0.0.1:1/?api_key=hidden-1", "params": {"token": "hidden-2"}}
    await first.services.live.edit(providers(wiki=edit))
    status = await (await open_site()).get("/api/v1/status")
    assert len(status["set_aside"]) == 2 and "hidden" not in str(status)
