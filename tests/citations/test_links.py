import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.citations.links import links_in
from sidecar.citations.marks import MAX_RUN
from sidecar.citations.numbering import highest_number, upload_numbers
from sidecar.evidence.sources import Evidence, Source, Sources
from sidecar.urls import url_key
from tests.citations.answers import check, linker_for
from tests.protocols.strategies import CUTS, cut


def sources_at(*urls):
    sources = Sources()
    sources.restore(Evidence("", tuple(Source(number, "A title", url, "") for number, url in enumerate(urls, 1))))
    return sources


SOURCES = sources_at("https://a.example/x", "https://b.example/Tide_(sea)", "http://c.example:81/")
LINKS = [
    "([1: a.example](https://a.example/x))",
    "([2: b.example](https://b.example/Tide_%28sea%29))",
    "([3: c.example](http://c.example:81/))",
]


def linked(pieces, sources=SOURCES):
    """A string is fed letter by letter."""
    linker = linker_for(sources)
    return "".join(map(linker.feed, pieces)) + linker.close()


def cited(text):
    return [found.source.number for found in check(text, SOURCES).found]


@pytest.mark.parametrize(
    "mark",
    [
        *["[2]", "【2】", "【2†L1-L4】", "[2†source]", "[^2]", "[citation:2]", "[source 2]", "[Source: 2]", "[[2]]"],
        *["[cite: 2]", "\uff3b2\uff3d", "[#2]", "[2: b.example]", "[web:2]", "[2, 2]"],
    ],
)
def test_a_mark_becomes_a_link_with_the_citation_over_it(mark):
    text = linked(f"At six {mark}.")
    assert text == f"At six {LINKS[1]}."
    assert [text[found.start : found.end] for found in check(text, SOURCES).found] == [LINKS[1]]
    assert cited(f"At six {mark}.") == [2]
    assert [found.span for found in check(f"At six {mark}.", SOURCES, "links").found] == [
        found.span for found in check(text, SOURCES).found
    ]


def test_the_halves_of_a_surrogate_pair_count_as_one_character():
    linker = linker_for(SOURCES)
    for piece in ("\ud83c", "\udf0a six ", "[1]."):
        linker.feed(piece)
    assert [found.start for found in linker.citations] == [len("🌊 six ")]


@pytest.mark.parametrize(
    "text, expected",
    [
        *[(f"So {marks}", "So {0} {2}") for marks in ["[1, 3]", "[1;3]", "[1 and 3]", "[Source 1, Source 3]"]],
        ("So [1-3]", "So {0} {1} {2}"),
        ("So [1][2], [3]", "So {0}{1}, {2}"),
        ("So [9][2][8]", "So [9] {1}[8]"),
        ("https://z.example/a[2].", "https://z.example/a {1}."),
    ],
)
def test_several_marks(text, expected):
    assert linked(text) == linked([text]) == expected.format(*LINKS)


@pytest.mark.parametrize(
    "frame",
    [
        *["Paris{}.", "at six{}, or", "in 2020{}", "(in May){}", "六点{}。", "{} says so", "**{}**", "It costs $5 {}"],
        *["`code` {}", "```\ncode\n```\n{}", "- a\n\n    b {}", "a\n    b {}", "As in {}: six", "$x$ is six {}"],
        *[
            "[a](http://z.example){}",
            "based on {}",
            "<think>{{`</think>So {}",
            "|a|{}|",
            "\\(x\\) is six {}",
            "a \\` {}",
        ],
        "$$x$$ is six {}",
    ],
)
def test_a_mark_in_prose_is_cited(frame):
    assert linked(frame.format("[2]")) == frame.format(LINKS[1])
    assert cited(frame.format("[2]")) == cited(frame.format(LINKS[1])) == [2]


@pytest.mark.parametrize(
    "text",
    [
        *["`x [1]`", "``a ` [1]``", "```py\nx [1]\n```", "~~~\n```\n[1]", "1. Do:\n   ```\n   [1]", "Do:\n\n    x [1]"],
        *['{"a": "six [1]"}', '[{"a": [1]}]', "[1, 2]\n", "[[1, 2], [3]]", '["six [1]"]', '<think></think>{"a": [1]}'],
        *["on [0, 1]", "on [1, 2]", "x in [1, 2]", "x = [1]", "f(x)[2]", "a[1]", "grid[1][2]", "my_list[1]", "a [1:2]"],
        *["so $y + [1]$", "so \\(y + [1]\\)", "is [[1], [2], [3]]", "In [2026] or [9] or [1, 9] or [3-1]", "[ ] [x]"],
        *["[2](http://z.example)", "a [x][2]", "a [2][x]", "[2]: http://z.example", "[^2]: Note", "[a [2]](b)", "a ["],
        *["a \\[2]", "http://z.example/?f[1]=2", "[CALL] [see above]", "a [1"],
    ],
)
def test_what_is_no_mark_of_ours_is_left_alone(text):
    assert linked(text) == linked([text]) == text
    assert cited(text) == []


@pytest.mark.parametrize(
    "text, held",
    [("So [1", "[1"), ("So [1]", "[1]"), ("So [the", ""), ("So [9].", ""), ("```\n[1", ""), ('{"a": [', "")],
)
def test_only_a_mark_is_held(text, held):
    linker = linker_for(SOURCES)
    assert (linker.feed(text) + held, linker.idle) == (text, not held)


def test_what_is_held_has_a_cap():
    text = "So [" + "1," * MAX_RUN
    assert linker_for(SOURCES).feed(text) == text


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.sampled_from(["https://a.example/", "http://[::1]:81/"]), st.text("()[]<>`\"' \n\\|%2é。*#?&", max_size=8))
def test_no_url_can_end_its_link(site, path):
    sources = sources_at(site + path)
    text = linked(["So [1]."], sources)
    assert re.fullmatch(r"So \(\[1: (a\.example|::1)]\(http[^\s()<>`\"\\|]+\)\)\.", text)
    assert [(found.start, found.end) for found in check(text, sources).found] == [(3, len(text) - 1)]
    assert [(number, url_key(url)) for number, url in links_in(text)] == [(1, url_key(site + path))]


def test_only_a_web_address_is_linked():
    assert linked("So [1].", sources_at("javascript:alert(1)")) == "So [1]."


PARTS = ["[1]", "[2", "[9]", "【3", "†L1】", "source ", ": b.ex", "```", "    ", "Paris", "</think>", "http://a/", '{"']
TEXTS = st.lists(st.sampled_from([*PARTS, *"[]()`\\,-: \n\n$a1"]), max_size=14).map("".join)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(TEXTS, CUTS)
def test_the_text_does_not_depend_on_the_pieces_and_those_without_a_trigger_may_be_fed_late(text, cuts):
    linker = linker_for(SOURCES)
    shown = skipped = ""
    for piece in cut(text, cuts):
        if linker.idle and not re.search(linker.trigger.encode(), piece.encode()):
            skipped += piece
            continue
        if skipped:
            assert (linker.feed(skipped), linker.idle) == (skipped, True)
        shown, skipped = shown + skipped + linker.feed(piece), ""
    assert shown + skipped + linker.close() == linked([text]) == linked(text)


def test_links_are_read_back():
    text = linked(["So [2] and [1], but [3: z](http://z.example)."])
    assert list(links_in(text)) == [(2, "https://b.example/Tide_(sea)"), (1, "https://a.example/x")]


@pytest.mark.parametrize(
    "texts, highest",
    [
        (["Hello"], 0),
        (['<source id="1">a</source><source name="b" id="73">'], 73),
        (['Cite using [id] (e.g., [1], [2]). <source id="1">a</source>'], 1),
        ([LINKS[2], "and [4]"], 4),
        (["So [1, 5] and 【7†L1】"], 7),
        (['<document index="2">', "Source 3: a", "[webpage 4 begin]"], 4),
        (["In [2024], error [404] [2]"], 2),
        (['<source id="9999"> <source id="' + "9" * 5000, "[1-9999]"], 0),
    ],
)
def test_the_highest_number_in_use(texts, highest):
    assert highest_number(texts) == highest


def test_uploads_are_told_from_other_numbers():
    assert upload_numbers(['<source id="1" name="a.txt">[2]', f"<source id='4'>{LINKS[2]}"]) == {1, 4}


@pytest.mark.parametrize(
    "text",
    [
        *["It returns [1].", "The element at index [1] is b.", "Reply with [1] for yes or [2] for no."],
        *["The vectors [1, 2] and [2, 3] are independent.", "Use [1-3] to match a digit.", "a tensor of size [2, 3]."],
        *["Die Liste [1, 2, 3] wird sortiert.", "Output:\n[1, 2, 3]", "pairs:\n  - [1, 2]", "Use /html/body/div[2]."],
        *["The result is [2].", "After the pop it becomes [1].", "Filtering gives [2].", "Its shape [1] is kept."],
        *["Options: [1] Install [2] Remove [3] Quit", "Choose one: [1] Yes, [2] No"],
    ],
)
def test_brackets_that_are_a_word_of_their_sentence_are_left_alone(text):
    assert linked(text) == linked([text]) == text


@pytest.mark.parametrize(
    "frame, mark",
    [
        *[(frame, "[2]") for frame in ["It is on Disney+ {}.", "Shares of $TSLA rose {}.", "At six<sup>{}</sup>."]],
        *[
            ("Um sechs {}.", "[Quelle 2]"),
            ("六点{}。", "[来源2]"),
            ("Sources:\n{}", "[2, 2]"),
            ("Quelle: {} Ebbe", "[2]"),
        ],
    ],
)
def test_more_marks_of_prose_are_cited(frame, mark):
    assert linked(frame.format(mark)) == linked([frame.format(mark)]) == frame.format(LINKS[1])
