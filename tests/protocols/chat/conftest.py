"""The tables have hundreds of rows, so each file starts its servers once, and each row finds them as new."""

import pytest
import pytest_asyncio
from aiohttp.test_utils import TestClient, TestServer

from sidecar import Settings, create_app
from sidecar.metrics import Metrics
from sidecar.services import SERVICES
from tests.clock import MovableClock
from tests.standin import Engine, Model, Say


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def running(tmp_path_factory):
    model, engine = Model(), Engine()
    async with TestServer(model.app) as upstream, TestServer(engine.app) as searxng:
        providers = {"web": {"type": "searxng", "url": str(searxng.make_url(""))}}
        sections = {
            "upstream": str(upstream.make_url("")),
            "integrations": {"search": {"cache_ttl_s": 0, "providers": providers}},
            "users": {"rate_limit": "100000/hour"},
        }
        app = create_app(
            Settings.model_validate(sections), data_dir=tmp_path_factory.mktemp("data"), clock=MovableClock()
        )
        async with TestClient(TestServer(app)) as client:
            yield client, model, engine, engine.results


@pytest.fixture
def sidecar(running, model, engine):
    services = running[0].app[SERVICES]
    services.profiles.forget()
    services.metrics = Metrics()
    return running[0]


@pytest.fixture
def clock(running):
    return running[0].app[SERVICES].clock


@pytest.fixture
def model(running):
    model = running[1]
    model.will(Say("Hello."))
    model.requests.clear()
    model.routes.pop("/api/show", None)
    return model


@pytest.fixture
def engine(running):
    *_, engine, results = running
    engine.queries, engine.results, engine.handler = [], results, None
    return engine
