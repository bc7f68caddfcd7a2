"""How large a document may be. Only a file that unpacks, or that repeats spanned cells, can reach the limit."""

from msgspec.structs import replace

from sidecar.evidence.document import Block, Document

MAX_CHARACTERS = 10 * 2**20  # as many as the largest download has bytes


def size_of(block: Block) -> int:
    return sum(map(_size_of_row, block.rows)) if block.rows else len(block.text)


def within_limits(document: Document) -> Document:
    """Cuts between blocks, or between the rows of a table."""
    room = MAX_CHARACTERS
    for index, block in enumerate(document.blocks):
        size = size_of(block)
        if size > room:
            return replace(document, blocks=(*document.blocks[:index], _start_of(block, room)), is_cut=True)
        room -= size
    return document


def _start_of(block: Block, room: int) -> Block:
    rows = []
    for row in block.rows:
        room -= _size_of_row(row)
        if room < 0:
            break
        rows.append(row)
    if rows:
        return replace(block, rows=tuple(rows), header_rows=min(block.header_rows, len(rows)))
    return replace(block, kind="paragraph", text=block.text[: max(room, 0)] or "[…]", rows=(), links=())


def _size_of_row(row: tuple[str, ...]) -> int:
    return len(row) + sum(map(len, row))
