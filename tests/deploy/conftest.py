import asyncio
import os

import aiohttp
import pytest

from sidecar.cli.standins import MODEL, create_standins
from tests.deploy.image import Image
from tests.deploy.programs import PROJECT, run


def pytest_collection_modifyitems(items):
    for item in items:
        if "image" in item.fixturenames:  # the first of these installs every dependency
            item.add_marker(pytest.mark.timeout(300))


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("image"))
    image.build()
    return image


@pytest.fixture
async def standins(aiohttp_server):
    """The URL of the demo's model server, which is a SearXNG too."""
    return str((await aiohttp_server(create_standins())).make_url(""))


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        yield session


@pytest.fixture
def searches(http):
    """Whether a question to the sidecar on this port is answered from a search."""

    async def searches(port, headers=None):
        body = {"model": MODEL, "messages": [{"role": "user", "content": "Latest Zorblax release?"}]}
        reply = await http.post(f"http://127.0.0.1:{port}/v1/chat/completions", json=body, headers=headers)
        return "7.3" in (await reply.json())["choices"][0]["message"]["content"]

    return searches


@pytest.fixture
def audit(http):
    """The audit log, once it has an event: it is written in batches."""

    async def audit(admin_port, token):
        url, headers = f"http://127.0.0.1:{admin_port}/api/v1/audit", {"Authorization": f"Bearer {token}"}
        async with asyncio.timeout(10):
            while not (events := (await (await http.get(url, headers=headers)).json())["events"]):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return events

    return audit


@pytest.fixture
def postgres_url():
    script, own_server = PROJECT / ".ci/postgres", os.environ | {"POSTGRES_NAME": f"deploy-{os.getpid()}"}
    yield run(script, "start", env=own_server).strip()
    run(script, "stop", env=own_server)
