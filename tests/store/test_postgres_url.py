from urllib.parse import parse_qsl, urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.store import StoreError
from sidecar.store.postgres_url import asyncpg_dsn

URL = "postgresql://ann:hush@db.test/sidecar"


@given(st.text("a &=%+?#@/é", min_size=1))
def test_an_option_that_the_driver_knows_keeps_its_value(value):
    dsn = asyncpg_dsn(f"{URL}?connect_timeout=10&{urlencode({'password': value})}&sslmode=verify-full")
    assert parse_qsl(dsn.removeprefix(f"{URL}?")) == [("password", value), ("sslmode", "verify-full")]


def test_a_demand_for_protection_is_kept_or_refused():
    assert asyncpg_dsn(f"{URL}?ssl=true") == f"{URL}?sslmode=require"
    assert "sslmode=verify-full" in asyncpg_dsn(f"{URL}?sslrootcert=system")
    with pytest.raises(StoreError, match="channel_binding=prefer"):
        asyncpg_dsn(f"{URL}?channel_binding=require")
    assert asyncpg_dsn(f"{URL}?ssl=verify-full") == f"{URL}?sslmode=verify-full"


def test_other_drivers_tuning_is_left_out():
    assert asyncpg_dsn(f"{URL}?supa=base-pooler.x&connectTimeout=5&pool_max_conns=9&statement_cache_size=0") == URL
