"""Small Word, PowerPoint and Excel files, written by other libraries than those that read them."""

from datetime import date, datetime
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import openpyxl
import pptx
import pptx.chart.data
import pptx.enum.chart

PLANS = [("Plan", "SSO", "Log"), ("Team", "", "Yes"), ("Business", "Yes", "")]


def saved(file):
    buffer = BytesIO()
    file.save(buffer)
    return buffer.getvalue()


def parts_of(body):
    with ZipFile(BytesIO(body)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(parts):
    buffer = BytesIO()
    with ZipFile(buffer, "w", ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _fill(table):
    for row, values in enumerate(PLANS):
        for column, value in enumerate(values):
            table.cell(row, column).text = value
    table.cell(3, 0).text = "Old"
    table.cell(3, 1).merge(table.cell(3, 2))
    table.cell(3, 1).text = "Ended"


def word_file():
    file = docx.Document()
    file.core_properties.title = "Handbook"
    file.core_properties.modified = datetime(2019, 3, 4)
    file.add_heading("Plans", 1)
    paragraph = file.add_paragraph("It holds 2")
    paragraph.add_run("31").font.superscript = True
    paragraph.add_run(" rows.")
    paragraph.add_run(" Unseen.").font.hidden = True
    _fill(file.add_table(4, 3))
    file.add_heading("Steps", 2)
    file.add_paragraph("Stop it.", "List Number")
    file.add_paragraph("Start it.", "List Number")
    for code in ("if high:", "    sail()"):
        file.add_paragraph().add_run(code).font.name = "Courier New"
    return saved(file)


def powerpoint_file():
    file = pptx.Presentation()
    slide = file.slides.add_slide(file.slide_layouts[1])
    slide.shapes.title.text = "Plans"
    slide.placeholders[1].text = "Two of them\nBoth by the month"
    slide.placeholders[1].text_frame.paragraphs[1].level = 1
    slide.notes_slide.notes_text_frame.text = "Prices rise in May."
    _fill(file.slides.add_slide(file.slide_layouts[6]).shapes.add_table(4, 3, 0, 0, 9000, 9000).table)
    chart = pptx.chart.data.CategoryChartData()
    chart.categories = ["May", "June"]
    chart.add_series("Boats", (12, 15))
    kind = pptx.enum.chart.XL_CHART_TYPE.LINE
    file.slides.add_slide(file.slide_layouts[6]).shapes.add_chart(kind, 0, 0, 9000, 9000, chart)
    return saved(file)


def excel_file():
    file = openpyxl.Workbook()
    sheet = file.active
    sheet.title = "Plans"
    for values in [["Our plans"], [], *PLANS, ["Old", "Ended"], [date(2019, 3, 4), 0.1 + 0.2, 12]]:
        sheet.append(values)
    sheet.merge_cells("B6:C6")
    hidden = file.create_sheet("Drafts")
    hidden.append(["Unseen"])
    hidden.sheet_state = "hidden"
    return saved(file)
