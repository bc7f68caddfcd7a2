import asyncio
import shutil
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace

from sidecar.config import Rate
from sidecar.retrieval.limits import user_usage
from sidecar.store import AuditEvent, LiveSettings, StoreDown, StoreError, UserKey, migrations, quota_counter, schema
from sidecar.store.engines import open_engine
from sidecar.tracing import LookupSpan, Trace
from tests.config.test_edits import BRAVE, brave, configure
from tests.store.conftest import until

FORMAT_1_LINK = "gAAAAABrSdIAGQ4fow966H5YN5g1el0c4orKnmReRFOyV6gjAUitoGxq-qhXfJXoI2OpOtnFyIKP6CRHVzqGQ0kSa5vj2d4QWQ"
FORMAT_2_LINK = (
    "gAAAAABrSdIAympWKiTgdSZCK1Chyvqyom0AWqhCXQiHqkxsTyaQ2t-INKmji-"
    "Ahz_XaFCG37cCI5juNwX3wFDNvxu3Tn1eavzcnnroh2IgYH3M3s_1tZHw"
)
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


@pytest.mark.slow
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


@pytest.mark.parametrize(("folder", "link"), [("format_1", FORMAT_1_LINK), ("format_2", FORMAT_2_LINK)], ids=["1", "2"])
async def test_a_store_in_an_earlier_format_opens_whole(place, clock, folder, link):
    clock.set(1_800_000_060.0)
    dump = Path(__file__).with_name(folder) / ("postgresql.sql" if place.url else "sqlite.sql")
    await place.restore(dump.read_text())

    async with place.store() as store, LiveSettings(BRAVE, store) as live:
        settings = live.current
        assert (store.problem, live.set_aside) == ("", [])
        names = ["brave", "exa"] if folder == "format_1" else ["brave", "web", "exa"]
        assert (list(settings.providers), brave(settings)) == (names, ("", "edited"))
        assert settings.providers["exa"].key.get_secret_value() == "added"
        assert (settings.web_search.max_results, settings.web_search.redact) == (9, (r"Project \w+",))
        assert settings.grant("qwen2.5").web_search == "on_request"
        assert await store.user_keys("Jörg") == {"brave": UserKey("personal", "refused")}
        assert await store.recall("resp_1") == "resp_2"
        assert await store.tokens.verify(link, 3600) == "link:Jörg"

        usage = await user_usage(store, "Jörg", settings)
        assert {limit: each.used for limit, each in usage.items()} == {"user": 2, "own-key": 3, "pages": 4}
        assert usage["user"].resets_at == 1_800_003_600
        provider = settings.providers["brave"]
        assert (await store.spend(quota_counter("brave", provider), provider.rate)).remaining == 94

        old = AuditEvent(1_800_000_000.0, "weather", "success", "brave", 5, 120, "Jörg", "docs", "chat-1")
        if folder == "format_2":
            old = replace(old, model="qwen2.5", pages=3)
            assert (settings.web_search.evidence_chars, settings.grant("qwen2.5").evidence_chars) == (6000, 3000)
            assert settings.web_search.citations == "marks"
        trace = Trace(1_800_000_060.0, "chat", began=0, lookups=[LookupSpan("web_search", 0, "tides")])
        new = AuditEvent(trace.time, "tides", "error", model="qwen2.5", reason="refused", pages=2, request_id=trace.id)
        store.record(new)
        store.traces.record(trace)
        assert await store.traces.page(limit=9, query="tides") == ([trace], None)
        assert await store.audit(limit=9) == ([new, old], None)

        if folder == "format_1":  # its edit switched page reading on, which has since become the default
            await live.reconfigure(configure(web_search={"read_pages": False}))
            assert live.current.web_search.read_pages
