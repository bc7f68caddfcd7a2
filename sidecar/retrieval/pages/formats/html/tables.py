"""Tells a table of data from one that only lays out the page, and reads the first kind."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct
from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.grid import Cell, table_of
from sidecar.retrieval.pages.formats.html.code import is_gutter, numbers_the_lines_of
from sidecar.retrieval.pages.formats.html.elements import is_struck_out

MAX_COLUMN_SPAN = 1000  # as in browsers
MAX_CELL = 1000  # characters; with no header, a longer cell is a column of the page
MAX_NAME = 200

Row = list[LexborNode]
Shape = Literal["grid", "records", "listing", "layout"]  # records are data whose cells hold listings or tables

_CELL_ROLES = '[role="cell"], [role="gridcell"], [role="columnheader"], [role="rowheader"]'


class Record(Struct, frozen=True):
    """One row of a table."""

    name: str  # its first cell
    fields: list[tuple[str, LexborNode | None]]  # each other cell after its header; None repeats a long one above


def rows_of(table: LexborNode) -> list[list[Row]]:
    """The table's own cells, by row, in the groups that <thead> and <tbody> make."""
    if table.tag != "table":
        is_nested = len(table.css('[role="table"], [role="grid"]')) > 1  # the search finds the table itself too
        rows = [] if is_nested else table.css('[role="row"]')
        return [[row.css(_CELL_ROLES) for row in rows]]
    groups = [group for group in table.iter() if group.tag in ("thead", "tbody", "tfoot")]
    groups.sort(key=lambda group: group.tag == "tfoot")
    return [[_cells_of(row) for row in group.iter() if row.tag == "tr"] for group in groups]


def captions_of(table: LexborNode) -> list[LexborNode]:
    """A table that is made of other elements may hold any text beside its rows."""
    if table.tag == "table":
        return [child for child in table.iter() if child.tag == "caption"]
    children = (child for child in table.iter() if child.is_element_node)
    return [child for child in children if not child.css_first('[role="row"]')]


def is_struck_cell(cell: LexborNode) -> bool:
    return is_struck_out(cell.attributes) or (cell.parent is not None and is_struck_out(cell.parent.attributes))


def shape_of(table: LexborNode, rows: list[Row]) -> Shape:
    if _is_listing(table, rows):
        return "listing"
    if table.attributes.get("role") in ("presentation", "none") or max(map(len, rows), default=0) < 2:
        return "layout"
    has_code = any("\n" in pre.text().strip() or pre.css_first("br, div") for pre in table.css("pre"))
    if _count_header_rows(rows):
        has_blocks = has_code or any(_has_named_columns(inner) for inner in table.css("table") if inner != table)
        return "records" if has_blocks and len(rows) > _count_header_rows(rows) else "grid"
    if has_code or len(rows) < 2 or any(inner != table for inner in table.css("table, h1, h2")):
        return "layout"
    return "grid" if all(len(cell.text(strip=True)) <= MAX_CELL for row in rows for cell in row) else "layout"


def read_table(groups: list[list[Row]], text_of: Callable[[LexborNode], str]) -> Block | None:
    rows = [row for group in groups for row in group]
    cells = _cells_with_spans(groups, text_of)
    return table_of(cells, _count_header_rows(rows) or int(_looks_like_header(rows[0], cells)))


def records_of(groups: list[list[Row]], text_of: Callable[[LexborNode], str]) -> Iterator[Record]:
    rows = [row for group in groups for row in group]
    nodes = {str(node.mem_id): node for row in rows for node in row}
    grid = table_of(_cells_with_spans(groups, lambda node: str(node.mem_id)), _count_header_rows(rows))
    if grid is None:
        return
    headers: dict[int, list[str]] = {}
    for row in grid.rows[: grid.header_rows]:
        for column, key in enumerate(row):
            headers.setdefault(column, []).append(text_of(nodes[key]) if key in nodes else "")
    sizes = {key: len(node.text(strip=True)) for key, node in nodes.items()}
    above: tuple[str, ...] = ()
    for row in grid.rows[grid.header_rows :]:
        has_name = 0 < sizes.get(row[0], 0) < MAX_NAME and not nodes[row[0]].css_first("pre")
        fields: dict[str, tuple[str, LexborNode | None]] = {}
        for column, key in enumerate(row):
            if sizes.get(key) and not (has_name and key == row[0]):
                is_repeat = sizes[key] > MAX_NAME and above[column : column + 1] == (key,)
                header = " ".join(dict.fromkeys(headers.get(column, ()))).strip()
                fields.setdefault(key, (header, None if is_repeat else nodes[key]))
        yield Record(text_of(nodes[row[0]]) if has_name else "", list(fields.values()))
        above = row


def _has_named_columns(table: LexborNode) -> bool:
    rows = [row for group in rows_of(table) for row in group]
    return len(rows) > 1 and len(rows[0]) > 1 and _is_header(rows[0])


def _is_listing(table: LexborNode, rows: list[Row]) -> bool:
    """Whether the table is code, with its line numbers in the first column."""
    if not rows or any(len(row) != 2 for row in rows):
        return False
    is_numbered = all(is_gutter(row[0]) for row in rows) or (len(rows) == 1 and numbers_the_lines_of(*rows[0]))
    return is_numbered and not table.css_first("p, h1, h2, h3")


def _cells_with_spans(groups: list[list[Row]], text_of: Callable[[LexborNode], str]) -> list[list[Cell]]:
    cells = []
    for group in groups:
        for number, row in enumerate(group):
            rows_left = len(group) - number  # no cell spans beyond its group
            cells.append([_read_cell(node, text_of(node), rows_left) for node in row])
    return cells


def _cells_of(row: LexborNode) -> Row:
    return [cell for cell in row.iter() if cell.tag in ("td", "th")]


def _read_cell(node: LexborNode, text: str, rows_left: int) -> Cell:
    attributes = node.attributes
    if not attributes:
        return Cell(text)
    columns = _span(attributes.get("colspan") or attributes.get("aria-colspan")) or 1
    rows = _span(attributes.get("rowspan") or attributes.get("aria-rowspan")) or rows_left  # 0 means all that are left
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


def _looks_like_header(row: Row, cells: list[list[Cell]]) -> bool:
    """Editors that have no <th> make a header bold, or just write words above the figures."""
    filled = [node for node, cell in zip(row, cells[0], strict=True) if cell.text]
    if len(filled) > 1 and all(node.css_first("b, strong") for node in filled):
        return True
    return len(row) > 2 and len(cells) > 2 and not any(re.search(r"\d", cell.text) for cell in cells[0])
