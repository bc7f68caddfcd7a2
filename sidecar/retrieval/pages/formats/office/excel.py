"""Reads an Excel file: a heading and a table for each sheet. A formula gives the value that was saved with it."""

import re
from collections.abc import Iterator
from datetime import datetime, time
from io import BytesIO

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from sidecar.evidence.document import Block, Document
from sidecar.retrieval.pages.formats.errors import Unreadable
from sidecar.retrieval.pages.formats.office.number_formats import PLAIN, NumberFormat, formats_by_style
from sidecar.retrieval.pages.formats.office.package import Package, attribute

MAX_PLACES = 4_000_000  # of a sheet's grid, from its first cell to its last
MAX_CELLS = 1_000_000  # that are read of a file

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"(?: s="(\d{1,5})")?[^<>]*+(?<!/)>')

Formats = dict[tuple[int, int], NumberFormat]  # of a sheet's cells, by row and column from 0


def scan_sheets(package: Package, workbook: str) -> dict[str, Formats]:
    """Gives each sheet's number formats, which the parser does not read, and refuses a sheet that is too large.

    The parser sets memory aside for a sheet's whole grid, so two cells that lie far apart would take gigabytes.
    """
    styles, targets = formats_by_style(package), package.targets(workbook)
    formats = {name: _scan(package.read(name), styles) for name in package.names if name.startswith("xl/worksheets/")}
    sheets = package.part(workbook).iter("sheet")
    return {sheet.get("name", ""): formats.get(targets.get(attribute(sheet, "id"), ""), {}) for sheet in sheets}


def _scan(sheet: bytes, styles: dict[int, NumberFormat]) -> Formats:
    columns, rows, formats = set(), set(), {}
    for cell in _FILLED_CELL.finditer(sheet):
        columns.add(cell[1])
        rows.add(cell[2])
        if styles and cell[3] and (found := styles.get(int(cell[3]))):
            formats[int(cell[2]) - 1, _column_number(cell[1]) - 1] = found
    if _extent(set(map(_column_number, columns))) * _extent(set(map(int, rows))) > MAX_PLACES:
        raise Unreadable("broken", f"a sheet spans more than {MAX_PLACES:,} cells")
    return formats


def read_excel(body: bytes, title: str, date: str | None, formats: dict[str, Formats]) -> Document:
    workbook = CalamineWorkbook.from_filelike(BytesIO(body))
    blocks: list[Block] = []
    room = MAX_CELLS
    for entry in workbook.sheets_metadata:
        if entry.typ != SheetTypeEnum.WorkSheet or entry.visible != SheetVisibleEnum.Visible:
            continue
        sheet = workbook.get_sheet_by_name(entry.name, load_merged_cells=True)
        if not sheet.width:
            continue
        if rows := _rows_of(sheet, max(room, 0) // sheet.width, formats.get(entry.name, {})):
            blocks.append(Block("heading", entry.name, level=1))
            blocks += _blocks_of(rows)
        room -= sheet.width * sheet.height
        if room < 0:
            break
    return Document(title, date, tuple(blocks), is_cut=room < 0)


def _rows_of(sheet: CalamineSheet, count: int, formats: Formats) -> list[list[str]]:
    """With merged cells repeated, and without the rows and columns that are empty."""
    first_row, first_column = sheet.start or (0, 0)
    grid = [
        [_text_of(value, formats.get((row, column), PLAIN)) for column, value in enumerate(values, first_column)]
        for row, values in enumerate(sheet.to_python(nrows=count), first_row)
    ]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        top, bottom = top - first_row, bottom - first_row
        left, right = left - first_column, min(right - first_column, sheet.width - 1)
        if 0 <= top < len(grid) and 0 <= left <= right:
            for row in grid[top : bottom + 1]:
                row[left : right + 1] = [grid[top][left]] * (right + 1 - left)
    rows = [row for row in grid if any(row)]
    filled = [index for index, column in enumerate(zip(*rows, strict=True)) if any(column)]
    return rows if len(filled) == sheet.width else [[row[index] for index in filled] for row in rows]


def _blocks_of(rows: list[list[str]]) -> Iterator[Block]:
    """A sheet often opens with a title and notes, each alone in its row. The header is the first row after those."""
    start = next((index for index, row in enumerate(rows) if len(set(row) - {""}) > 1), 0)
    for row in rows[:start]:
        yield Block("paragraph", max(row))
    table = tuple(map(tuple, rows[start:]))
    has_groups = any(name and name == following for name, following in zip(table[0], table[0][1:], strict=False))
    yield Block("table", rows=table, header_rows=min(2 if has_groups else 1, len(table) - 1))


def _text_of(value: object, number_format: NumberFormat) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return number_format.write(value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return " ".join(str(getattr(value, "value", value)).split())


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _extent(numbers: set[int]) -> int:
    return max(numbers) - min(numbers) + 1 if numbers else 0
