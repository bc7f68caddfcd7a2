"""What holds for any file, however it is made or damaged."""

import html
import random
import subprocess
import sys
import tracemalloc
from urllib.parse import urljoin

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.evidence.from_text import document_from_text
from sidecar.evidence.line import link_target
from sidecar.retrieval.pages.formats import Unreadable, limits
from sidecar.retrieval.pages.formats.html.tree import parse
from tests.retrieval.pages.formats.offices import excel_file, parts_of, powerpoint_file, word_file, zipped
from tests.retrieval.pages.formats.pdfs import line, pdf
from tests.retrieval.pages.formats.reading import PROSE, markdown_of, read, written
from tests.retrieval.pages.formats.test_pages import FILES

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

CODE_LINES = st.lists(st.text(" \tax1[]<>&'\"#`*|é", max_size=12), max_size=6).map(lambda lines: ["a", *lines, "z"])
HIGHLIGHTERS = [
    ("<pre>", "{code}\n", "</pre>"),
    ("<pre><code>", "<span class=line><span class=k>{code}</span></span>\n", "</code></pre>"),
    ("<pre>", "<span class=lineno>{number} </span>{code}\n", "</pre>"),
    ("<pre>", "<span>{number}</span>{code}\n", "</pre>"),
    ("<pre>", "<span>{code}</span><br>", "</pre>"),
    ("<div class=code>", "<div class=line>{code}</div>", "</div>"),
    ("<table>", "<tr><td class=line-number>{number}<td>{code}</tr>", "</table>"),
]
MARKUP = [
    *(
        f"<{tag}>"
        for tag in [
            "p",
            "div",
            "li",
            "ol",
            "dl",
            "dt",
            "dd",
            "h2",
            "pre",
            "code",
            "table",
            "tr",
            "td",
            "th",
            "sup",
            "s",
            "math",
            "details",
            "summary",
            "nav",
        ]
    ),
    *(
        f"</{tag}>"
        for tag in ["p", "div", "ol", "dl", "h2", "pre", "code", "table", "sup", "s", "a", "span", "details", "button"]
    ),
    *("<a href=/a>", "<a href=#b id=c>", "<span hidden>", "<td colspan=3 rowspan=0>", "<br>", "<button>", "<svg>"),
    *("<div role=tab>", "<div role=tabpanel>", "<div role=table>", "<div role=row>", "<p role=cell>", "<textarea>"),
    *("<img alt=Yes>", "<label for=a>", "<time>", "<div style='white-space:pre'>", "<x-y>", "<main>", "<q>"),
    *("tide", "two words", " ", "\n", "1", "2\n", "`", "\xa0", "\0", "\x1c"),
]
MARKDOWN = ["# ", "- ", "1. ", "> ", "```", "    ", "\n", "\n\n", "|", "|-|-|", "[a](/b)", "[", "](", "`", "**", "a b"]
MARKDOWN += ["<details>", "</details>", "<table><td>", "---\n", "date: 1", "![", "\ufdd0", "\t", "<sup>", "&amp;", '"']


def check(body, content_type):
    """A file is refused or gives sound blocks. "Damaged" would here be a fault of ours."""
    try:
        document = read(body, content_type)
    except Unreadable as error:
        assert error.reason != "broken", error.__cause__
        return
    for block in document.blocks:
        assert block.text.strip() or block.rows
        assert all(0 <= link.start < link.end <= len(block.text) for link in block.links)
        assert "\n" not in block.text or block.kind == "code"
    written(document, with_links=True)


@quick
@given(CODE_LINES, st.sampled_from(HIGHLIGHTERS))
def test_code_is_the_page_s_own_however_it_is_highlighted(lines, highlighter):
    opening, each, closing = highlighter
    listing = "".join(each.format(number=at, code=html.escape(code)) for at, code in enumerate(lines, 7))
    assert read(PROSE + opening + listing + closing).blocks[-1].text == "\n".join(lines)


@quick
@given(CODE_LINES)
def test_code_is_the_file_s_own_in_a_fence_and_in_a_source_file(lines):
    code = "\n".join(lines)
    assert document_from_text(f"Run:\n\n~~~\n{code}\n~~~").blocks[-1].text == code
    assert read(code, "text/plain", url="https://site.example/a.py").blocks[0].text == code


@quick
@given(
    st.lists(st.sampled_from(["a", "b.html", "/", "../", "./", "%20", ".", "-"]), min_size=1, max_size=6).map("".join),
    st.sampled_from(["https://site.example", "https://site.example/a/b/", "https://site.example/a/b?c=/d"]),
)
def test_a_link_leads_where_urljoin_says(href, base):
    assert link_target(href, base) == urljoin(base, href)


@pytest.mark.parametrize("seed", range(20))
def test_each_cell_stands_in_all_the_places_that_it_spans(seed):
    chance = random.Random(seed)
    size = 5
    grid = [[None] * size for _ in range(size)]
    table = "<table><tr>" + "<th>Name" * size
    for top in range(size):
        table += "<tr>"
        for left in range(size):
            if grid[top][left] is None:
                free = next((at for at in range(left, size) if grid[top][at] is not None), size) - left
                width, height = chance.randint(1, free), chance.randint(1, min(2, size - top))
                text = f"r{top}c{left}" if left == 0 or chance.random() < 0.7 else ""
                table += f"<td colspan={width} rowspan={height}>{text}"
                for row in grid[top : top + height]:
                    row[left : left + width] = [text] * width
    assert read(table).blocks[0].rows[1:] == tuple(map(tuple, grid))


@pytest.mark.parametrize(
    ("content_type", "pieces"),
    [("text/html", MARKUP), ("text/markdown", MARKDOWN), ("text/plain", MARKDOWN), ("text/csv", [*MARKDOWN, ",", ";"])],
    ids=["html", "markdown", "text", "csv"],
)
def test_any_mix_of_markup_is_read(content_type, pieces):
    chance = random.Random(0)
    for _ in range(500):
        check("".join(chance.choices(pieces, k=chance.randint(1, 40))), content_type)


@pytest.mark.parametrize("file", [file for file in FILES if file.suffix == ".html"], ids=lambda file: file.stem)
def test_a_page_with_any_piece_missing_is_read(file):
    body, chance = file.read_bytes(), random.Random(0)
    for _ in range(20):
        start, end = sorted(chance.sample(range(len(body)), 2))
        check(body[:start] + body[end:], "text/html")


def damaged(body, chance):
    at = chance.randrange(len(body))
    return body[:at] + chance.choice([b"", b"9" * 12, b"-", b"\xff", b"<"]) + body[at + chance.choice([0, 1, 50]) :]


@pytest.mark.parametrize("make", [word_file, powerpoint_file, excel_file])
def test_a_damaged_office_file_is_read_or_refused(make):
    parts, chance = parts_of(make()), random.Random(0)
    names = [name for name in parts if any(word in name for word in ("document", "slides/", "sheet", "chart", "rels"))]
    parts.pop("word/styles.xml", None)  # it is most of the file, and slow to pack
    parts.pop("word/stylesWithEffects.xml", None)
    outcomes = set()
    for name in chance.choices(names, k=30):
        try:
            outcomes.add(bool(markdown_of(zipped(parts | {name: damaged(parts[name], chance)}))))
        except Unreadable:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_a_damaged_pdf_is_read_or_refused():
    file = pdf([line("Tides", 700, size=18), line("a", 680), line("b", 680, x=300), line("x", 660, font="typewriter")])
    chance = random.Random(0)
    for _ in range(150):
        try:
            written(read(damaged(file, chance), "application/pdf"))
        except Unreadable as error:
            assert error.__cause__ is None or "Pdfium" in type(error.__cause__).__name__


@pytest.mark.parametrize("tag", ["<b id={}>", "<FONT size={}>", "<i/a{}>", "<a href=/{}>", "<nobr id={}>"])
def test_unclosed_tags_are_not_copied_into_every_later_paragraph(tag):
    count = 600
    page = "<p>" + "".join(tag.format(at) for at in range(count)) + "</p><p>Tide" * count
    assert len(parse(page).css("*")) < 10 * count
    assert markdown_of(page).count("Tide") == count


@pytest.mark.parametrize("tag", ["<div>", "<ul><li>", "<table><tr><th>a<th>b<tr><td><pre>a\nb</pre><td>", "<sup>"])
def test_text_is_found_at_any_depth(tag):
    assert "High tide is at six." in markdown_of(tag * 1500 + "High tide is at six.")


def test_spans_cannot_make_a_small_table_large():
    tracemalloc.start()
    written = markdown_of("<table><tr><th>a<th>b" + "<tr><td colspan=1000 rowspan=0>x" * 1000)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "its cells span too far" in written
    assert peak < 30 * 2**20


def test_a_document_past_the_limit_is_cut_between_rows(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHARACTERS", 30)
    document = read("name,size\n" + "bolt,12\n" * 10, "text/csv")
    assert (document.is_cut, document.blocks[0].rows) == (True, (("name", "size"), ("bolt", "12"), ("bolt", "12")))


@pytest.mark.slow
def test_only_the_workers_import_a_parser():
    parsers = {"selectolax", "pypdfium2", "python_calamine", "w3lib"}
    program = f"import sys, sidecar.app, sidecar.cli.serve; print(*{parsers} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"
