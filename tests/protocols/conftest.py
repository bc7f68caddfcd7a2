import pytest

from tests.protocols.clients import ALL


@pytest.fixture(params=ALL, ids=lambda dialect: dialect.name)
def dialect(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def connect(start, dialect, stream):
    """Starts a sidecar with these sections of the settings, and gives the official client of the API under test."""

    async def connected(**sections):
        return dialect(await start(**sections), stream)

    return connected


@pytest.fixture
async def client(connect):
    return await connect()
