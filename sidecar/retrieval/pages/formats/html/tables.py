"""Tells a table of data from one that only lays out the page, and reads the first kind."""

import re
from collections.abc import Callable

from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.grid import Cell, table_of
from sidecar.retrieval.pages.formats.html.code import is_gutter

MAX_COLUMN_SPAN = 1000  # as in browsers
MAX_CELL = 1000  # characters; with no header, a longer cell is a column of the page

Row = list[LexborNode]

_CELL_ROLES = ("cell", "gridcell", "columnheader", "rowheader")


def rows_of(table: LexborNode) -> list[list[Row]]:
    """The table's own cells, by row, in the groups that <thead> and <tbody> make."""
    if table.tag != "table":
        rows = table.css('[role="row"]')
        return [[[cell for cell in row.iter() if cell.attributes.get("role") in _CELL_ROLES] for row in rows]]
    groups = [group for group in table.iter() if group.tag in ("thead", "tbody", "tfoot")]
    groups.sort(key=lambda group: group.tag == "tfoot")
    return [[_cells_of(row) for row in group.iter() if row.tag == "tr"] for group in groups]


def is_listing(rows: list[Row]) -> bool:
    """Whether the table is code, with its line numbers in the first column."""
    return bool(rows) and all(len(row) == 2 and is_gutter(row[0]) for row in rows)


def holds_data(table: LexborNode, rows: list[Row]) -> bool:
    if table.attributes.get("role") in ("presentation", "none") or max(map(len, rows), default=0) < 2:
        return False
    # A cell is one line of text, so a listing could not keep its lines there.
    if any("\n" in listing.text().strip() or listing.css_first("br, div") for listing in table.css("pre")):
        return False
    if _count_header_rows(rows):
        return True
    if len(rows) < 2 or any(cell.css_first("table, h1, h2") for row in rows for cell in row):
        return False
    return all(len(cell.text(strip=True)) <= MAX_CELL for row in rows for cell in row)


def read_table(groups: list[list[Row]], text_of: Callable[[LexborNode], str]) -> Block | None:
    cells = []
    for group in groups:
        for number, row in enumerate(group):
            rows_left = len(group) - number  # no cell spans beyond its group
            cells.append([_read_cell(node, text_of(node), rows_left) for node in row])
    rows = [row for group in groups for row in group]
    return table_of(cells, _count_header_rows(rows) or int(_is_bold(rows[0])))


def _cells_of(row: LexborNode) -> Row:
    return [cell for cell in row.iter() if cell.tag in ("td", "th")]


def _read_cell(node: LexborNode, text: str, rows_left: int) -> Cell:
    attributes = node.attributes
    columns = _span(attributes.get("colspan")) or 1
    rows = _span(attributes.get("rowspan")) or rows_left  # 0 means all that are left
    return Cell(text, min(columns, MAX_COLUMN_SPAN), min(rows, rows_left))


def _span(value: str | None) -> int:
    digits = re.match(r"\s*(\d{1,9})", value) if value else None
    return int(digits[1]) if digits else 1


def _count_header_rows(rows: list[Row]) -> int:
    count = 0
    for row in rows:
        if not _is_header(row):
            break
        if count and len(row) == 1:  # this names the first group of rows, and no column
            break
        count += 1
    return count


def _is_header(row: Row) -> bool:
    if not row:
        return False
    group = row[0].parent and row[0].parent.parent
    if group is not None and group.tag == "thead":
        return True
    named = [cell.tag == "th" or cell.attributes.get("role") == "columnheader" for cell in row]
    # The corner above the rows' own names is often an empty <td>.
    return named[-1] and all(is_named or not cell.text(strip=True) for is_named, cell in zip(named, row, strict=True))


def _is_bold(row: Row) -> bool:
    """Editors that have no <th> make a header bold."""
    filled = [cell for cell in row if cell.text(strip=True)]
    return len(filled) > 1 and all(cell.css_first("b, strong") for cell in filled)
