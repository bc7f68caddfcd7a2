"""Markup whose plain text would say something else than the page shows."""

import pytest

from tests.retrieval.pages.formats.reading import PROSE, markdown_of

STRUCK = 'style="text-decoration: line-through"'


def shown(html):
    return markdown_of(PROSE + html).partition("\n")[2]


@pytest.mark.parametrize(
    ("row", "written"),
    [
        (f"<tr><td>Team<td><p {STRUCK}>$40</p><p>$30</p>", "| Team | ~~$40~~ $30 |"),
        (f"<tr><td>Team<td {STRUCK}>$40", "| Team | ~~$40~~ |"),
        (f"<tr {STRUCK}><td>Team<td>$40", "| ~~Team~~ | ~~$40~~ |"),
        ('<tr><td>Team<td>45<a href="#n" role="doc-noteref">2</a>', "| Team | 45^2 |"),
        ('<tr><td>Team<td>45<a href="#n" class="footnote-ref"><sup>2</sup></a>', "| Team | 45^2 |"),
        ('<tr><td>Team<td><ul><li><img src="cross.svg">SSO<li><img src="check.svg">Log</ul>', "| Team | ✗ SSO; Log |"),
        ("<tr><td>Big<br>team<td>10<br>200", "| Big team | 10; 200 |"),
        ('<tr><td>Team<td><span aria-hidden="true">✗</span> until May', "| Team | ✗ until May |"),
    ],
)
def test_a_cell(row, written):
    assert shown(f"<table><tr><th>Plan<th>Price{row}</table>") == f"| Plan | Price |\n{written}"


def test_a_table_inside_a_table_keeps_its_columns():
    inner = "<table><tr><th>CPU<th>RAM<tr><td><td>4</table>"
    written = shown(f"<table><tr><th>Plan<th>Limits<tr><td>Team<td>{inner}</table>")
    assert written == "## Team\nLimits:\n| CPU | RAM |\n|  | 4 |"


def test_a_table_made_of_roles_keeps_wrapped_cells_spans_and_notes():
    header = "".join(f'<b role="columnheader">{name}</b>' for name in "ABC")
    row = '<div><b role="cell" aria-colspan="2">1</b></div><div><b role="cell">2</b></div>'
    table = f'<div role="table"><div role="row">{header}</div><div role="row">{row}</div><p>Without tax.</p></div>'
    assert shown(table) == "Without tax.\n| A | B | C |\n| 1 | 1 | 2 |"


@pytest.mark.parametrize(
    ("html", "written"),
    [
        ('2<span style="vertical-align:super">31</span> or 10<span class="superscript">6</span>', "2^31 or 10^6"),
        ('2<sup><span style="vertical-align:super">31</span></sup>', "2^31"),
        (f"<ul><li {STRUCK}>SSO<li>Log</ul>", "- ~~SSO~~\n- Log"),
        (f'Not <a href="/a" {STRUCK}>this</a> or <code {STRUCK}>f()</code>.', "Not ~~this~~ or ~~`f()`~~."),
        ("<blockquote><ul><li>It is safe</ul></blockquote><p>No.", "> - It is safe\nNo."),
        ('<div role="img" aria-label="Rated 2 out of 5">★★★★★</div>', "Rated 2 out of 5"),
        ('<span style="font-weight:400">S</span><span style="font-weight:400">3</span>', "S3"),
        ('<div role="img" aria-label="4 stars">4 stars from 29 buyers</div>', "4 stars from 29 buyers"),
        ("Press <button>Save</button> to end.", "Press Save to end."),
        ("<button>Is it free?</button><div>No.</div><button>Copy</button>", "Is it free?\nNo."),
        ('Run <input readonly value="pip install tide"> <input value="Search">', "Run `pip install tide`"),
        ("<textarea readonly>npm i tide</textarea>", "```\nnpm i tide\n```"),
        ('Ann<span role="img" aria-label="2 out of 5 stars">★★★★★</span>', "Ann 2 out of 5 stars"),
        (r'It is <img alt="\frac{a}{b}" src="f.png">.', r"It is \frac{a}{b}."),
        ('<ol type="i" start="4"><li>Pay</ol><ol style="list-style: upper-alpha"><li>Go</ol>', "iv. Pay\nA. Go"),
        ("<math><mn>2</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "2 1/2"),
        ("<math><msup><mi>x</mi><mn>2</mn></msup><mi>y</mi></math>", "x^2 y"),
        ("<math><mi>f</mi><mfenced><mi>a</mi> <mi>b</mi></mfenced></math>", "f(a,b)"),
        ('<math><mfrac linethickness="0"><mi>n</mi><mi>k</mi></mfrac></math>', "n choose k"),
    ],
)
def test_prose(html, written):
    assert shown(html) == written


@pytest.mark.parametrize(
    ("html", "code"),
    [
        ('<pre>a\nb</pre><div class="line-numbers" aria-hidden="true">1<br>2</div>', "a\nb"),
        ("<pre>max = 2<sup>31</sup></pre>", "max = 2^31"),
        ('<div class="font-mono whitespace-pre">a:\n  b: 1</div>', "a:\n  b: 1"),
        (
            '<pre>f()\n<span class="line diff remove">a = 1</span>\n<span class="line diff add">a = 2</span></pre>',
            "  f()\n- a = 1\n+ a = 2",
        ),
        ('<pre><div class="ec-line del">a = 1</div><div class="ec-line ins">a = 2</div></pre>', "- a = 1\n+ a = 2"),
        (
            '<pre><span class="line removed">-a = 1</span>\n<span class="line added">+a = 2</span></pre>',
            "-a = 1\n+a = 2",
        ),
        ('<pre>f()\n<span class="line diff add">a = 2</span></pre>', "f()\na = 2"),
    ],
)
def test_code(html, code):
    assert shown(html) == f"```\n{code}\n```"


def test_a_charset_that_a_text_only_quotes_does_not_decode_it():
    text = 'Put `<meta charset="iso-8859-1">` on the café\'s page.'
    assert markdown_of(text, "text/markdown") == text


def test_a_footnote_of_one_word_is_kept():
    written = markdown_of("It is on by default.[^1]\n\n[^1]: Deprecated.\n", "text/markdown")
    assert written == "It is on by default.\n⟦^1⟧: Deprecated."


def test_a_csv_file_s_title_decides_neither_its_delimiter_nor_its_header():
    written = markdown_of("Prices, by port\nPort;Fee\nKiel;1,5\nRiga;2\n", "text/csv")
    assert written == "Prices, by port\n| Port | Fee |\n| Kiel | 1,5 |\n| Riga | 2 |"
