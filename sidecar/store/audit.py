"""The audit log: written in batches, and paged by position, so that any page costs the same."""

import asyncio
import re
from collections import deque
from contextlib import suppress
from itertools import islice

import structlog
from msgspec import Struct
from msgspec.structs import fields
from sqlalchemy import ColumnElement, func, literal_column, select, tuple_

from sidecar.clock import Clock
from sidecar.store.database import Database
from sidecar.store.errors import StoreDown
from sidecar.store.schema import AUDIT_FILTERS, audit_events

BATCH = 500
BATCH_WAIT_S = 0.05
MAX_QUEUED = 50_000
HOUR_S = 3600

log = structlog.get_logger()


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
        self._queue: deque[AuditEvent] = deque()
        self._queued = asyncio.Event()
        self._flushing = asyncio.Lock()
        self._dropped = 0

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def record(self, event: AuditEvent) -> None:
        if len(self._queue) < MAX_QUEUED:
            self._queue.append(event)
            self._queued.set()
        else:
            self._dropped += 1

    async def keep_writing(self) -> None:
        while True:
            await self._queued.wait()
            await self._flush()
            await asyncio.sleep(BATCH_WAIT_S)  # under load, events gather into batches

    async def close(self) -> None:
        await self._flush()
        self._dropped += len(self._queue)
        self._report_dropped()

    async def page(
        self,
        limit: int,
        before: str | None,
        since: float | None,
        until: float | None,
        matching: dict[str, str | None],
    ) -> tuple[list[AuditEvent], str | None]:
        query = select(_columns.id, *(_columns[name] for name in _FIELDS))
        query = query.where(*_conditions(matching))
        if before:
            query = query.where(tuple_(_columns.time, _columns.id) < parse_cursor(before))
        if since is not None:
            query = query.where(_columns.time >= since)
        if until is not None:
            query = query.where(_columns.time < until)
        await self._flush()
        rows = await self._database.report(query.order_by(_columns.time.desc(), _columns.id.desc()).limit(limit + 1))
        cursor = f"{rows[limit - 1].time!r}_{rows[limit - 1].id}" if len(rows) > limit else None
        return [AuditEvent(*row[1:]) for row in rows[:limit]], cursor

    async def by_hour(self) -> list[tuple[float, str, int]]:
        first_hour = self._clock.time() // HOUR_S - 23
        hour = func.floor(_columns.time / literal_column(str(HOUR_S)))
        await self._flush()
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
        await self._flush()
        return [AuditedUser(*row) for row in await self._database.report(query.order_by(last_seen.desc()).limit(limit))]

    async def _flush(self) -> None:
        # Cancelled between writing a batch and taking it off the queue, it would write the batch twice.
        await asyncio.shield(self._write_queued())

    async def _write_queued(self) -> None:
        async with self._flushing:
            with suppress(StoreDown):  # the events wait for the store's return
                for _ in range(0, len(self._queue), BATCH):
                    await self._write_batch()
                self._report_dropped()
            if not self._queue:
                self._queued.clear()

    async def _write_batch(self) -> None:
        batch = list(islice(self._queue, BATCH))
        await self._database.write(_INSERT, [{name: getattr(e, name) for name in _FIELDS} for e in batch])
        for _ in batch:
            self._queue.popleft()

    def _report_dropped(self) -> None:
        if self._dropped:
            log.error("audit events were lost while the store was down", count=self._dropped)
            self._dropped = 0


def _conditions(matching: dict[str, str | None]) -> list[ColumnElement[bool]]:
    """Only the narrowest filter may use its index, or SQLite would pick any. `|| ''` hides the others."""
    names = sorted((name for name in matching if matching[name]), key=AUDIT_FILTERS.index)
    return [(_columns[name] if name == names[0] else _columns[name] + "") == matching[name] for name in names]


def parse_cursor(cursor: str) -> tuple[float, int]:
    if not (match := re.fullmatch(r"([0-9]{1,12}\.[0-9]{1,20})_([0-9]{1,18})", cursor)):
        raise ValueError("not a cursor that the audit log gave out")
    return float(match[1]), int(match[2])
