import pytest

from sidecar.retrieval.pages.formats import Unreadable
from tests.retrieval.pages.formats.pdfs import line, pdf
from tests.retrieval.pages.formats.reading import markdown_of, read

SENTENCE = "The tide comes in twice a day, and it is highest at the new moon."


def row(y, *cells):
    return [line(cell, y, x=72 + 150 * column) for column, cell in enumerate(cells) if cell]


def test_each_page_has_its_number_and_goes_on_under_its_section():
    first = [line("Tides", 700, size=18), line("Spring tides", 670, size=14), line(SENTENCE, 650)]
    file = pdf(first, [line("It is lowest a week later.", 700)], info="/Title(Tables)/CreationDate(D:20190304101500Z)")
    document = read(file, "application/pdf")
    assert (document.title, document.date) == ("Tables", "2019-03-04")
    assert [block.anchors for block in document.blocks if block.anchors] == [("page=1",), ("page=2",)]
    assert markdown_of(file).split("\n") == [
        "## Page 1 \u203a Tides \u203a Spring tides",
        SENTENCE,
        "## Page 2 \u203a Tides \u203a Spring tides",
        "It is lowest a week later.",
    ]


def test_a_paragraph_s_lines_are_joined_and_so_is_a_word_that_a_line_break_cut():
    lines = [
        "Each year the office prints a well-known table for the next re-",
        "lease of the charts, and every pilot is told to buy that well-",
        "known table before the first of March, at any harbour office or",
        "shop.",
    ]
    written = markdown_of(pdf([line(text, 700 - 12 * at) for at, text in enumerate(lines)]))
    assert "the next release of the charts" in written
    assert written.endswith("buy that well-known table before the first of March, at any harbour office or shop.")


def test_code_keeps_its_indentation():
    code = [line("if high:", 680, font="typewriter"), line("sail()", 668, x=96, font="typewriter")]
    assert markdown_of(pdf([line(SENTENCE, 700), *code])).endswith("```\nif high:\n    sail()\n```")


def test_each_value_of_a_table_stays_in_its_column():
    table = [*row(700, "Plan", "SSO", "Log"), *row(686, "Team", "", "Yes, for"), *row(674, "", "", "a year")]
    assert markdown_of(pdf([*table, *row(660, "Business", "Yes")])).split("\n")[1:] == [
        "| Plan | SSO | Log |",
        "| Team |  | Yes, for a year |",
        "| Business | Yes |  |",
    ]


def test_the_line_that_numbers_the_pages_goes_and_a_last_row_of_figures_stays():
    pages = [[line(SENTENCE, 700), line(f"Tide tables {number + 10}", 40)] for number in range(4)]
    assert "Tide tables" not in markdown_of(pdf(*pages))
    pages = [[line(SENTENCE, 700), line(f"Total {7 * number}", 40)] for number in range(4)]
    assert markdown_of(pdf(*pages)).count("Total") == 4


@pytest.mark.parametrize(("file", "cause"), [(pdf([]), "only pictures"), (b"%PDF-1.4 no more", "damaged")])
def test_a_file_that_gives_no_text_says_why(file, cause):
    with pytest.raises(Unreadable, match=cause):
        read(file, "application/pdf")


def test_an_exponent_stays_apart_from_its_number():
    def power(base, exponent):
        return f"({base}) Tj /plain 7 Tf 4 Ts ({exponent}) Tj /plain 10 Tf 0 Ts"

    drawing = f"BT /plain 10 Tf 72 700 Td {power('Of 2', 31)} {power(' rows, 10', -6)} ( were lost in 2019-20.) Tj ET"
    assert markdown_of(pdf([drawing])) == "## Page 1\nOf 2^31 rows, 10^-6 were lost in 2019-20."
