import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.evidence.sources import Evidence, Source, Sources
from sidecar.url_scan import find_urls
from tests.citations.answers import check

A = "https://a.example/x"
PARENS = "https://b.example/wiki/Tide_(sea)"
BRACKETS = "https://c.example/?f[0]=1&g[]=2"
DOTTED = "https://d.example/Acme_Inc."
SOURCES = Sources()
SOURCES.restore(Evidence("", tuple(Source(n, "", url, "") for n, url in enumerate([A, PARENS, BRACKETS, DOTTED], 1))))


def cited(text):
    return [(found.source.number, text[found.start : found.end]) for found in check(text, SOURCES).found]


@pytest.mark.parametrize(
    "frame",
    [
        *["{}", "🌊 See {}.", "({})", "(see {}), then", "<{}>", "**{}**", '"{}"', "'{}'", "[{}]", "{}?!"],
        *["见{}。", "见{}了解", "|{}|", "{}\u2014so", "“{}”", "`code` {} `code`"],
    ],
)
@pytest.mark.parametrize(("number", "url"), [(1, A), (2, PARENS), (3, BRACKETS)])
def test_a_bare_url_is_cited_without_what_surrounds_it(frame, number, url):
    assert cited(frame.format(url)) == [(number, url)]


@pytest.mark.parametrize(
    ("number", "link"),
    [
        (1, f"[A]({A})"),
        (1, f"[2]({A})"),
        (1, f"[[2]]({A})"),
        (1, f"[{A}]({A})"),
        (1, f'[A]({A} "Title")'),
        (1, f"[A](<{A}>)"),
        (2, f"[Tide [sea]]({PARENS})"),
        (3, f"[C]({BRACKETS})"),
        (4, f"[D]({DOTTED})"),
    ],
)
def test_a_markdown_link_is_one_citation_over_the_whole_link(number, link):
    assert cited(f"At six ({link}).") == [(number, link)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("At six [1].", [(1, "[1]")]),
        ("At six.[1][2]", [(1, "[1]"), (2, "[2]")]),
        ("At six [1, 3].", [(1, "[1, 3]"), (3, "[1, 3]")]),
        ("At six[^2]", [(2, "[^2]")]),
        ("六点[1]。【2】", [(1, "[1]"), (2, "【2】")]),
        (f"{A}[2].", [(1, A), (2, "[2]")]),
        (f"See {DOTTED}", [(4, DOTTED)]),
        (f"See {A}#part.", [(1, f"{A}#part")]),
        ("In [2026] or [0] or [9]", []),
    ],
)
def test_marks(text, expected):
    assert cited(text) == expected


@pytest.mark.parametrize(
    "code",
    [
        "a[2] + grid[1][2]",
        "`x = [1]`",
        "``a ` [1]``",
        f"```python\nx = [1]\nget('{A}', 'https://else.example')\n```",
        "~~~\n[1]\n~~~",
    ],
)
def test_code_is_neither_cited_nor_invented(code):
    text = f"Run\n{code}\nas in [3]."
    assert cited(text) == [(3, "[3]")]
    assert check(text, SOURCES).invented == []


def test_a_url_from_no_result_is_invented():
    citations = check(f"See {A}/more, [1](https://z.example) and https://z.example.", SOURCES)
    assert citations.found == []
    assert citations.invented == [f"{A}/more", "https://z.example"]


def test_a_users_urls_are_found_in_code_too():
    assert [link.url for link in find_urls(f"Read `{A}` and [this]({PARENS}), not http://.")] == [A, PARENS]


@pytest.mark.parametrize("piece", ["[", "(", "`", "[1", "[a](", "http://a(", "http://a[", "[a](http://a", "a[1]"])
def test_a_model_stuck_on_one_piece_cites_nothing(piece):
    assert cited(piece * 20_000) == []


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([A, PARENS, "http://", "[1]", *"[]()`. \n🌊"]) | st.text(max_size=2)))
def test_every_span_holds_its_source(pieces):
    text = "".join(pieces)
    for found in check(text, SOURCES).found:
        span = text[found.start : found.end]
        assert found.source.url in span or str(found.source.number) in span
