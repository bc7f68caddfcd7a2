"""Reads a PowerPoint file: a heading for each slide, then its text, tables and charts, and the speaker's notes."""

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import groupby
from xml.etree.ElementTree import Element

from sidecar.evidence.document import Block
from sidecar.evidence.line import Line, link_target
from sidecar.retrieval.pages.formats.grid import Cell, table_of
from sidecar.retrieval.pages.formats.office.formulas import formula
from sidecar.retrieval.pages.formats.office.number_formats import is_date_format, parse_format
from sidecar.retrieval.pages.formats.office.package import Package, attribute, number
from sidecar.retrieval.pages.formats.office.runs import Look, add_runs

MAX_SERIES = 50
DAY_ZERO = date(1899, 12, 30)  # Office stores a date as the days since

_TITLES = ("title", "ctrTitle")
_ON_EVERY_SLIDE = ("sldNum", "dt", "ftr", "hdr")
_ON = ("1", "true")


def read_powerpoint(package: Package, name: str) -> Iterator[Block]:
    targets = package.targets(name)
    for place, entry in enumerate(package.part(name).iterfind("sldIdLst/sldId"), 1):
        yield from _read_slide(package, targets[attribute(entry, "id")], place)


def _read_slide(package: Package, name: str, place: int) -> Iterator[Block]:
    targets = package.targets(name)
    shapes = list(_shapes_of(package.part(name)))
    title = " ".join(_text_of(shape) for shape in shapes if _role_of(shape) in _TITLES).strip()
    yield Block(
        "heading", f"Slide {place}: {title}" if title else f"Slide {place}", level=1, anchors=(f"slide={place}",)
    )
    for shape in shapes:
        if shape.tag == "tbl":
            yield from _table(shape)
        elif _role_of(shape) not in _TITLES + _ON_EVERY_SLIDE:
            yield from _paragraphs(shape, targets, has_bullets=_role_of(shape) in ("body", "obj"))
    for target in targets.values():
        if target.startswith("ppt/diagrams/data"):  # SmartArt
            yield from _paragraphs(package.part(target), {}, has_bullets=True)
        elif target.startswith("ppt/charts/chart"):
            yield from _chart(package.part(target))
        elif target.startswith("ppt/notesSlides/"):
            notes = " ".join(_text_of(shape) for shape in _shapes_of(package.part(target)) if _role_of(shape) == "body")
            if notes.strip():
                yield Block("paragraph", f"Notes: {notes.strip()}")


def _shapes_of(parent: Element) -> Iterator[Element]:
    for child in parent:
        if child.tag in ("sp", "tbl"):
            yield child
        elif child.tag != "Fallback":  # it repeats its neighbour for older programs
            yield from _shapes_of(child)


def _role_of(shape: Element) -> str:
    placeholder = shape.find("nvSpPr/nvPr/ph")
    return "" if placeholder is None else placeholder.get("type", "obj")


def _paragraphs(shape: Element, targets: dict[str, str], has_bullets: bool) -> Iterator[Block]:
    for paragraph in shape.iter("p"):
        line = Line()
        for (link, look), runs in groupby(paragraph, lambda run: (_link_of(run), _look_of(run))):
            line.set_link(link_target(targets.get(link, ""), ""))
            add_runs(line, "".join(map(_text_of_run, runs)), look)
        text, links = line.finish()
        if not text:
            continue
        looks = paragraph.find("pPr")
        if has_bullets and paragraph.find("pPr/buNone") is None:
            depth = 0 if looks is None else min(number(looks.get("lvl"), 0), 8)
            yield Block("item", text, level=depth + 1, marker="-", links=links)
        else:
            yield Block("paragraph", text, links=links)


def _text_of_run(run: Element) -> str:
    if run.tag == "m":
        return "".join(map(formula, run))
    return " " if run.tag == "br" else "".join(part.text or "" for part in run.iter("t"))


def _link_of(run: Element) -> str:
    return attribute(run.find("rPr/hlinkClick"), "id")


def _look_of(run: Element) -> Look:
    looks = run.find("rPr")
    if looks is None:
        return ""
    if looks.get("strike", "noStrike") != "noStrike":
        return "struck"
    baseline = looks.get("baseline", "0")
    if baseline in ("0", "0%"):
        return ""
    return "sub" if baseline.startswith("-") else "sup"


def _text_of(shape: Element) -> str:
    return " ".join(block.text for block in _paragraphs(shape, {}, has_bullets=False))


def _chart(chart: Element) -> Iterator[Block]:
    """Its title, and the figures that were saved with it: a column for each series."""
    if title := "".join(text.text or "" for text in chart.iterfind("chart/title//t")).strip():
        yield Block("paragraph", " ".join(title.split()))
    for each in [each for each in chart.iter("ser") if each.find("yVal") is not None][:MAX_SERIES]:
        yield from _table_of_series([each], "xVal", "yVal")  # in a scatter chart, each has its own x
    series = [each for each in chart.iter("ser") if each.find("val") is not None][:MAX_SERIES]
    yield from _table_of_series(series, "cat", "val")


def _table_of_series(series: list[Element], name_axis: str, value_axis: str) -> Iterator[Block]:
    if not series:
        return
    columns = [_points(each, value_axis) for each in series]
    names = _points(series[0], name_axis) or dict.fromkeys(columns[0], "")
    header = ["", *(each.findtext("tx//v", "") for each in series)]
    rows = [[name, *(column.get(index, "") for column in columns)] for index, name in names.items()]
    if rows and (block := table_of([[Cell(text) for text in row] for row in (header, *rows)], header_rows=1)):
        yield block


def _points(series: Element, axis: str) -> dict[str, str]:
    points: dict[str, str] = {}
    code = series.findtext(f"{axis}//formatCode", "")
    for point in series.iterfind(f"{axis}//pt"):  # the innermost names come first
        points.setdefault(point.get("idx", ""), _formatted(point.findtext("v", ""), code))
    return points


def _formatted(value: str, code: str) -> str:
    """As the chart shows it: 15% for 0.15, and a date for a number of days. Only numbers have a format."""
    try:
        if is_date_format(code):
            return (DAY_ZERO + timedelta(float(value))).isoformat()
        return parse_format(code).write(float(value)) if code else value
    except (ValueError, OverflowError):
        return value


def _table(table: Element) -> Iterator[Block]:
    """Each place of the grid has a cell, and one that is merged into its neighbour says so."""
    rows: list[list[Cell]] = []
    for row in table.iterfind("tr"):
        cells: list[Cell] = []
        for column, cell in enumerate(row.iterfind("tc")):
            if cell.get("hMerge") in _ON and cells:
                cells.append(cells[-1])
            elif cell.get("vMerge") in _ON and rows and column < len(rows[-1]):
                cells.append(rows[-1][column])
            else:
                cells.append(Cell(_text_of(cell)))
        rows.append(cells)
    if block := table_of(rows, header_rows=1):
        yield block
