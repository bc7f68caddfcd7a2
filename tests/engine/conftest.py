"""A test that takes `dialect`, `client` or `connect` runs on all four APIs."""

import pytest

from tests.engine.chat import Chat
from tests.protocols.clients import ALL
from tests.protocols.conftest import client, connect, stream  # noqa: F401


@pytest.fixture(params=[Chat, *ALL], ids=lambda dialect: dialect.name)
def dialect(request):
    return request.param
