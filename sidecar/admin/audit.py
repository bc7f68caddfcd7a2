"""Writes the audit log as JSON and CSV."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from msgspec.structs import fields

from sidecar.admin.moments import iso_time
from sidecar.jsonio import Json
from sidecar.store import AuditEvent

COLUMNS = [field.name for field in fields(AuditEvent)]
# Where a spreadsheet may see a formula start. Some locales split cells at semicolons, even in quotes.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|")*+[=+\-@\uff1d\uff0b\uff0d\uff20])')


def as_json(event: AuditEvent) -> Json:
    return {column: getattr(event, column) for column in COLUMNS} | {"time": iso_time(event.time)}


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """An apostrophe goes before whatever a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_FORMULA_START.sub("'", str(cell)) for cell in row] for row in rows)
    return text.getvalue().encode(errors="replace")
