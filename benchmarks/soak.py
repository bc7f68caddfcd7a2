"""Many requests and faults at once. Every answer must be right, and nothing may leak."""

import argparse
import asyncio
import contextlib
import random
import re
import signal
import sys
import time
from collections import Counter

import aiohttp
import uvloop

from benchmarks.cases import staggered
from benchmarks.client import Exchange, WrongAnswer
from benchmarks.dialects import DIALECTS
from benchmarks.script import Script
from benchmarks.servers import open_bench, until
from sidecar.cli.heap import CHECK_EVERY_S
from sidecar.config import WebSearch

WAVES = 5
WORKERS = 200
OUTAGE_REQUESTS = 100
MEMORY_SLACK = 1.1
FILES_SLACK = 10  # the store opens its connections as it needs them
# One in five requests meets a fault. Those of the first list let a stream get to its middle.
LATE_FAULTS = ["dies", "client reads slowly"]
FAULTS = [*LATE_FAULTS, "client leaves", "resets", "overloaded", "refuses tools", "searches for ever"]


class Soak:
    def __init__(self, sidecar):
        self.sidecar, self.bench = sidecar, sidecar.bench
        self.random = random.Random(1)
        self.asked, self.wrong = Counter(), Counter()

    def script(self, faults, **fixed):
        choose = self.random.choice
        fault = choose(faults) if self.random.random() < 0.2 else ""
        api = "chat" if fault == "refuses tools" else choose(["chat", "chat", *DIALECTS])
        stream = api != "chat" or fault == "dies" or fixed.get("hold") or choose([True, False])
        searches = 1 if fault == "searches for ever" else choose([0, 0, 1, 2])
        server = choose(["vLLM", "llama.cpp", "Ollama", "SGLang"])
        pace = {"gap_ms": choose([0, 0, 2]), "search_ms": choose([0, 20])}
        return Script(api=api, server=server, stream=stream, searches=searches, fault=fault, **pace | fixed)

    async def ask(self, script):
        self.asked[script.fault] += 1
        # A refusal is remembered for the model, so that model is one of its own.
        exchange = Exchange.prepare(script, model="no-tools" if script.fault == "refuses tools" else "m")
        try:
            if script.fault == "client leaves":
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(exchange.run(self.sidecar), self.random.uniform(0, 0.15))
                return
            slow = script.fault == "client reads slowly"
            await exchange.run(self.sidecar, (lambda: asyncio.sleep(0.1)) if slow else None)
            judge(exchange)
        except (WrongAnswer, aiohttp.ClientError, TimeoutError) as error:
            self.wrong[script.fault] += 1
            if self.wrong[script.fault] <= 3:
                print(f"{script.id}, {script.api}: {error!r}", file=sys.stderr)

    async def wave(self, streams, requests):
        """Opens all the long streams, then lets them run on while short requests come and go."""
        scripts = [self.script(LATE_FAULTS, hold=True, gap_ms=250) for _ in range(streams)]
        long_streams = asyncio.create_task(staggered(list(map(self.ask, scripts)), 3))
        await self.bench.until_held(streams)
        await self.bench.control("release")
        short = (self.script(FAULTS) for _ in range(requests - streams))

        async def work():
            for script in short:
                await self.ask(script)

        await asyncio.gather(long_streams, *(work() for _ in range(WORKERS)))

    async def outage(self):
        await self.bench.control("outage")
        scripts = [Script(searches=1, fault="every provider fails") for _ in range(OUTAGE_REQUESTS)]
        await asyncio.gather(*map(self.ask, scripts))

    async def keep_reloading(self):
        """A reload puts the broken provider back in rotation, so its faults keep coming."""
        while True:
            await asyncio.sleep(3)
            self.sidecar.process.send_signal(signal.SIGHUP)

    async def requests_open(self):
        async with self.sidecar.session.get(f"{self.sidecar.admin_url}/metrics") as reply:
            active = re.search(r"^sidecar_active_requests (\d+)", await reply.text(), re.MULTILINE)
        return int(active[1]) + (await self.bench.control())["open"]

    async def settle(self, files):
        """Hangs up, and waits for the sidecar's idle connections to expire."""

        async def settled():
            return self.sidecar.process.num_fds() <= files + FILES_SLACK

        await self.sidecar.session.close()
        self.sidecar.connect()
        with contextlib.suppress(TimeoutError):
            await until(settled, "open files to close", timeout_s=90)
        await asyncio.sleep(CHECK_EVERY_S + 1)


def judge(exchange):
    script = exchange.script
    match script.fault:
        case "resets":
            exchange.expect(exchange.status == 502)
        case "overloaded":
            exchange.expect(exchange.status == 503)
        case "dies":
            text, endings = exchange.read()
            exchange.expect(endings == ["error"] and script.answer(0).startswith(text))
        case "refuses tools" | "every provider fails":
            exchange.check(searches=0)
        case "searches for ever":
            exchange.check(WebSearch().max_searches_per_request)
        case _:
            exchange.check(script.searches)


async def run(streams, requests):
    async with open_bench() as bench:
        sidecar = await bench.start(bench.sidecar(f"{bench.backend.url}/broken"))
        soak, started = Soak(sidecar), time.monotonic()
        files, memory = sidecar.process.num_fds(), [sidecar.memory()]
        reloading = asyncio.create_task(soak.keep_reloading())
        for wave in range(WAVES):
            await soak.wave(streams, requests // WAVES)
            memory.append(sidecar.memory())
            print(f"wave {wave + 1}: {soak.wrong.total()} wrong, {memory[-1] / 1e6:.0f} MB", file=sys.stderr)
        reloading.cancel()
        await soak.outage()
        elapsed = time.monotonic() - started
        await soak.settle(files)

        still_open, files_now, memory_now = (
            await soak.requests_open(),
            sidecar.process.num_fds(),
            sidecar.memory(),
        )
        provider_faults = (await bench.control())["provider_faults"]
        status = await sidecar.stop()
        log = sidecar.log.read_text()
    tracebacks = log.count("Traceback")
    if tracebacks:
        print(log[log.index("Traceback") :][:3000], file=sys.stderr)
    by_wave = ", ".join(f"{size / 1e6:.0f}" for size in memory[1:])
    checks = [
        ("wrong or crossed answers", soak.wrong.total(), not soak.wrong),
        ("requests left open", still_open, not still_open),
        ("open files: at the start; at the end", f"{files}; {files_now}", files_now <= files + FILES_SLACK),
        (
            "memory in MB: at the start; after each wave; at the end (within 10% of wave 2)",
            f"{memory[0] / 1e6:.0f}; {by_wave}; {memory_now / 1e6:.0f}",
            memory_now <= memory[2] * MEMORY_SLACK,  # two waves fill the caches and the allocator's pools
        ),
        ("tracebacks in the log", tracebacks, not tracebacks),
        ("exit status after SIGTERM", status, status == 0),
    ]
    print(f"{soak.asked.total():,} requests in {elapsed:.0f} s, with {streams:,} streams open at once.", end=" ")
    print(f"Providers failed {provider_faults:,} calls.\n\n| Fault | Requests | Wrong |\n|---|--:|--:|")
    for fault, count in soak.asked.most_common():
        print(f"| {fault or 'none'} | {count:,} | {soak.wrong[fault]} |")
    print("\n| Check | Figure | |\n|---|---|---|")
    for label, figure, passed in checks:
        print(f"| {label} | {figure} | {'passed' if passed else 'FAILED'} |")
    return all(passed for _, _, passed in checks)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--streams", type=int, default=2000, help="open at once")
    parser.add_argument("--requests", type=int, default=50_000, help="in all")
    options = parser.parse_args()
    sys.exit(0 if uvloop.run(run(options.streams, options.requests)) else 1)
