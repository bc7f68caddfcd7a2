import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.engine.given_urls import given_url

URL = "http://docs.test/valves"


@pytest.mark.parametrize(
    "url", [URL, f"{URL}_(sea)", f"{URL}?a[0]=1&b=2,3", f"{URL}/潮汐", "http://[::1]:81/a.", URL[:16]]
)
def test_a_url_is_found_whatever_surrounds_it(url):
    for frame in [
        *[
            "{}",
            "请总结{}这篇文章",
            "見て「{}」。",
            "{}를",
            "Read {}.",
            "({})",
            "[{}]",
            "<{}>",
            "'{}'",
            "«{}»",
            "**{}**",
        ],
        *["[a]({}), then", "_{}_", "`{}`", "{}?", "{}...", "{},http://b.test", '<a href="{}">', "&quot;{}&quot;"],
        *["see:{}", "|{}|", "{}\u2014so", "{}[1]", '{{"text": "{}\\nnext"}}', "{}\u200b", "{}👍"],
    ]:
        assert given_url(url, ["Hello", frame.format(url)]) == url, frame


@pytest.mark.parametrize(
    "asked, written, opened",
    [
        ("https://www.example.org/x", "see www.example.org/x.", "https://www.example.org/x"),
        ("example.org/x", "看www.example.org/x吧", "https://www.example.org/x"),
        ("http://example.org", "Is example.org up?", "http://example.org"),
        ("https://docs.test/valves/", URL, URL),
        (URL, "HTTP://Docs.Test/valves", "HTTP://Docs.Test/valves"),
        (URL, f"{URL}?utm_source=a#b", f"{URL}?utm_source=a#b"),
        (f"{URL}?utm_source=secret#secret", URL, URL),
        (f"{URL}?a=1&b=2", f"{URL}?a=1&amp;b=2", f"{URL}?a=1&b=2"),
        (f"{URL}?a=1&amp;b=2", f"{URL}?a=1&amp;b=2", f"{URL}?a=1&b=2"),
        (f"{URL}_a", f"{URL}\\_a", f"{URL}_a"),
        (f"{URL}/%C3%A9t%C3%A9", f"{URL}/été", f"{URL}/été"),
    ],
)
def test_the_users_spelling_is_what_is_opened(asked, written, opened):
    assert given_url(asked, [written]) == opened


@pytest.mark.parametrize(
    "asked, written",
    [
        *[(asked, URL) for asked in [f"{URL}?q=secret", f"{URL}/secret", f"{URL}#/secret", URL[:-1], URL[:16], ""]],
        *[(asked, URL) for asked in ["http://secret.docs.test/valves", "http://secret@docs.test/valves"]],
        *[("http://docs.test", text) for text in ["bob@docs.test", "my.docs.test", "docs.test.org", "docs.test:81"]],
        ("http://admin", "Ask the admin."),
    ],
)
def test_any_other_url_is_refused(asked, written):
    assert given_url(asked, [written]) is None


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab/?#&=.:@%2 ()这", max_size=6), st.text("ab/?#&=.:@%2 ()这", max_size=6))
def test_only_what_the_user_wrote_comes_back(added, following):
    text = f"Read {URL}{following}"
    assert (given_url(URL + added, [text]) or "") in text
