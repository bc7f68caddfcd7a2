import asyncio
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from sidecar.config import Rate
from sidecar.store import AuditEvent, LiveSettings, StoreDown, StoreError, UserKey, migrations, schema
from sidecar.store.engines import open_engine
from tests.store.conftest import until
from tests.store.test_edits import BRAVE, brave

FIRST_FORMAT = Path(__file__).with_name("first_format.sql")
NEXT_MIGRATION = """
from alembic import op
revision, down_revision = "9000", "{}"
def upgrade():
    op.execute("CREATE TABLE added (id INTEGER)")
    op.execute("{}")
"""
OPEN_WHEN_TOLD = """
import asyncio, sys
from pathlib import Path
from sidecar.config import StoreSettings
from sidecar.metrics import Metrics
from sidecar.store import Store

async def main():
    store = Store(StoreSettings(), Path(sys.argv[1]), Metrics())
    print(flush=True)
    input()
    async with store:
        print(store.problem or "open", "alembic" in sys.modules or "sqlalchemy.orm" in sys.modules)

asyncio.run(main())
"""


async def test_the_migrations_build_the_schema(place):
    def differences(connection):
        migrations.upgrade(connection)
        return compare_metadata(MigrationContext.configure(connection), schema.metadata)

    engine = open_engine(place.url, place.data_dir)
    assert await engine.run(differences) == []
    await engine.close()
    assert await place.sql("SELECT * FROM alembic_version") == [(migrations.REVISIONS[-1],)]


async def test_replicas_start_at_once_and_a_migration_runs_whole_and_once(place, tmp_path, monkeypatch):
    async def start():
        async with place.store() as store:
            return store.problem

    assert await asyncio.gather(start(), start(), start()) == ["", "", ""]

    last = migrations.REVISIONS[-1]
    folder = shutil.copytree(migrations.FOLDER, tmp_path / "100%")
    monkeypatch.setattr(migrations, "FOLDER", folder)
    monkeypatch.setattr(migrations, "REVISIONS", [*migrations.REVISIONS, "9000"])
    (folder / "versions/9000_next.py").write_text(NEXT_MIGRATION.format(last, "nonsense"))
    assert "syntax error" in await start()

    (folder / "versions/9000_next.py").write_text(NEXT_MIGRATION.format(last, "INSERT INTO added VALUES (1)"))
    assert await asyncio.gather(start(), start(), start()) == ["", "", ""]
    assert await place.sql("SELECT * FROM added") == [(1,)]


async def test_processes_make_one_sqlite_file_at_once_and_load_neither_alembic_nor_the_orm(tmp_path):
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = [sys.executable, "-c", OPEN_WHEN_TOLD, tmp_path]
    processes = [await asyncio.create_subprocess_exec(*command, **pipes) for _ in range(2)]
    for process in processes:
        await process.stdout.readline()
    results = await asyncio.gather(*(process.communicate(b"\n") for process in processes))
    assert [output for output, _ in results] == [b"open False\n"] * 2


async def test_a_newer_store_is_named_and_left_alone(place, enter, quick):
    running = await enter(place.store())
    await place.sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer release: its format is 9999"):
        await enter(place.store())
    await until(lambda: running.problem)
    with pytest.raises(StoreDown, match="newer release"):
        await running.spend("ann", Rate(1, "hour"))
    assert await place.sql("SELECT * FROM alembic_version") == [("9999",)]


async def test_the_first_format_still_opens(sqlite, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_800_000_060.0)
    sqlite.data_dir.mkdir()
    with closing(sqlite3.connect(sqlite.data_dir / "sidecar.db")) as connection:
        connection.executescript(FIRST_FORMAT.read_text())

    async with sqlite.store() as store, LiveSettings(BRAVE, store) as live:
        assert brave(live.current) == ("", "edited")
        assert list(live.current.providers) == ["brave"]
        assert live.current.web_search.max_results == 9
        assert live.current.grant("qwen2.5").web_search == "on_request"
        assert await store.user_keys("ann") == {"brave": UserKey("ann's", "refused")}
        assert (await store.spend("ann", Rate(20, "hour"))).remaining == 18
        assert await store.recall("resp_1") == "resp_2"
        event = AuditEvent(1_800_000_000.0, "weather", "success", "brave", 5, 120, "ann", "docs", "chat-1")
        assert await store.audit(limit=9) == ([event], None)
