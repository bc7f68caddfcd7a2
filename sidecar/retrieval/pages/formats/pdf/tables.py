"""Puts the cells of lines that follow each other into columns, so that an empty cell moves no value."""

from bisect import bisect_right

from msgspec.structs import replace

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.pdf.lines import BREAK, PrintedLine

MAX_COLUMNS = 50


def with_wrapped_cells(page: list[PrintedLine]) -> list[PrintedLine]:
    """A line that starts right under a row's last cell is the rest of that cell."""
    lines = page[:1]
    for line in page[1:]:
        above = lines[-1]
        is_next = 0 < above.bottom_baseline - line.top_baseline < 1.5 * line.size
        if above.cells and not line.cells and is_next and abs(line.left - above.cells[-1].left) < 1:
            cell = replace(above.cells[-1], text=f"{above.cells[-1].text} {line.text}")
            lines[-1] = replace(above, cells=(*above.cells[:-1], cell), bottom_baseline=line.bottom_baseline)
        else:
            lines.append(line)
    return lines


def table_of_lines(lines: list[PrintedLine]) -> Block:
    """A column ends where no line has any text."""
    starts: list[float] = []
    end = float("-inf")
    for cell in sorted((cell for line in lines for cell in line.cells), key=lambda cell: cell.left):
        if cell.left > end and len(starts) < MAX_COLUMNS:
            starts.append(cell.left)
        end = max(end, cell.right)

    rows = []
    for line in lines:
        columns: list[list[str]] = [[] for _ in starts]
        for cell in line.cells:
            columns[bisect_right(starts, cell.left) - 1].append(cell.text.replace(BREAK, "-"))
        rows.append(tuple(map(" ".join, columns)))
    has_header = len(rows) > 2 and not any(character.isdigit() for cell in rows[0] for character in cell)
    return Block("table", rows=tuple(rows), header_rows=int(has_header))
