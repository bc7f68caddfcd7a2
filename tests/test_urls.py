import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.urls import is_domain, normalize_domain, url_key


@pytest.mark.parametrize(
    "url",
    [
        "http://WWW.Bücher.example/a%20b/?id=1",
        "https://xn--bcher-kva.example:443/a b?id=1#top",
        "bücher.example./a%20b?utm_source=x&id=1&fbclid=y&gclid=z",
    ],
)
def test_spellings_of_one_page_share_a_key(url):
    assert url_key(url) == url_key("https://bücher.example/a%20b?id=1")


def test_different_pages_do_not():
    pages = ["/a", "/A", "/a?id=1", "/a?id=2", "/a?ref=main", "/a#/one", "/a#!two", ":8080/a", ".uk/a"]
    assert len({url_key(f"https://example.org{page}") for page in pages}) == len(pages)


@pytest.mark.parametrize("entry", [" HTTPS://*.Example.org/ ", "site:example.org", ".example.org", "example.org/*"])
def test_an_entry_is_read_as_people_paste_it(entry):
    assert normalize_domain(entry) == "example.org"
    assert is_domain(normalize_domain(entry))


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text("aé.:/?&=%#*\n\ud800", max_size=12))
def test_any_text_has_a_key_that_the_scheme_does_not_change(text):
    assert url_key(f"http://{text}") == url_key(f"https://{text}")
