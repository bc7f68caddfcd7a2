"""Runs statements within a deadline, and knows whether the database is up.

Reads and writes take separate lanes: a long read never delays a limit check, and a full disk leaves the store
readable. A lane that has failed refuses work at once, until `check` finds it well again.
"""

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Column, ColumnElement, Connection, Executable, Table, select
from sqlalchemy.dialects.sqlite import Insert
from sqlalchemy.exc import DBAPIError

from sidecar.store import migrations
from sidecar.store.engines import Postgres, Sqlite, Work, open_engine
from sidecar.store.errors import StoreDown, StoreError
from sidecar.store.filters import distinct_values

TIMEOUT_S = 3.0
REPORT_TIMEOUT_S = 30.0
MIGRATION_TIMEOUT_S = 3600.0
DELETE_BATCH = 500

T = TypeVar("T")
Values = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None
Rows = Sequence[Any]


class Lane:
    def __init__(self, engine: Sqlite | Postgres, width: int) -> None:
        self.problem = "The store is not open"
        self._engine = engine
        self._slots = asyncio.Semaphore(width)
        self._running: set[asyncio.Task[Any]] = set()

    async def execute(self, statement: Executable, values: Values, timeout_s: float, durable: bool = False) -> Rows:
        def fetch(connection: Connection) -> Rows:
            with self._engine.durably(connection) if durable else nullcontext():
                result = connection.execute(statement, values)
                return result.all() if result.returns_rows else []

        # The wait for a slot has no deadline, so that a burst of work is not taken for an outage.
        async with self._slots:
            if self.problem:
                raise StoreDown(self.problem)
            return await self.attempt(fetch, timeout_s)

    async def attempt(self, work: Work[T], timeout_s: float) -> T:
        try:
            return await self._detach(self._engine.run(work), timeout_s)
        except StoreError:
            raise
        except Exception as error:  # the drivers share no base class
            self.problem = f"The store is down: {_reason(error)}"
            raise StoreDown(self.problem) from None

    async def close(self) -> None:
        self.problem = "The store is closed"
        if self._running:
            await asyncio.wait(self._running, timeout=TIMEOUT_S)
        with suppress(TimeoutError):
            await self._detach(self._engine.close(), TIMEOUT_S)

    async def _detach(self, work: Awaitable[T], timeout_s: float) -> T:
        """In a task of its own, so that a cancelled caller breaks no connection, and a timeout returns at once."""
        task = asyncio.create_task(asyncio.wait_for(work, timeout_s))
        self._running.add(task)
        task.add_done_callback(self._forget)
        await asyncio.wait([task], timeout=timeout_s)
        if not task.done():
            raise TimeoutError
        return task.result()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()


class Database:
    def __init__(self, url: str, data_dir: Path) -> None:
        self.dialect = "postgresql" if url else "sqlite"
        self._reader = Lane(open_engine(url, data_dir), 4)
        self._writer = Lane(open_engine(url, data_dir), 4 if url else 1)  # SQLite has one writer

    @property
    def problem(self) -> str:
        return self._reader.problem or self._writer.problem

    def upsert(self, table: Table) -> Insert:
        """An INSERT that can take ON CONFLICT. Both dialects spell it alike."""
        statement: Insert = import_module(f"sqlalchemy.dialects.{self.dialect}").insert(table)
        return statement

    async def read(self, statement: Executable, values: Values = None) -> Rows:
        return await self._reader.execute(statement, values, TIMEOUT_S)

    async def report(self, statement: Executable) -> Rows:
        """A read that may take long."""
        return await self._reader.execute(statement, None, REPORT_TIMEOUT_S)

    async def write(self, statement: Executable, values: Values = None, *, durable: bool = False) -> Rows:
        """A durable write waits for the disk, and so survives a power cut."""
        return await self._writer.execute(statement, values, TIMEOUT_S, durable)

    async def values_of(self, column: Column[str]) -> list[str]:
        """The distinct values of a column that leads an index."""
        return [row.value for row in await self.report(distinct_values(column))]

    async def delete(self, key: Column[Any], condition: ColumnElement[bool]) -> None:
        """In batches, so that limit checks get their turn."""
        # The condition is checked twice, since another process may renew a row between the two steps.
        batch = select(key).where(condition).limit(DELETE_BATCH)
        delete = key.table.delete().where(key.in_(batch), condition)
        while len(await self.write(delete.returning(key))) >= DELETE_BATCH:
            pass

    async def put(self, table: Table, row: dict[str, Any], durable: bool) -> None:
        """Insert the row, or replace the one with its primary key."""
        insert = self.upsert(table).values(row)
        await self.write(insert.on_conflict_do_update(index_elements=table.primary_key, set_=row), durable=durable)

    async def check(self, verify: Work[None], probe: Work[None]) -> None:
        """Migrate if that is due, then `verify`. Where writes are not known to work, `probe` tries one."""
        try:
            if await self._reader.attempt(migrations.is_due, TIMEOUT_S):
                await self._writer.attempt(migrations.migrate, MIGRATION_TIMEOUT_S)
            await self._reader.attempt(verify, TIMEOUT_S)
        except StoreError as error:
            self._reader.problem = self._writer.problem = str(error)
            raise
        self._reader.problem = ""
        if self._writer.problem:
            await self._writer.attempt(probe, TIMEOUT_S)
            self._writer.problem = ""

    async def close(self) -> None:
        if self.dialect == "postgresql":
            await asyncio.gather(self._reader.close(), self._writer.close())
            return
        # SQLite's last connection moves the write-ahead log into the file. Of two that close at once, neither does.
        await self._reader.close()
        await self._writer.close()


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    return str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
