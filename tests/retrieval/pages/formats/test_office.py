from datetime import date

import openpyxl
import pptx
import pytest
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from sidecar.retrieval.pages.formats import Unreadable
from sidecar.retrieval.pages.formats.office import package
from sidecar.retrieval.pages.formats.sniff import OLE
from tests.retrieval.pages.formats.offices import excel_file, parts_of, powerpoint_file, saved, word_file, zipped
from tests.retrieval.pages.formats.reading import markdown_of, read

TABLE = "| Plan | SSO | Log |\n| Team |  | Yes |\n| Business | Yes |  |\n| Old | Ended | Ended |"


def with_text(body, old, new):
    parts = parts_of(body)
    assert old in parts["word/document.xml"]
    return zipped(parts | {"word/document.xml": parts["word/document.xml"].replace(old, new, 1)})


def test_word():
    document = read(word_file(), "application/octet-stream")
    assert (document.title, document.date) == ("Handbook", "2019-03-04")
    steps = "## Plans \u203a Steps\n1. Stop it.\n2. Start it.\n```\nif high:\n    sail()\n```"
    assert markdown_of(word_file()) == f"## Plans\nIt holds 2^31 rows.\n{TABLE}\n{steps}"


def test_word_s_tracked_changes_are_accepted():
    changes = b"<w:del><w:r><w:delText>Never </w:delText></w:r></w:del><w:ins><w:r><w:t>Stop all.</w:t></w:r></w:ins>"
    assert "\n1. Stop all.\n" in markdown_of(with_text(word_file(), b"<w:r><w:t>Stop it.</w:t></w:r>", changes))


def test_powerpoint():
    first = "## Slide 1: Plans\n- Two of them\n  - Both by the month\nNotes: Prices rise in May."
    chart = "|  | Boats |\n| May | 12 |\n| June | 15 |"
    assert markdown_of(powerpoint_file()) == f"{first}\n## Slide 2\n{TABLE}\n## Slide 3\n{chart}"


def test_excel():
    assert markdown_of(excel_file()) == f"## Plans\nOur plans\n{TABLE}\n| 2019-03-04 | 0.3 | 12 |"


@pytest.mark.parametrize(
    ("code", "value", "written"),
    [
        ("0%", 0.15, "15%"),
        ("0.0%;[Red]-0.0%", -0.0725, "-7.25%"),
        ('0" %"', 15, "15 %"),
        ('#,##0.0\\ "kg"', 5, "5 kg"),
        ('#,##0,"k"', 1500, "1500"),
        ('"$"#,##0.00', 1299.5, "$1299.5"),
        ("#,##0.00\\ [$\u20ac-407]", 40, "\u20ac40"),
        ("[$CHF-807] #,##0", 40, "40 CHF"),
        ("[$-409]#,##0.00", 40, "40"),
        ("00000", 2134, "02134"),
        ("0%", "none", "none"),
    ],
)
def test_a_number_keeps_the_sign_or_the_zeros_that_its_format_gives_it(code, value, written):
    file = openpyxl.Workbook()
    sheet = file.create_sheet("Rates")
    sheet["C3"], sheet["D3"], sheet["C4"], sheet["D4"] = "Plain", "Formatted", 0.5, value
    sheet["D4"].number_format = code
    assert markdown_of(saved(file)).endswith(f"| 0.5 | {written} |")


def test_a_sheet_with_two_cells_far_apart_is_refused_before_it_takes_gigabytes():
    file = openpyxl.Workbook()
    file.active["A1"] = file.active["XFD1048576"] = 1
    with pytest.raises(Unreadable, match="a sheet spans more than"):
        read(saved(file))


def test_a_file_that_unpacks_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(package, "MAX_UNPACKED_MEGABYTES", 2)
    with pytest.raises(Unreadable, match="unpacks to more than 2 MB"):
        read(zipped(parts_of(word_file()) | {"word/document.xml": b" " * 2**22}))


def test_entities_neither_multiply_nor_read_files(tmp_path):
    (tmp_path / "note").write_text("Unseen")
    growing = "".join(f'<!ENTITY e{at} "{f"&e{at + 1};" * 10}">' for at in range(10)) + '<!ENTITY e10 "tide">'
    for entities in (growing, f'<!ENTITY e0 SYSTEM "{(tmp_path / "note").as_uri()}">'):
        file = with_text(word_file(), b"<w:document", f"<!DOCTYPE d [{entities}]><w:document".encode())
        with pytest.raises(Unreadable, match="damaged"):
            read(with_text(file, b"Stop it.", b"&e0;"))


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (zipped({"photo.txt": "A"}), "not HTML, text, PDF, Word"),
        (OLE + "WordDocument".encode("utf-16-le"), "only as .docx"),
        (OLE + "EncryptedPackage".encode("utf-16-le"), "needs a password"),
        (b"PK\x03\x04 no more", "damaged"),
    ],
    ids=["archive", "old", "locked", "cut"],
)
def test_a_file_that_cannot_be_read_says_why(file, cause):
    with pytest.raises(Unreadable, match=cause):
        read(file)


def word_with(body, numbering=""):
    root = '<{0} xmlns="urn:w" xmlns:w="urn:w">{1}</{0}>'.format
    parts = {"word/document.xml": root("document", body), "word/numbering.xml": root("numbering", numbering)}
    return zipped(parts_of(word_file()) | parts)


def run(text):
    return f"<r><t>{text}</t></r>"


def test_word_s_clauses_and_headings_have_the_numbers_that_word_shows():
    def clause(text, depth, list_id=1, more=""):
        return f'<p><pPr>{more}<numPr><ilvl w:val="{depth}"/><numId w:val="{list_id}"/></numPr></pPr>{run(text)}</p>'

    shapes = [("decimal", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")]
    levels = "".join(f'<lvl><numFmt w:val="{style}"/><lvlText w:val="{text}"/></lvl>' for style, text in shapes)
    restart = '<lvlOverride w:ilvl="0"><startOverride w:val="7"/></lvlOverride>'
    numbering = f'<abstractNum w:abstractNumId="0">{levels}</abstractNum>' + "".join(
        f'<num w:numId="{at}"><abstractNumId w:val="0"/>{more}</num>' for at, more in enumerate(["", "", restart], 1)
    )
    clauses = [
        clause("Rent", 0, more='<pStyle w:val="Heading1"/>'),
        *(clause("Due", 1), clause("Cash", 2), clause("Card", 2), clause("Late", 1, 2), clause("Fee", 2)),
        *(clause("Annex", 0, 3), clause("Plan", 0, 3)),
    ]
    written = "## 1. Rent\n  1.1 Due\n    (a) Cash\n    (b) Card\n  1.2 Late\n    (a) Fee\n7. Annex\n8. Plan"
    assert markdown_of(word_with("".join(clauses), numbering)) == written


@pytest.mark.parametrize(
    ("content", "written"),
    [
        (run(10) + "".join(f'<r><rPr><vertAlign w:val="superscript"/></rPr><t>{t}</t></r>' for t in "-6"), "10^-6"),
        ("<proofErr/>".join(f"<r><rPr><strike/></rPr><t>{text}</t></r>" for text in ("$4", "0")), "~~$40~~"),
        (run("5 ") + '<r><sym w:font="Symbol" w:char="F06D"/></r>' + run("g"), "5 μg"),
        (run("5 ") + '<r><rPr><rFonts w:ascii="Symbol"/></rPr><t>m</t></r>' + run("g"), "5 μg"),
        ('<r><sym w:font="Wingdings" w:char="F0FB"/></r>' + run(" SSO"), "✗ SSO"),
        (f"<oMath><sSup><e><d><e>{run('1+r')}</e></d></e><sup>{run('n')}</sup></sSup>{run('k')}</oMath>", "(1+r)^n k"),
        (f"<oMath><rad><deg/><e>{run('a+b')}</e></rad></oMath>", "√(a+b)"),
        (f"<oMath>{run(2)}<f><num>{run(1)}</num><den>{run('2a')}</den></f></oMath>", "2 1/(2a)"),
        (
            f'<oMath><nary><naryPr><chr w:val="∑"/></naryPr><sub>{run("i")}</sub><e>{run("x")}</e></nary></oMath>',
            "∑_i x",
        ),
    ],
)
def test_word_s_signs_that_are_not_stored_as_text(content, written):
    assert markdown_of(word_with(f"<p>{content}</p>")) == written


def test_a_chart_s_dates_shares_and_scattered_points():
    shares = CategoryChartData(number_format="0%")
    shares.categories = [date(2024, 3, 1)]
    shares.add_series("Share", [0.15])
    points = XyChartData()
    points.add_series("Depth").add_data_point(2, 7.5)
    file = pptx.Presentation()
    for kind, data in ((XL_CHART_TYPE.LINE, shares), (XL_CHART_TYPE.XY_SCATTER, points)):
        file.slides.add_slide(file.slide_layouts[6]).shapes.add_chart(kind, 0, 0, 9000, 9000, data)
    written = "## Slide 1\n|  | Share |\n| 2024-03-01 | 15% |\n## Slide 2\n|  | Depth |\n| 2 | 7.5 |"
    assert markdown_of(saved(file)) == written
