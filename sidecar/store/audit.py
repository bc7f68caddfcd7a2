"""The audit log: one event for each lookup. It is paged by position, so that any page costs the same."""

import re

from msgspec import Struct
from msgspec.structs import asdict, fields
from sqlalchemy import func, literal_column, select, tuple_

from sidecar.clock import Clock
from sidecar.store.batches import BatchWriter
from sidecar.store.database import Database
from sidecar.store.filters import Wanted, holds_words, matches, within
from sidecar.store.schema import AUDIT_FILTERS, audit_events

MAX_QUEUED = 50_000
BATCH_WAIT_S = 0.05
HOUR_S = 3600


class AuditEvent(Struct, frozen=True):
    time: float
    query: str
    status: str
    provider: str = ""
    result_count: int = 0
    duration_ms: int = 0
    user: str = ""
    project: str = ""
    conversation: str = ""
    model: str = ""
    reason: str = ""  # why the status is error or blocked, for the operator
    pages: int = 0  # how many were read
    request_id: str = ""  # empty for a lookup that no request made, such as a provider's test


class AuditedUser(Struct, frozen=True):
    user: str  # empty for the callers with no identity
    served: int  # their successful events that the log still holds
    last_seen: float


_FIELDS = [field.name for field in fields(AuditEvent)]
_columns = audit_events.c
# RETURNING makes SQLAlchemy send a batch as one statement.
_INSERT = audit_events.insert().returning(_columns.id)


class AuditLog:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._clock = clock
        self._database = database
        self.writer = BatchWriter("audit events", self._write, MAX_QUEUED, BATCH_WAIT_S)

    async def page(
        self,
        limit: int,
        before: str | None,
        since: float | None,
        until: float | None,
        words: str,
        wanted: dict[str, Wanted],
    ) -> tuple[list[AuditEvent], str | None]:
        query = select(_columns.id, *(_columns[name] for name in _FIELDS))
        query = query.where(*matches(audit_events, wanted, AUDIT_FILTERS), *holds_words(_columns.query, words))
        query = query.where(*within(_columns.time, since, until))
        if before:
            query = query.where(tuple_(_columns.time, _columns.id) < parse_cursor(before))
        await self.writer.flush()
        rows = await self._database.report(query.order_by(_columns.time.desc(), _columns.id.desc()).limit(limit + 1))
        cursor = f"{rows[limit - 1].time!r}_{rows[limit - 1].id}" if len(rows) > limit else None
        return [AuditEvent(*row[1:]) for row in rows[:limit]], cursor

    async def by_hour(self) -> list[tuple[float, str, int]]:
        first_hour = self._clock.time() // HOUR_S - 23
        hour = func.floor(_columns.time / literal_column(str(HOUR_S)))
        await self.writer.flush()
        rows = await self._database.report(
            select(hour, _columns.status, func.count())
            .where(_columns.time >= first_hour * HOUR_S)
            .group_by(hour, _columns.status)
            .order_by(hour, _columns.status)
        )
        return [(int(hour) * HOUR_S, status, count) for hour, status, count in rows]

    async def users(self, limit: int) -> list[AuditedUser]:
        last_seen = func.max(_columns.time)
        served = func.count().filter(_columns.status == "success")
        query = select(_columns.user, served, last_seen).group_by(_columns.user)
        await self.writer.flush()
        return [AuditedUser(*row) for row in await self._database.report(query.order_by(last_seen.desc()).limit(limit))]

    async def _write(self, batch: list[AuditEvent]) -> None:
        await self._database.write(_INSERT, [asdict(event) for event in batch])


def parse_cursor(cursor: str) -> tuple[float, int]:
    if not (match := re.fullmatch(r"([0-9]{1,12}\.[0-9]{1,20})_([0-9]{1,18})", cursor)):
        raise ValueError("not a cursor that the audit log gave out")
    return float(match[1]), int(match[2])
