import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.domains import DomainFilter
from sidecar.evidence.text import plain
from sidecar.retrieval.search.providers.base import ProviderResponse, RawResult
from sidecar.retrieval.search.results import MAX_SNIPPET, normalize_results


def results_of(*hits):
    return normalize_results(ProviderResponse(hits), DomainFilter(), 20)[0]


def test_duplicates_and_other_than_web_urls_are_dropped():
    kept = ["https://a.org/x", "https://a.org/X", "https://a.org/x?page=2"]
    same = ["http://www.A.org/x/", "https://a.org/x#top", "https://a.org/x?utm_source=feed"]
    other = ["javascript:alert(1)", "ftp://a.org/y", "/y", "https://", "https://a.org/\ny", "https://[", None]
    assert [result.url for result in results_of(*(RawResult("", url, []) for url in other + kept + same))] == kept


def test_a_long_snippet_is_kept_up_to_its_limit():
    (result,) = results_of(RawResult("", "https://a.org", ["word " * 100_000], "yesterday"))
    assert MAX_SNIPPET - 5 <= len(result.snippet) <= MAX_SNIPPET
    assert result.published_date is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<p>One</p><a href="/x?a=1&b=2" rel="me">two</a><br/>three', "One two three"),
        ("use &lt;div&gt; &#39;here&#39;", "use <div> 'here'"),
        ("# Title\n\n![](/i.png)[Go](https://a.org/Go_(game)) is **old**", "Title Go is old"),
        ("2<sup>31</sup>-1 and 8,336,817<sup><a href='#n'>1</a></sup>", "2^31-1 and 8,336,817^1"),
        ("x<sup>n+1</sup> on the 1<sup>st</sup>", "x^(n+1) on the 1st"),
        ("H<sub>2</sub>O, 101<sub>2</sub>, log<sub>2</sub>8", "H2O, 101_2, log2 8"),
        ("x<sub>i+1</sub> and a<sub>n-1</sub>", "x_(i+1) and a_(n-1)"),
        ("`Vec&lt;<strong>u8</strong>&gt;` is <strong>cut", "`Vec<u8>` is cut"),
        ("a\x00b\x1b \ud83d\u2028c", "ab c"),
    ],
)
def test_markup_is_removed(text, expected):
    assert plain(text, 100) == expected


@pytest.mark.parametrize(
    "text",
    [
        *["vector<int> if a <b and c> d", "2**10 + 3**4", "?a=1&copy=2", "f[0](x) in C# 12", "p = &regs;"],
        *["{**x,**y}", "f(**a, **b)", "char **p,**q", "**/node_modules/**", "(a)**2+(b)**2", "# of users: 3"],
        *["the <div> element", "Box<a> or List<i>", "if a<b and c==d or e>f", "write `<b>x</b>` or `**x**`"],
    ],
)
def test_code_is_not_markup(text):
    assert plain(text, 100) == text


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.sampled_from([*'<>[]()*#&;/= \n"a', "<b", "&#10;", "&#0;", "&#xD800;", "\ud800"])))
def test_any_text_becomes_one_short_line(pieces):
    text = plain("".join(pieces), 20)
    assert len(text) <= 20 and text.isprintable()
