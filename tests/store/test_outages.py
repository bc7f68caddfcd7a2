import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from sidecar.config import Rate
from sidecar.metrics import Metrics
from sidecar.store import AuditEvent, LiveSettings, StoreDown, StoreError
from sidecar.store.engines import Sqlite
from tests.config.test_edits import configure
from tests.store.conftest import Place, until
from tests.store.test_live import NINE

RATE = Rate(5, "hour")
EVENT = AuditEvent(time.time(), "weather", "success")

pytestmark = pytest.mark.usefixtures("quick")


async def test_a_store_that_is_down_at_the_start_is_used_once_it_is_back(postgres, cable):
    async with postgres.store() as store, LiveSettings(configure(), store) as live:
        await live.edit(NINE)
    cable.become("cut")
    metrics = Metrics()
    async with (
        Place(postgres.data_dir, cable.url).store(metrics) as store,
        LiveSettings(configure(), store) as live,
    ):
        assert store.problem.startswith("The store is down")
        assert metrics.registry.get_sample_value("sidecar_store_up") == 0
        with pytest.raises(StoreDown):
            await live.edit({"max_body_mb": 1})
        assert not live.current.web_search.enabled
        store.record(EVENT)

        cable.become("whole")
        await until(lambda: not store.problem and live.current.web_search.max_results == 9)
        assert metrics.registry.get_sample_value("sidecar_store_up") == 1
        assert await store.audit(limit=9) == ([EVENT], None)

        cable.become("whole")  # drops the open connections, as a restart of the server does
        await until(lambda: not store.problem)
        assert (await store.spend("ann", RATE)).allowed


async def test_a_silent_store_is_given_up_on(postgres, cable, monkeypatch):
    async with Place(postgres.data_dir, cable.url).store() as store:
        with monkeypatch.context() as patch:
            patch.setattr("sidecar.store.database.TIMEOUT_S", 0.1)
            cable.become("silent")
            refusals = await asyncio.gather(*(store.spend("ann", RATE) for _ in range(50)), return_exceptions=True)
        assert {repr(each) for each in refusals} == {"StoreDown('The store is down: it did not answer in time')"}
        cable.become("whole")
        await until(lambda: not store.problem)
        assert (await store.spend("ann", RATE)).remaining == 4


async def test_a_store_that_cannot_be_written_can_be_read_and_queues_within_bounds(sqlite, monkeypatch):
    monkeypatch.setattr("sidecar.store.engines.SQLITE_BUSY_S", 0.01)
    monkeypatch.setattr("sidecar.store.audit.MAX_QUEUED", 3)
    async with sqlite.store() as store:
        await store.sweep()
        with closing(
            sqlite3.connect(
                sqlite.data_dir / "sidecar.db",
            )
        ) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(StoreDown, match="locked"):
                await store.spend("ann", RATE)
            for _ in range(5):
                store.record(EVENT)
            assert await store.audit(limit=9) == ([], None)
            assert "locked" in store.problem
        with capture_logs() as logs:
            await until(lambda: not store.problem)
            assert await store.audit(limit=9) == ([EVENT] * 3, None)
        assert [line["count"] for line in logs if "count" in line] == [2]


async def test_a_damaged_file_is_named_and_left_alone(tmp_path):
    (tmp_path / "sidecar.db").write_text("not a database " * 99)
    async with Place(tmp_path).store() as store:
        assert "not a database" in store.problem
    assert (tmp_path / "sidecar.db").read_text() == "not a database " * 99


@pytest.mark.parametrize("url", ["mysql://ann:hush@127.0.0.1/db", "postgresql://ann:hush/x@127.0.0.1/db"])
def test_a_bad_url_is_named_without_its_password(tmp_path, url):
    with pytest.raises(StoreError, match=r"store\.url") as refusal:
        Place(tmp_path, url).store()
    assert "hush" not in str(refusal.value)


async def test_after_a_stop_the_sqlite_file_alone_holds_everything(sqlite, monkeypatch):
    """A write-ahead log that stays behind holds edits that a copy of the file would lack."""
    closing_now, overlaps = set(), []
    close = Sqlite.close

    async def watched(engine):
        overlaps.extend(closing_now)
        closing_now.add(engine)
        await close(engine)
        closing_now.remove(engine)

    monkeypatch.setattr(Sqlite, "close", watched)  # connections that close at once leave it only now and then
    async with sqlite.store() as store:
        await store.remember("name", "value")
    assert ([path.name for path in sqlite.data_dir.iterdir()], overlaps) == (["sidecar.db"], [])
