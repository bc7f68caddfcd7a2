"""How SQLite and PostgreSQL are opened."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from sidecar.store.errors import StoreError
from sidecar.store.files import create_once

SQLITE_FILE = "sidecar.db"
SQLITE_BUSY_S = 2.5

# Each change is one statement, so none pays for BEGIN and COMMIT. The caller bounds the connections.
_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",
    "pool_reset_on_return": None,
    "max_overflow": -1,
    "hide_parameters": True,
}


def sqlite_engine(data_dir: Path) -> AsyncEngine:
    path = data_dir / SQLITE_FILE
    url = URL.create("sqlite+aiosqlite", database=str(path))
    engine = create_async_engine(url, connect_args={"timeout": SQLITE_BUSY_S}, **_OPTIONS)

    @event.listens_for(engine.sync_engine, "do_connect")
    def create_file(*_: object) -> None:
        # Switching to WAL does not wait for other processes, so it is done before they can see the file.
        create_once(path, _switch_to_wal)

    @event.listens_for(engine.sync_engine, "connect")
    def skip_flushes(connection: Any, _: object) -> None:
        # With WAL, a commit survives the death of the process without waiting for the disk.
        connection.cursor().execute("PRAGMA synchronous = NORMAL")

    return engine


def _switch_to_wal(path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")


def postgres_engine(url: str) -> AsyncEngine:
    dsn, matched = re.subn(r"^postgres(ql)?(\+asyncpg)?://", "postgresql://", url)
    if not matched:
        raise StoreError("store.url: write postgresql://user:password@host/database, or nothing for SQLite")
    # An unescaped character would make the driver take a piece of the password for a host, and quote it.
    if not re.fullmatch(r"postgresql://([^/?#@]*@)?[^/?#@]*([/?][^#@]*)?", dsn):
        raise StoreError("store.url: percent-encode each / ? # and @ in the user name and the password")
    try:
        # asyncpg reads the URL itself, so that libpq's options, such as sslmode, work.
        return create_async_engine(
            "postgresql+asyncpg://", connect_args={"dsn": dsn}, pool_pre_ping=True, **_OPTIONS
        )
    except ImportError:
        raise StoreError("PostgreSQL needs an extra: pip install 'search-sidecar[postgres]'") from None
