from sidecar.retrieval.privacy.redact import redact, secret_patterns

KEY = "fc-harbour-1234"


async def test_the_scrapers_key_is_saved_and_never_shown_stored_in_clear_or_searched_for(site, tmp_path):
    tab = await site.tab("/web-search")
    tab["/web_search/scraper/url"], tab["/web_search/scraper/key"] = "no address", KEY
    assert (await tab.press("Save")).status == 400
    assert KEY not in tab.html

    tab["/web_search/scraper/url"] = "http://scraper.test"
    await tab.press("Save")
    assert site.settings.web_search.scraper.key.get_secret_value() == KEY
    assert KEY not in tab.html + str(await site.get("/api/v1/settings"))
    assert not any(KEY.encode() in file.read_bytes() for file in (tmp_path / "data").iterdir())
    assert redact(f"what is {KEY} for", secret_patterns(site.settings)) == "what is for"
