"""The audit log on its way out: filters, JSON and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import fields
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from sidecar.admin.replies import invalid
from sidecar.jsonio import Json
from sidecar.store import AuditEvent, Store

MAX_LIMIT = 1000
COLUMNS = [field.name for field in fields(AuditEvent)]
# Where a spreadsheet may see a formula start. Some locales split cells at semicolons, even in quotes.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|")*+[=+\-@\uff1d\uff0b\uff0d\uff20])')


class AuditFilter(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    limit: int = Field(default=50, ge=1, le=MAX_LIMIT)
    before: str | None = None
    user: str | None = None
    project: str | None = None
    conversation: str | None = None
    provider: str | None = None
    status: Literal["success", "error", "blocked"] | None = None
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls.model_validate({name: value for name, value in query.items() if value})

    async def read(self, store: Store) -> tuple[list[AuditEvent], str | None]:
        """One page of events, newest first, and the `before` of the next."""
        filters = self.model_dump(exclude_none=True)
        for name in {"since", "until"} & filters.keys():
            filters[name] = filters[name].replace(tzinfo=filters[name].tzinfo or UTC).timestamp()
        try:
            return await store.audit(**filters)
        except ValueError as error:
            raise invalid({"before": str(error)}) from None


def as_json(event: AuditEvent) -> Json:
    time = datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds")
    return {column: getattr(event, column) for column in COLUMNS} | {"time": time.replace("+00:00", "Z")}


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """An apostrophe goes before whatever a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_FORMULA_START.sub("'", str(cell)) for cell in row] for row in rows)
    return text.getvalue().encode(errors="replace")
