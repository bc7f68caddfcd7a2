"""Lays a table's cells out in rows and columns, so that each value stands under its own header."""

from collections.abc import Sequence

from msgspec import Struct

from sidecar.evidence.document import Block

MAX_GROWTH = 50  # how many places of the grid a table may fill for each cell that it really has
CUT = "[The rest of this table is left out, because its cells span too far.]"


class Cell(Struct, frozen=True):
    text: str
    columns: int = 1
    rows: int = 1


def table_of(rows: Sequence[Sequence[Cell]], header_rows: int) -> Block | None:
    """A spanned cell is repeated in each place that it covers. Gives None if no cell has text."""
    grid = _lay_out(rows)
    header_rows = sum(any(row) for row in grid[:header_rows])
    filled = tuple(row for row in grid if any(row))
    if not filled:
        return None
    return Block("table", rows=filled, header_rows=header_rows if header_rows < len(filled) else 0)


def _lay_out(rows: Sequence[Sequence[Cell]]) -> list[tuple[str, ...]]:
    room = MAX_GROWTH * sum(map(len, rows))
    places: list[dict[int, str]] = [{} for _ in rows]
    width = 0  # up to the last column in which a cell starts, since `colspan=100` only means "to the end"
    whole_rows = 0
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in places[number]:
                column += 1
            width = max(width, column + 1)
            covered_rows = places[number : number + cell.rows]
            room -= len(covered_rows) * cell.columns
            if room < -1000:
                break
            for covered in covered_rows:
                for offset in range(cell.columns):
                    covered[column + offset] = cell.text
            column += cell.columns
        if room < -1000:
            break
        whole_rows += 1

    # A short row stays short, or one very wide row would make all the others as large.
    grid = [tuple(row.get(at, "") for at in range(min(width, max(row, default=-1) + 1))) for row in places[:whole_rows]]
    return grid if whole_rows == len(rows) else [*grid, (CUT,)]
