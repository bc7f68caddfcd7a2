"""Times the store with a small and a large audit log: python -m tests.store.measure [EMPTY_POSTGRES_URL]"""

import asyncio
import os
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from sidecar.config import Rate
from sidecar.store import AuditEvent
from tests.store.conftest import Place

MONTH_S = 29 * 86400
NOW = time.time()


async def median_ms(call, **arguments):
    times = []
    for _ in range(21):
        start = time.perf_counter()
        await call(**arguments)
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1000:.1f} ms"


async def fill(store, count):
    """A month of events by 200 users. One in fifty is an error."""
    for n in range(count):
        status = "error" if n % 50 == 7 else "success"
        who = (f"user-{n // 3 % 200}", f"project-{n % 10}", f"chat-{n // 3}")
        moment = NOW - MONTH_S * (1 - n / count)
        store.record(AuditEvent(moment, f"what happened on day {n}", status, "brave", 5, 300, *who))
        if n % 10_000 == 0:
            await store.audit(limit=1)  # waits for the queue
    await store.audit(limit=1)


async def measure(place, count):
    async with place.store() as store:
        await place.sql("DELETE FROM audit_events")
        start = time.process_time()
        await fill(store, count)
        print(f"{count:,} events, {(time.process_time() - start) / count * 1e6:.0f} µs of CPU each")
        await store.sweep()
        _, middle = await store.audit(limit=1, until=NOW - MONTH_S / 3)
        pages = {
            "first page": {},
            "a third of the way in": {"before": middle},
            "one user": {"user": "user-7"},
            "one user and a status": {"user": "user-7", "status": "success"},
            "a conversation and a provider": {"conversation": "chat-9", "provider": "brave"},
            "two filters that never meet": {"project": "project-1", "status": "error"},
        }
        for name, filters in pages.items():
            print(f"  {name}: {await median_ms(store.audit, limit=50, **filters)}")
        print(f"  the last day by hour: {await median_ms(store.searches_by_hour)}")
        print(f"  a limit check: {await median_ms(store.spend, counter='ann', rate=Rate(999, 'hour'))}")


if __name__ == "__main__":
    os.environ.update(SIDECAR_ADMIN_TOKEN="measure", SIDECAR_SECRET_KEY="measure")
    for size in (100, 1_000_000):
        with TemporaryDirectory() as folder:
            asyncio.run(measure(Place(Path(folder), *sys.argv[1:]), size))
