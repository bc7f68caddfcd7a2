import asyncio
import threading
from unittest.mock import Mock

import pytest

from sidecar.config import StoreSettings
from sidecar.metrics import Metrics
from sidecar.retrieval.pages import workers
from sidecar.retrieval.retriever import Retriever
from sidecar.store import Store
from sidecar.types import Caller, LookupFailed, Query
from tests.retrieval.search.standin import Providers


class Rig:
    """A real Retriever on a real store."""

    def __init__(self, retriever, store, metrics):
        self.retriever, self.searcher, self.store, self.metrics = retriever, retriever.searcher, store, metrics

    async def search(self, settings, text="tide pools", user="", **query):
        return await self.retriever.retrieve(Query(text, **query), Caller(user), settings, 0)

    async def failure(self, *arguments, **keywords):
        with pytest.raises(LookupFailed) as caught:
            await self.search(*arguments, **keywords)
        return caught.value

    def states(self, settings):
        return [state.state for state in self.searcher.states(settings)]

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"sidecar_{name}", labels)

    async def audit(self, count):
        """Oldest first, once `count` events are written."""
        async with asyncio.timeout(5):
            while len(events := (await self.store.audit(limit=200))[0]) < count:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        return events[::-1]

    async def until(self, condition):
        async with asyncio.timeout(5):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.005)


@pytest.fixture
async def providers():
    async with Providers() as running:
        yield running


@pytest.fixture
async def rig(tmp_path, clock):
    metrics = Metrics()
    async with Store(StoreSettings(), tmp_path, metrics, clock) as store, Retriever(store, metrics) as retriever:
        yield Rig(retriever, store, metrics)


@pytest.fixture(scope="package")
def shared_parser():
    worker, lock = workers.Worker(workers.WORKER_MEMORY), threading.Lock()

    def parse(download):
        with lock:
            return worker.parse(download)

    yield Mock(parse=parse)
    worker.kill()


@pytest.fixture
def pages(pages, request, monkeypatch):
    """Tests share one parser process, which is slow to start, unless they ask for a `worker` to kill."""
    if "worker" not in request.fixturenames:
        parser = request.getfixturevalue("shared_parser")
        monkeypatch.setattr(workers, "Worker", lambda memory_bytes: parser)
    return pages
