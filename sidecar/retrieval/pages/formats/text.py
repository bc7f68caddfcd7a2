"""Reads plain text. Prose becomes paragraphs, and anything else keeps its lines and indentation."""

import csv
import io
import re
from collections import Counter

from sidecar.evidence.document import Block, Document
from sidecar.retrieval.pages.formats.sniff import extension_of

MAX_WRAPPED_LINE = 130  # a longer line is a paragraph of its own
SAMPLE = 50_000  # characters that decide whether a file is prose
SAMPLE_ROWS = 30  # that decide which sign parts the cells

_PROSE_EXTENSIONS = ("", "txt", "text", "rst", "adoc", "asc")
_LINES_OF_TEXT = re.compile(r"^(?:[^\S\n]*+\S.*\n?)+", re.MULTILINE)
# A comment's mark, signs that sentences lack, a gap between columns, or "key: value".
_NOT_PROSE = re.compile(r"^(?:#|//|/?\*|--|[$>%] )|[{}=<>|\\\t]|\w\(|\w_\w|[^\s.:?!]  |^[a-z][\w.-]*:(?: |$)")


def read_text(text: str, url: str) -> Document:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        return Document()
    extension = extension_of(url)
    is_prose_file = extension in _PROSE_EXTENSIONS or not extension.isalpha()
    if not (is_prose_file and _is_mostly_prose(text[:SAMPLE])):
        language = "" if is_prose_file or len(extension) > 10 else extension
        return Document(blocks=(Block("code", text.lstrip("\n").rstrip(), language=language),))

    blocks: list[Block] = []
    code_start = 0  # what lies between two paragraphs is one block, blank lines included
    for group in _LINES_OF_TEXT.finditer(text):
        if _is_prose(group[0]):
            blocks += _as_code(text[code_start : group.start()])
            blocks += _as_paragraphs(group[0])
            code_start = group.end()
    return Document(blocks=(*blocks, *_as_code(text[code_start:])))


def read_csv(text: str) -> Document:
    sample = text[:SAMPLE].splitlines()[:SAMPLE_ROWS]
    try:
        delimiter = max(",;\t", key=lambda sign: _regularity(sample, sign))
        records = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        rows = tuple(filter(any, (tuple(" ".join(cell.split()) for cell in record) for record in records)))
    except csv.Error:
        return read_text(text, "")
    # An export often opens with its title and source, and the header is the first row after those.
    start = next((index for index, row in enumerate(rows[:SAMPLE_ROWS]) if len(row) > 1), 0)
    if start and len(rows[start]) != len(rows[-1]):
        start = 0
    notes, rows = [Block("paragraph", row[0]) for row in rows[:start]], rows[start:]
    return Document(blocks=(*notes, Block("table", rows=rows, header_rows=int(len(rows) > 1))) if rows else ())


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many rows this sign gives the same number of cells, and that number."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _is_mostly_prose(text: str) -> bool:
    groups = _LINES_OF_TEXT.findall(text)
    return 3 * sum(len(group) for group in groups if _is_prose(group)) > sum(map(len, groups))


def _is_prose(group: str) -> bool:
    """Whether nothing would be lost if these lines were joined."""
    lines = group.rstrip().split("\n")
    indents = [len(line) - len(line.lstrip()) for line in lines]
    if len(set(indents[1:])) > 1 or (len(lines) > 1 and indents[0] < indents[1]):
        return False
    if any(len(line) < 30 and not line.endswith((".", "?", "!", "。")) for line in lines[:-1]):
        return False
    if len(lines) == 1 and indents[0] and len(lines[0].split()) < 6:  # such as a command that is set off
        return False
    return not any(_NOT_PROSE.search(line.strip()) for line in lines if len(line) <= MAX_WRAPPED_LINE) and (
        group.lstrip()[0] not in "{[<"
    )


def _as_paragraphs(group: str) -> list[Block]:
    lines = group.rstrip().split("\n")
    is_wrapped = max(map(len, lines)) <= MAX_WRAPPED_LINE
    return [Block("paragraph", " ".join(words.split())) for words in ([group] if is_wrapped else lines)]


def _as_code(text: str) -> list[Block]:
    return [Block("code", text.lstrip("\n").rstrip())] if text.strip() else []
