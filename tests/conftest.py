import gc
import os
import socket

import pytest
from hypothesis import settings as hypothesis_settings

from sidecar import Settings, create_app
from sidecar.retrieval import retriever
from tests.clock import MovableClock
from tests.loop import SteadyLoop
from tests.retrieval.pages.network import Pages
from tests.standin import Engine, Model, serve

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# Each of these starts a process, a database or a sidecar for one test. The quick tests of a file share one sidecar.
SLOW_FIXTURES = {"launch", "postgres", "worker", "pages", "start"}


@pytest.fixture(autouse=True)
def own_data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("SIDECAR_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture(autouse=True, scope="session")
def no_outside_names():
    """The stand-in results point at example.org and the like. Such names fail here, without a look-up."""
    look_up = socket.getaddrinfo

    def only_local(host, port, family=0, type=0, proto=0, flags=0):
        flags |= 0 if host in (None, "localhost") else socket.AI_NUMERICHOST
        return look_up(host, port, family, type, proto, flags)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(socket, "getaddrinfo", only_local)
        yield


@pytest.fixture
async def model(aiohttp_server):
    return await serve(Model(), aiohttp_server)


@pytest.fixture
async def engine(aiohttp_server):
    return await serve(Engine(), aiohttp_server)


@pytest.fixture
async def pages(aiohttp_server, monkeypatch):
    """The web, for each sidecar that is started after this: every host's pages are served by one stand-in."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    site = Pages()
    await site.start(aiohttp_server)
    monkeypatch.setattr(retriever, "PageReader", site.reader)
    return site


@pytest.fixture
def settings_for(model, engine):
    def build(**sections):
        search = {"cache_ttl_s": 0, "providers": {"web": {"type": "searxng", "url": engine.url}}}
        return Settings.model_validate({"upstream": model.url, "integrations": {"search": search}, **sections})

    return build


@pytest.fixture
def clock():
    """The clock of each sidecar and store that a fixture starts."""
    return MovableClock()


@pytest.fixture
def start(aiohttp_client, settings_for, clock):
    """Starts a sidecar between `model` and `engine`, with these sections of the settings. Gives its client."""
    return lambda **sections: aiohttp_client(create_app(settings_for(**sections), clock=clock))


@pytest.fixture
async def sidecar(start):
    return await start()


def pytest_asyncio_loop_factories():
    return {"steady": SteadyLoop}


def pytest_ignore_collect(collection_path, config):
    """The quick suite does not even import these, since each worker would spend seconds on their libraries."""
    if config.option.markexpr == "not slow" and collection_path.name in ("clients", "test_browser.py"):
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames) or item.path.parent.name == "clients":
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """A full collection over the clients' SDKs would pause a worker for longer than the tests' short timeouts."""
    gc.freeze()
