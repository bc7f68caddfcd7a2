"""Each rule drops its clutter, and keeps the content that looks most like it."""

import pytest

from tests.retrieval.pages.formats.reading import PROSE, markdown_of

ARTICLE = "<h1>Harbour</h1>" + "".join(PROSE.replace("week", f"week {number}") for number in range(8))
COOKIES = "<p>These cookies are set by our partners to build a profile of your interests, and to show adverts.</p>"
SIZES = "".join(f"<p>Size {size} (12)</p>" for size in range(38, 46))


@pytest.mark.parametrize(
    ("html", "clutter"),
    [
        (f'<div id="consent-sdk"><div role="dialog">{COOKIES * 30}</div></div>', "cookies"),
        ("<noscript><div>JavaScript is disabled.</div></noscript>", "JavaScript"),
        (f'<div class="product-filters">{SIZES}</div>', "Size 40"),
        ("<div><h3>Related topics</h3><p>Anchors, 31 replies</p></div>", "Anchors"),
        ('<p><a href="/shop">Our shop</a></p>', "Our shop"),
    ],
    ids=["long-consent-dialog", "notice-about-scripts", "filters", "related-topics", "lone-link"],
)
def test_clutter_is_dropped(html, clutter):
    text = markdown_of(ARTICLE + html)
    assert "week 7" in text
    assert clutter not in text


@pytest.mark.parametrize(
    ("html", "content"),
    [
        (f'<div class="informed-consent">{PROSE.replace("harbour", "clinic") * 30}</div>', "clinic"),
        (f"<noscript>{PROSE.replace('harbour', 'marina')}{SIZES}</noscript>", "marina"),
        (f'<div class="filter">{PROSE}{SIZES}</div>', "Size 40"),
        ('<p><a href="https://tides.example/today">https://tides.example/today</a></p>', "tides.example/today"),
        ('<p><a href="https://code.example/ann/tides">code.example/ann/tides</a></p>', "code.example/ann/tides"),
    ],
    ids=["consent-without-a-dialog", "page-in-noscript", "filter-with-a-sentence", "pasted-url", "shortened-url"],
)
def test_content_that_looks_like_clutter_is_kept(html, content):
    assert content in markdown_of(ARTICLE + html)
