"""How well the provider pool hides failing and stalling providers: python -m benchmarks.pool

Three stand-in providers on loopback answer in 50 ms. The pool has its default settings, and no query repeats.
"""

import argparse
import asyncio
import logging
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import structlog

from sidecar.config import Search, StoreSettings
from sidecar.metrics import Metrics
from sidecar.retrieval.retriever import Retriever
from sidecar.store import Store
from sidecar.types import Caller, LookupFailed, Query
from tests.retrieval.search.standin import Providers, after, refuse

AT_ONCE = 50
HEDGE_MS = Search().hedge_ms
USUAL = after(0.05)
FAILING = (0.20, after(0.05, refuse(500)))
STALLING = (0.05, after(10))


async def measure(label, searches, trouble, names="abc", hedge_ms=HEDGE_MS):
    """Prints one row. Returns the share of searches answered, and the 99th percentile in milliseconds."""
    share, bad_reply = trouble
    dice, metrics = random.Random(0), Metrics()
    numbers, times, answered = iter(range(searches)), [], []

    async def ask(retriever, settings):
        for number in numbers:
            started = time.perf_counter()
            try:
                answered.append(await retriever.retrieve(Query(f"query {number}"), Caller(), settings, 0))
            except LookupFailed:
                continue
            finally:
                times.append((time.perf_counter() - started) * 1000)

    with tempfile.TemporaryDirectory() as folder:
        async with (
            Providers() as providers,
            Store(StoreSettings(), Path(folder), metrics) as store,
            Retriever(store, metrics) as retriever,
        ):
            for name in names:
                providers.script(name, lambda request: (bad_reply if dice.random() < share else USUAL)(request))
            settings = providers.settings(names, search={"strategy": "round_robin", "hedge_ms": hedge_ms})
            await asyncio.gather(*(ask(retriever, settings) for _ in range(AT_ONCE)))

    rate, cuts = len(answered) / searches, statistics.quantiles(times, n=100)
    calls = len(providers.calls) / searches
    print(f"| {label} | {rate:.1%} | {cuts[49]:,.0f} ms | {cuts[98]:,.0f} ms | {calls:.2f} |", flush=True)
    return rate, cuts[98]


async def main(searches):
    print("| Providers | Answered | Median | 99th percentile | Calls a search |\n|---|---|---|---|---|")
    await measure("one, failing 20% of calls", searches, FAILING, names="a")
    rate, _ = await measure("three, each failing 20% of calls", searches, FAILING)
    await measure("three, 5% of calls stall for 10 s, `hedge_ms: 0`", searches, STALLING, hedge_ms=0)
    _, slowest = await measure(f"the same with `hedge_ms: {HEDGE_MS}`", searches, STALLING)
    if rate < 0.985 or slowest >= HEDGE_MS + 500:
        sys.exit("Missed: the targets are 98.5% answered, and a 99th percentile under hedge_ms + 500 ms.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=3000, help="for each row")
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    asyncio.run(main(parser.parse_args().searches))
