"""The conditions that the audit log and the traces are filtered by."""

from collections.abc import Mapping, Sequence

from sqlalchemy import Column, ColumnElement, Select, Table, Text, func, or_, select, type_coerce

# A filter's value. Of several values any one may match, and an empty value matches every row.
Wanted = str | Sequence[str] | None


def matches(table: Table, wanted: Mapping[str, Wanted], narrowest_first: Sequence[str]) -> list[ColumnElement[bool]]:
    """Of the filters in `narrowest_first`, only the first that is set uses its index. SQLite would pick any."""
    narrowest = next((name for name in narrowest_first if wanted.get(name)), None)
    conditions: list[ColumnElement[bool]] = []
    for name, value in wanted.items():
        if value:
            column = table.c[name] if name == narrowest else table.c[name] + ""  # `|| ''` hides the index
            conditions.append(column == value if isinstance(value, str) else column.in_(value))
    return conditions


def within(time: Column[float], since: float | None, until: float | None) -> list[ColumnElement[bool]]:
    conditions = []
    if since is not None:
        conditions.append(time >= since)
    if until is not None:
        conditions.append(time < until)
    return conditions


def holds_words(text: Column[str], words: str) -> list[ColumnElement[bool]]:
    """Each word must be somewhere in the text, in any letter case."""
    conditions = []
    for word in words.split():
        # SQLite ignores case only in ASCII, so other words are tried in their usual spellings.
        spellings = [word] if word.isascii() else sorted({word, word.lower(), word.capitalize(), word.upper()})
        conditions.append(or_(*(text.ilike(_anywhere(spelling), escape="/") for spelling in spellings)))
    return conditions


def distinct_values(column: Column[str]) -> Select[str]:
    """Steps through the column's index from one value to the next. DISTINCT would read every row."""
    text = type_coerce(column, Text)
    found = select(func.min(text).label("value")).cte("found", recursive=True)
    following = select(func.min(text)).where(text > found.c.value).scalar_subquery()
    found = found.union_all(select(following).where(found.c.value.is_not(None)))
    return select(found.c.value).where(found.c.value.is_not(None))


def _anywhere(word: str) -> str:
    escaped = word.replace("/", "//").replace("%", "/%").replace("_", "/_")
    return f"%{escaped}%"
