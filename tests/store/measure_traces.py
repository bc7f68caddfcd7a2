"""Times the list of requests at a million traces: python -m tests.store.measure_traces [EMPTY_POSTGRES_URL]"""

import asyncio
import os
import sys
import time
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from sidecar.tracing import LookupSpan, RoundSpan, Trace
from sidecar.types import PageRead, ProviderCall
from tests.store.conftest import Place

COUNT = 1_000_000
MONTH_S = 29 * 86400
NOW = time.time()

# A month of searched requests by 200 users. One in fifty failed, and one in 10,000 was slow and tried Exa too.
# They are copied in SQL, which takes a tenth of the time that recording each would.
FILL = [
    f"""WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {COUNT})
    INSERT INTO traces (id, time, seconds, conversation, "user", project, status, model, kind, detail)
    SELECT '00000000000000000' || (1000000 + n), {NOW - MONTH_S} + n * {MONTH_S / COUNT},
        CASE WHEN n % 10000 = 7 THEN 30 ELSE 3 END, 'chat-' || n / 3, 'user-' || n / 3 % 200, 'project-' || n % 10,
        CASE WHEN n % 50 = 7 THEN 'error' ELSE 'success' END, 'qwen3', 'lookup', (SELECT detail FROM traces)
    FROM numbers""",
    """INSERT INTO trace_lookups SELECT provider, time, id, seconds, status, model, 'what happened in ' || conversation
    FROM (SELECT '' AS provider UNION SELECT 'brave') AS providers CROSS JOIN traces WHERE model = 'qwen3'""",
    "INSERT INTO trace_lookups SELECT 'exa', time, id, seconds, status, model, '' FROM traces WHERE seconds = 30",
]
LISTS = {
    "the first page": {},
    "a page from last week": {"until": NOW - 7 * 86400},
    "one user": {"user": "user-7"},
    "part of a name, which 100 users share": {"user": [f"user-{n}" for n in range(100, 200)]},
    "failures": {"status": "error"},
    "searched": {"searched": True},
    "not searched": {"searched": False},
    "a rare provider": {"provider": "exa"},
    "a user and a provider": {"user": "user-7", "provider": "brave"},
    "slow, one in 10,000": {"slower_than": 10},
    "a common word": {"query": "happened"},
    "a word in no query": {"query": "zorblax"},
    "two filters that never meet": {"project": "project-1", "status": "error"},
    "failures of a common provider": {"provider": "brave", "status": "error"},
    "a common provider and a status that no request has": {"provider": "brave", "status": "blocked"},
    "slow searched requests": {"searched": True, "slower_than": 10},
}


def typical_trace():
    pages = tuple(PageRead(f"https://site{n}.example/{token_hex(20)}", "read", 1 / (n + 7.1)) for n in range(5))
    calls = (ProviderCall("brave", 1 / 3000, 1 / 3, "success"),)
    lookup = LookupSpan("web_search", 1 / 3, "what happened", 1 / 3, "success", "", "brave", calls=calls, pages=pages)
    return Trace(NOW, "chat", rounds=[RoundSpan(1 / 3, 1 / 3, "answered", 200)] * 2, lookups=[lookup])


async def best_ms(call, *arguments, **filters):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        await call(*arguments, **filters)
        times.append(time.perf_counter() - start)
    return f"{min(times) * 1000:.1f} ms"


async def measure(place):
    async with place.store() as store:
        store.traces.record(trace := typical_trace())
    for statement in FILL + ["ANALYZE"] * bool(place.url):
        await place.sql(statement)
    if not place.url:
        print(f"{(place.data_dir / 'sidecar.db').stat().st_size / COUNT:,.0f} bytes for each trace")
    async with place.store() as store:
        for name, filters in LISTS.items():
            print(f"{name}: {await best_ms(store.traces.page, limit=50, **filters)}", flush=True)
        print(f"one request: {await best_ms(store.traces.get, trace.id)}")
        print(f"all users' names: {await best_ms(store.names, 'user')}")
        print(f"a sweep with nothing to delete: {await best_ms(store.sweep)}")


if __name__ == "__main__":
    os.environ.update(SIDECAR_ADMIN_TOKEN="measure", SIDECAR_SECRET_KEY="measure")
    with TemporaryDirectory() as folder:
        asyncio.run(measure(Place(Path(folder), *sys.argv[1:])))
