"""The requests' traces. Those that looked something up last as long as the audit log; of the rest, the newest stay."""

import asyncio
import json
import re
import zlib
from contextlib import suppress
from functools import cached_property
from typing import Any, Literal

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Executable, select

from sidecar.store.batches import BatchWriter
from sidecar.store.database import Database
from sidecar.store.errors import StoreDown
from sidecar.store.filters import Wanted, holds_words, matches, within
from sidecar.store.schema import ANY_PROVIDER, TRACE_FILTERS, trace_lookups, traces
from sidecar.tracing import Trace

KEPT_WITHOUT_LOOKUPS = 10_000  # of the failures, and as many of the others
BATCH_WAIT_S = 0.25  # every request has a trace, and a statement costs as much as twenty rows
TRIM_WAIT_S = 2.0
MAX_QUEUED = 10_000  # of each kind

Kind = Literal["lookup", "failure", "other"]
RequestStatus = Literal["success", "error", "blocked", "cancelled"]

_TRIMMED_KINDS: tuple[Kind, ...] = ("failure", "other")
_MAX_PLAIN_BYTES = 1000  # compressing the short trace of a plain request would double the cost of storing it
_ID = "[0-9a-f]{24}"
_NARROWER_THAN_A_PROVIDER = ("conversation", "user", "project")
_decode = msgspec.json.Decoder(Trace).decode


def request_status(trace: Trace) -> RequestStatus:
    """A request whose lookup failed or was blocked gets that status, even if the model answered."""
    if trace.ending == "cancelled":
        return "cancelled"
    if not trace.lookups:
        return "success" if trace.ending == "ok" else "error"
    statuses = {lookup.status for lookup in trace.lookups}
    if trace.ending != "ok" or "error" in statuses:
        return "error"
    return "blocked" if "blocked" in statuses else "success"


class TraceLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        # Each kind has its own queue, so that a flood of plain requests pushes out no other trace.
        self._queues: dict[Kind, BatchWriter[Trace]] = {
            kind: BatchWriter("traces", self._write, MAX_QUEUED, BATCH_WAIT_S) for kind in ("lookup", *_TRIMMED_KINDS)
        }
        self.writers = list(self._queues.values())
        self._trim_due = asyncio.Event()

    def record(self, trace: Trace) -> None:
        self._queues[_kind(trace)].add(trace)

    async def get(self, request_id: str) -> Trace | None:
        if not re.fullmatch(_ID, request_id):
            return None
        await self._flush()
        rows = await self._database.read(select(traces).where(traces.c.id == request_id))
        return _trace_in(rows[0]) if rows else None

    async def page(
        self,
        *,
        limit: int,
        before: str | None = None,
        since: float | None = None,
        until: float | None = None,
        query: str = "",
        provider: str = "",
        searched: bool | None = None,
        slower_than: float | None = None,
        **wanted: Wanted,
    ) -> tuple[list[Trace], str | None]:
        """Newest first, with the `before` of the next page. Raises ValueError for a made-up `before`.

        `wanted` takes user, project, conversation, model and status. `provider` is any that was tried.
        """
        if searched is not None:
            wanted["kind"] = "lookup" if searched else _TRIMMED_KINDS
        # Requests without lookups are few, so their index is the best. Those with lookups may be nearly all.
        ranking: tuple[str, ...] = ("kind", *TRACE_FILTERS) if searched is False else TRACE_FILTERS
        statement, ordered = select(traces), traces.c
        if provider or query:
            lookups = trace_lookups.c
            statement = statement.join(trace_lookups, lookups.id == traces.c.id)
            statement = statement.where(lookups.provider == (provider or ANY_PROVIDER))
            statement = statement.where(*holds_words(lookups.queries, query))
            if searched is not False and not any(wanted.get(name) for name in _NARROWER_THAN_A_PROVIDER):
                ordered, ranking = lookups, ()
                repeated = {name: wanted.pop(name, None) for name in ("status", "model")}
                statement = statement.where(*matches(trace_lookups, repeated, ()))
            else:  # this completes the key. Elsewhere it would make PostgreSQL expect one row, and read them all
                statement = statement.where(lookups.time == traces.c.time)
        statement = statement.where(*matches(traces, wanted, ranking), *within(ordered.time, since, until))
        if slower_than is not None:
            statement = statement.where(ordered.seconds > slower_than)
        if before:
            time, request_id = _parse_cursor(before)
            statement = statement.where(ordered.time <= time, (ordered.time < time) | (ordered.id < request_id))

        await self._flush()
        rows = await self._database.report(statement.order_by(ordered.time.desc(), ordered.id.desc()).limit(limit + 1))
        cursor = f"{rows[limit - 1].time!r}_{rows[limit - 1].id}" if len(rows) > limit else None
        return [_trace_in(row) for row in rows[:limit]], cursor

    async def keep_trimming(self) -> None:
        while True:
            await self._trim_due.wait()
            await asyncio.sleep(TRIM_WAIT_S)
            self._trim_due.clear()
            with suppress(StoreDown):
                await self.trim()

    async def trim(self) -> None:
        for kind in _TRIMMED_KINDS:
            of_kind = traces.c.kind == kind
            newest_first = select(traces.c.time).where(of_kind).order_by(traces.c.time.desc())
            if last := await self._database.read(newest_first.offset(KEPT_WITHOUT_LOOKUPS - 1).limit(1)):
                await self._database.delete(traces.c.id, of_kind & (traces.c.time < last[0].time))

    async def expire(self, oldest: float) -> None:
        await self._database.delete(traces.c.id, traces.c.time < oldest)
        # The table's key begins with the provider, so only a provider's own rows can be found by their time.
        for provider in await self._database.values_of(trace_lookups.c.provider):
            expired: ColumnElement[bool] = (trace_lookups.c.provider == provider) & (trace_lookups.c.time < oldest)
            await self._database.delete(trace_lookups.c.time, expired)

    async def _flush(self) -> None:
        for writer in self.writers:
            await writer.flush()

    @cached_property
    def _inserts(self) -> tuple[Executable, ...]:
        """A batch may be sent again after a timeout. RETURNING makes SQLAlchemy send it as one statement."""
        tables = (traces, trace_lookups)
        return tuple(self._database.upsert(table).on_conflict_do_nothing().returning(table.c.time) for table in tables)

    async def _write(self, batch: list[Trace]) -> None:
        insert_traces, insert_lookups = self._inserts
        await self._database.write(insert_traces, [_row(trace) for trace in batch])
        if lookup_rows := [row for trace in batch if trace.lookups for row in _lookup_rows(trace)]:
            await self._database.write(insert_lookups, lookup_rows)
        else:
            self._trim_due.set()


def _kind(trace: Trace) -> Kind:
    if trace.lookups:
        return "lookup"
    return "failure" if request_status(trace) == "error" else "other"


def _row(trace: Trace) -> dict[str, Any]:
    # The caller's names are kept only in their columns, which cut them to size.
    detail = replace(trace, user="", project="", conversation="", model="", began=0.0)
    return {
        "id": trace.id,
        "time": trace.time,
        "seconds": trace.seconds,
        "conversation": trace.conversation,
        "user": trace.user,
        "project": trace.project,
        "status": request_status(trace),
        "model": trace.model,
        "kind": _kind(trace),
        "detail": _encode(detail),
    }


def _lookup_rows(trace: Trace) -> list[dict[str, Any]]:
    providers = {ANY_PROVIDER}
    for lookup in trace.lookups:
        providers.add(lookup.provider)
        providers.update(call.provider for call in lookup.calls)
    queries = "\n".join(lookup.subject for lookup in trace.lookups)
    row = {"time": trace.time, "id": trace.id, "seconds": trace.seconds, "model": trace.model, "queries": queries}
    return [row | {"provider": provider, "status": request_status(trace)} for provider in providers]


def _encode(trace: Trace) -> bytes:
    try:
        data = msgspec.json.encode(trace)
    except UnicodeEncodeError:  # a query may hold half a surrogate pair
        data = json.dumps(msgspec.to_builtins(trace), ensure_ascii=False).encode(errors="replace")
    return zlib.compress(data) if len(data) > _MAX_PLAIN_BYTES else data


def _trace_in(row: Any) -> Trace:
    trace = _decode(row.detail if row.detail.startswith(b"{") else zlib.decompress(row.detail))
    return replace(trace, user=row.user, project=row.project, conversation=row.conversation, model=row.model)


def _parse_cursor(cursor: str) -> tuple[float, str]:
    if not (match := re.fullmatch(rf"([0-9]{{1,12}}\.[0-9]{{1,20}})_({_ID})", cursor)):
        raise ValueError("not a cursor that the list of requests gave out")
    return float(match[1]), match[2]
