"""SQLite and PostgreSQL behind one interface: run a function on a connection without blocking."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine

from sidecar.store.errors import StoreError
from sidecar.store.files import create_once
from sidecar.store.postgres_url import asyncpg_dsn

SQLITE_FILE = "sidecar.db"
SQLITE_BUSY_S = 2.5

T = TypeVar("T")
Work = Callable[[Connection], T]

# Each change is one statement, so none pays for BEGIN and COMMIT. The caller bounds the connections.
_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "pool_reset_on_return": None,
    "max_overflow": -1,
    "hide_parameters": True,
}


class Sqlite:
    """The standard library's driver on threads. SQLAlchemy's asyncio layer would load its whole ORM."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / SQLITE_FILE
        url = URL.create("sqlite", database=str(self._path))
        self._engine = create_engine(url, creator=self._connect, **_OPTIONS)
        self._threads = ThreadPoolExecutor(4, "store")

    async def run(self, work: Work[T]) -> T:
        def connected() -> T:
            with self._engine.connect() as connection:
                return work(connection)

        return await asyncio.get_running_loop().run_in_executor(self._threads, connected)

    @contextmanager
    def durably(self, connection: Connection) -> Iterator[None]:
        connection.exec_driver_sql("PRAGMA synchronous = FULL")
        try:
            yield
        finally:
            connection.exec_driver_sql("PRAGMA synchronous = NORMAL")

    async def close(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._threads, self._engine.dispose)
        self._threads.shutdown(wait=False)

    def _connect(self) -> sqlite3.Connection:
        # Switching to WAL does not wait for other processes, so it is done before they can see the file.
        create_once(self._path, _switch_to_wal)
        connection = sqlite3.connect(self._path, timeout=SQLITE_BUSY_S, check_same_thread=False)
        # With WAL, a commit survives the death of the process without waiting for the disk.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        return connection


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            from sqlalchemy.ext.asyncio import create_async_engine

            self._engine = create_async_engine(
                "postgresql+asyncpg://", connect_args={"dsn": asyncpg_dsn(url)}, pool_pre_ping=True, **_OPTIONS
            )
        except ImportError:
            raise StoreError("PostgreSQL needs an extra: pip install '.[postgres]' in the checkout") from None

    async def run(self, work: Work[T]) -> T:
        async with self._engine.connect() as connection:
            return await connection.run_sync(work)

    def durably(self, connection: Connection) -> AbstractContextManager[None]:
        return nullcontext()  # every commit waits for the disk, unless the server is told otherwise

    async def close(self) -> None:
        await self._engine.dispose()


def open_engine(url: str, data_dir: Path) -> Sqlite | Postgres:
    return Postgres(url) if url else Sqlite(data_dir)


def _switch_to_wal(path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
