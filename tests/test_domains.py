import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.domains import permits
from sidecar.types import Scope


@pytest.mark.parametrize(
    ("entry", "url", "covered"),
    [
        ("example.org", "https://docs.Example.org.:8443/a", True),
        ("example.org", "https://notexample.org", False),
        ("example.org", "https://example.org.evil.test/example.org", False),
        ("docs.example.org", "https://example.org", False),
        ("HTTPS://*.Example.org/", "http://example.org", True),
        (".gov", "https://nasa.gov", True),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("xn--bcher-kva.example", "https://BÜCHER.example", True),
        ("example.org/docs", "https://example.org/docs", True),
        ("example.org/docs/*", "https://example.org//%44ocs/a?b", True),
        ("example.org/docs", "https://example.org/docs-old", False),
        ("example.org/docs", "https://example.org/docs/%2e%2e/blog", False),
        ("[::1]", "http://[::1]:8080/", True),
        ("not a domain", "https://example.org", False),
    ],
)
def test_what_an_entry_covers(entry, url, covered):
    assert permits(Scope(allowed=(entry,)), url) is covered
    assert permits(Scope(blocked=(entry,)), url) is not covered


def test_blocking_wins():
    assert not permits(Scope(("example.org",), ("ads.example.org",)), "https://ads.example.org")


@pytest.mark.parametrize("url", ["https://a.org@b.org", "https://a.org\\.b.org", "file:///etc", "a.org", ""])
def test_an_unclear_url_is_in_no_scope(url):
    assert not permits(Scope(), url)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.text("a.:/@[]%#?*-1ß\u3002\ud800", max_size=10))
def test_no_url_is_both_allowed_and_blocked_by_one_entry(text):
    assert not permits(Scope((text,), (text,)), f"https://{text}")


def test_a_backslash_counts_against_a_url_only_before_its_query():
    scope = Scope(("example.org",))
    assert permits(scope, r"https://example.org/search?q=\d+")
    assert not permits(scope, r"https://example.org\.example.com/?q=1")
