"""Real client libraries against the sidecar. The model searches first, and then does as each test says."""

import pytest

from tests.standin import search


@pytest.fixture
def access(sidecar):
    return {"base_url": str(sidecar.make_url("/v1")), "api_key": "key", "max_retries": 0}


@pytest.fixture
def after_a_search(model):
    return lambda *replies: model.will(search("zorblax"), *replies)
