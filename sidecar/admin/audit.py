"""The audit log on its way out: filters, JSON and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from msgspec.structs import fields
from pydantic import BaseModel, ConfigDict, Field, field_validator

from sidecar.admin.replies import invalid
from sidecar.config.fields import one_error
from sidecar.jsonio import Json
from sidecar.store import AuditEvent, Store

MAX_LIMIT = 1000
COLUMNS = [field.name for field in fields(AuditEvent)]
# Where a spreadsheet may see a formula start. Some locales split cells at semicolons, even in quotes.
_FORMULA_START = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|")*+[=+\-@\uff1d\uff0b\uff0d\uff20])')

Moment = Annotated[datetime, one_error("write a date such as 2026-03-31, with a time such as 14:30 if you like")]


class AuditFilter(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    limit: int = Field(default=50, ge=1, le=MAX_LIMIT)
    before: str | None = None
    user: str | None = None
    project: str | None = None
    conversation: str | None = None
    provider: str | None = None
    status: Literal["success", "error", "blocked"] | None = None
    since: Moment | None = None
    until: Moment | None = None

    @field_validator("until", mode="before")
    @classmethod
    def _a_date_includes_its_day(cls, text: str) -> str:
        return f"{text.strip()}T23:59:59.999999" if re.fullmatch(r"\d{4}-\d\d-\d\d", text.strip()) else text

    @classmethod
    def of(cls, query: Mapping[str, str]) -> Self:
        return cls.model_validate({name: value for name, value in query.items() if value.strip()})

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
    return {column: getattr(event, column) for column in COLUMNS} | {"time": iso_time(event.time)}


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def as_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    """An apostrophe goes before whatever a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows([_FORMULA_START.sub("'", str(cell)) for cell in row] for row in rows)
    return text.getvalue().encode(errors="replace")
