import asyncio
import os
import secrets
import sqlite3
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import asyncpg
import pytest
from yarl import URL

from sidecar.clock import SYSTEM_CLOCK, Clock
from sidecar.config import StoreSettings
from sidecar.metrics import Metrics
from sidecar.store import Store


@dataclass
class Place:
    """Where a store is kept, and a way to look into it from outside."""

    data_dir: Path
    url: str = ""
    clock: Clock = SYSTEM_CLOCK

    def store(self, metrics=None, **settings):
        return Store(StoreSettings(url=self.url, **settings), self.data_dir, metrics or Metrics(), self.clock)

    async def restore(self, dump):
        if not self.url:
            self.data_dir.mkdir()
            with closing(sqlite3.connect(self.data_dir / "sidecar.db")) as connection:
                connection.executescript(dump)
            return
        connection = await asyncpg.connect(self.url)
        await connection.execute(dump)
        await connection.close()

    async def sql(self, statement):
        if not self.url:
            with closing(sqlite3.connect(self.data_dir / "sidecar.db", isolation_level=None)) as connection:
                return connection.execute(statement).fetchall()
        connection = await asyncpg.connect(self.url)
        try:
            return [tuple(row) for row in await connection.fetch(statement)]
        finally:
            await connection.close()


class Cable:
    """A TCP relay in front of PostgreSQL that can be cut, or go silent."""

    def __init__(self, url):
        self._target = URL(url)
        self._writers = []
        self.state = "whole"

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.url = str(self._target.with_host("127.0.0.1").with_port(self._server.sockets[0].getsockname()[1]))
        return self

    async def __aexit__(self, *_):
        self.become("cut")
        self._server.close()

    def become(self, state):
        self.state = state
        while state != "silent" and self._writers:
            self._writers.pop().close()

    async def _connect(self, reader, writer):
        if self.state == "cut":
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection(self._target.host, self._target.port)
        self._writers += [writer, far_writer]
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer), return_exceptions=True)

    async def _carry(self, reader, writer):
        with closing(writer):
            while data := await reader.read(65536):
                if self.state == "whole":
                    writer.write(data)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.fixture(autouse=True)
def secrets_in_environment(monkeypatch):
    monkeypatch.setenv("SIDECAR_ADMIN_TOKEN", "admin-token")
    monkeypatch.setenv("SIDECAR_SECRET_KEY", "first key")
    monkeypatch.delenv("SIDECAR_OLD_SECRET_KEY", raising=False)


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr("sidecar.store.store.CHECK_EVERY_S", 0.02)
    monkeypatch.setattr("sidecar.store.live.POLL_EVERY_S", 0.02)
    monkeypatch.setattr("sidecar.store.audit.BATCH_WAIT_S", 0.02)
    monkeypatch.setattr("sidecar.store.traces.BATCH_WAIT_S", 0.02)


@pytest.fixture
def sqlite(tmp_path, clock):
    return Place(tmp_path / "data", clock=clock)


@pytest.fixture
async def postgres(tmp_path, clock):
    server = Place(tmp_path, os.environ.get("SIDECAR_TEST_POSTGRES_URL", ""))
    if not server.url:
        pytest.skip("SIDECAR_TEST_POSTGRES_URL is not set; .ci/postgres starts a server")
    name = f"test_{secrets.token_hex(8)}"
    await server.sql(f"CREATE DATABASE {name}")
    yield Place(tmp_path / "data", str(URL(server.url).with_path(name, keep_query=True)), clock)
    await server.sql(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def cable(postgres):
    async with Cable(postgres.url) as cable:
        yield cable


@pytest.fixture
async def enter(place):
    """Keeps a context manager open until the test ends."""
    async with AsyncExitStack() as stack:
        yield stack.enter_async_context


@pytest.fixture
async def store(place, enter):
    store = await enter(place.store())
    assert store.problem == ""
    return store
