"""The real `ddgs` package against a stand-in on loopback. The pages are constructed, not captured."""

import logging
from urllib.parse import quote

import pytest
from aiohttp import web
from ddgs.engines.duckduckgo import Duckduckgo
from pydantic import ValidationError

from sidecar.config import Provider
from sidecar.config.loader import load_settings

SIGNED = "https://example.org/a%2Fb?x=1&sig=c%3D"
NO_RESULTS = (
    '<div class="result result--no-result"><div class="result__body"><span class="no-results"></span></div></div>'
)
CHALLENGE = '<form id="challenge-form"><div class="anomaly-modal__body">Select all squares with a duck</div></form>'


def listed(href, title="Tides"):
    return f"""<div class="links_main result__body"><h2><a href="{href}">{title}</a></h2>
        <a class="result__snippet" href="{href}">High <b>tide</b> is at six.</a></div>"""


def page(body, status=200, **headers):
    async def reply(request):
        return web.Response(text=f"<html><body>{body}</body></html>", status=status, headers=headers)

    return reply


@pytest.fixture
def duckduckgo(providers, monkeypatch):
    """The package's own address is replaced, so no mistake here can reach the real service."""
    monkeypatch.setattr(Duckduckgo, "search_url", f"{providers.url}/d/html/")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    entry = {"type": "duckduckgo", "key": "", "url": f"{providers.url}/d/html/"}
    return lambda names="d", **sections: providers.settings(names, {"d": entry}, **sections)


async def test_results_keep_their_links_whole_and_advertisements_go(rig, providers, duckduckgo, caplog):
    caplog.set_level(logging.DEBUG)
    redirected = f"//duckduckgo.com/l/?uddg={quote(SIGNED, safe='')}&amp;rut=abc"
    providers.script("d", page(listed("https://duckduckgo.com/y.js?ad=1") + listed(redirected)))
    settings = duckduckgo(web_search={"country": "GB", "safe_search": "strict"})
    (result,) = (await rig.search(settings, "!w limpets", time_range="week", domains=("example.org",))).results
    assert (result.url, result.title, result.snippet) == (SIGNED, "Tides", "High tide is at six.")
    expected = {"q": '"!w" limpets site:example.org', "b": "", "l": "uk-en", "df": "w", "kp": "1"}
    assert providers.calls[0].fields == expected
    assert "limpets" not in caplog.text


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (page("", 202), "rate limit"),
        (page("", 429), "rate limit"),
        (page(CHALLENGE), "rate limit"),
        (page("Something new"), "upgrade the ddgs package"),
        (page("", 302, Location="/elsewhere/"), "HTTP 302"),
    ],
    ids=["202", "429", "challenge", "unknown page", "redirect"],
)
async def test_a_refusal_is_no_empty_search_and_the_next_provider_is_asked(rig, providers, duckduckgo, reply, reason):
    providers.script("d", reply)
    assert reason in (await rig.failure(duckduckgo())).reason
    assert (await rig.search(duckduckgo("da"))).provider == "a"
    assert providers.called == "da"


async def test_a_page_that_says_so_is_an_empty_search(rig, providers, duckduckgo):
    providers.script("d", page(NO_RESULTS))
    assert (await rig.search(duckduckgo())).results == ()


def test_the_flag_alone_turns_it_on_and_a_missing_package_is_named(monkeypatch):
    assert load_settings(None, upstream="http://127.0.0.1:1", search=["duckduckgo"], environ={}).can_search
    monkeypatch.setattr("sidecar.config.providers.find_spec", lambda name: None)
    with pytest.raises(ValidationError, match=r"search-sidecar\[duckduckgo\]"):
        Provider(type="duckduckgo")
