"""Many requests and faults at once. Every answer must be right, and nothing may leak."""

import argparse
import asyncio
import contextlib
import gzip
import io
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from statistics import median

import aiohttp
import uvloop
from msgspec.structs import replace

from benchmarks.backend import TOOL_FAULTS
from benchmarks.client import Exchange, WrongAnswer
from benchmarks.dialects import CLIENT_TOOL, DIALECTS
from benchmarks.measures import staggered
from benchmarks.script import Script
from benchmarks.servers import open_bench, until
from sidecar.cli.heap import CHECK_EVERY_S
from sidecar.cli.serve import IDLE_S
from sidecar.config import WebSearch
from sidecar.jsonio import dumps, loads

WAVES = 10
FEWEST_WAVES = 6
FILLING_WAVES = 0.4  # this share of the waves may fill the caches
WORKERS = 200
OUTAGE_REQUESTS = 100
MEMORY_SLACK = 1.05
MEMORY_LIMIT = 1536 * 2**20  # as in deploy/kubernetes
CALM_SEARCHES = 50
FILES_SLACK = 10  # the store opens its connections as it needs them
FILES_PER_WORKER = 2  # the pipes to a process that parses pages
# One in five requests meets a fault. Those of the first list let a stream get to its middle.
LATE_FAULTS = ["dies", "client reads slowly"]
TWIN = "shares a key and a first message"
FAULTS = [*LATE_FAULTS, *TOOL_FAULTS, TWIN, "client leaves", "resets", "overloaded", "searches for ever"]
CHAT = DIALECTS["chat"].path
# Each wave sends these too: the JSON of one more field, how many requests, and whether search is still offered.
ODD_BODIES = {
    "gzip bomb": (b"[%b0]" % (b"{}," * 9_000_000), 2, False),
    "nested 970 deep": (b"[" * 970 + b"]" * 970, 10, False),
    "5 MB body": (dumps("word " * 1_000_000), 25, True),
}
SILENT_CLIENTS = 100  # of each kind
OPENINGS = {
    "silent client": b"",
    "half a body": b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: 90000000\r\n\r\n{" % CHAT.encode(),
}


class Log(asyncio.Protocol):
    """The far end of the sidecar's standard error, which can stop reading."""

    async def open(self, path):
        os.mkfifo(path)
        self.text = bytearray()
        # Opened for writing too, so that it does not end before the sidecar has opened it.
        pipe = os.fdopen(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0)
        self.pipe, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: self, pipe)
        return self

    def data_received(self, data):
        self.text += data


class Soak:
    def __init__(self, sidecar):
        self.sidecar, self.bench = sidecar, sidecar.bench
        self.random = random.Random(1)
        self.asked, self.wrong = Counter(), Counter()
        self.peak_with_workers = 0

    def script(self, faults, **fixed):
        choose = self.random.choice
        fault = choose(faults) if self.random.random() < 0.2 else ""
        api = "chat" if fault in (*TOOL_FAULTS, TWIN) else choose(["chat", "chat", *DIALECTS])
        stream = api != "chat" or fault == "dies" or fixed.get("hold") or choose([True, False])
        searches = 1 if fault == "searches for ever" else choose([0, 0, 1, 2])
        server = choose(["vLLM", "llama.cpp", "Ollama", "SGLang"])
        pace = {"gap_ms": choose([0, 0, 2]), "search_ms": choose([0, 20])}
        return Script(api=api, server=server, stream=stream, searches=searches, fault=fault, **pace | fixed)

    @contextlib.contextmanager
    def counting(self, fault):
        self.asked[fault] += 1
        try:
            yield
        except (WrongAnswer, aiohttp.ClientError, TimeoutError) as error:
            self.wrong[fault] += 1
            if self.wrong[fault] <= 3:
                print(f"{fault}: {error!r}", file=sys.stderr)

    async def ask(self, script):
        # A refusal is remembered for the model, so that model is one of its own.
        exchange = Exchange.prepare(script, model="no-tools" if script.fault == "refuses tools" else "m")
        with self.counting(script.fault):
            if script.fault == TWIN:
                await self.hand_over(replace(script, searches=1, stream=True))
            elif script.fault == "client leaves":
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(exchange.run(self.sidecar), self.random.uniform(0, 0.15))
            else:
                slow = script.fault == "client reads slowly"
                judge(await exchange.run(self.sidecar, (lambda: asyncio.sleep(0.1)) if slow else None))

    async def hand_over(self, script):
        """The model searches and calls the client's tool. Only a tool's result tells this caller from the others."""
        calling = replace(script, kind="arguments")
        history = [{"role": "user", "content": "Sum up my mail"}]
        for step, call_id in ((calling, "call_0"), (script, "call_1")):
            call = {"id": call_id, "type": "function", "function": {"name": CLIENT_TOOL, "arguments": "{}"}}
            history.append({"role": "assistant", "tool_calls": [call]})
            history.append({"role": "tool", "tool_call_id": call_id, "content": step.question()})
            body = {"model": "m", "stream": True, **DIALECTS["chat"].request(calling, history)}
            exchange = await Exchange(step, dumps(body)).run(self.sidecar)
            exchange.check(searches=1)
        exchange.expect(b"web_search" not in b"".join(exchange.chunks), "its results were not kept")

    async def send_odd_body(self, fault, field, offered):
        exchange = Exchange.prepare(Script(stream=False, fault=fault))
        body, headers = b'{"extra":%b,%b' % (field, exchange.body[1:]), {}
        if fault == "gzip bomb":
            body, headers = await asyncio.to_thread(gzip.compress, body), {"Content-Encoding": "gzip"}
        with self.counting(fault):
            async with self.sidecar.session.post(
                self.sidecar.url + CHAT, data=io.BytesIO(body), headers=headers
            ) as reply:
                exchange.status, exchange.chunks = reply.status, [await reply.read()]
            if not (reply.status == 503 and "Retry-After" in reply.headers):
                exchange.check(searches=0)
                exchange.expect(("x-sidecar-boons" in reply.headers) == offered)

    async def go_silent(self, fault, opening):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.sidecar.port)
        writer.write(opening)
        with contextlib.closing(writer), self.counting(fault), contextlib.suppress(ConnectionError):
            await asyncio.wait_for(reader.read(), IDLE_S + 15)

    async def start_second_sidecar(self):
        """It shares the data folder but has no provider, so the first one's edits do not fit it."""
        session, url = self.sidecar.session, f"{self.sidecar.admin_url}/api/v1/settings"

        async def settings():
            async with session.get(url, raise_for_status=True) as reply:
                return loads(await reply.read())

        with self.counting("second sidecar"):
            *_, spare = (await settings())["integrations"]["search"]["providers"]
            edit = {"integrations": {"search": {"providers": {spare: {"enabled": False}}}}}
            (
                await session.patch(url, json=edit | {"web_search": {"redact": ["secret"]}}, raise_for_status=True)
            ).close()
            edited, second = await settings(), self.bench.sidecar(name="second")
            second.command = [word for word in second.command if not str(word).startswith("--search")]
            second.command[second.command.index("--data-dir") + 1] = self.sidecar.folder / "data"
            await (await self.bench.start(second)).stop()
            await asyncio.sleep(2)  # the first one reads the edits every second
            if await settings() != edited:
                raise WrongAnswer("the edits have changed")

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

        odd = [
            self.send_odd_body(fault, field, offered)
            for fault, (field, count, offered) in ODD_BODIES.items()
            for _ in range(count)
        ]
        await asyncio.gather(long_streams, *odd, *(work() for _ in range(WORKERS)))

    async def calm_searches(self):
        """A wave's own searches mostly fall back to snippets. These read all their pages, the broken ones too."""
        for _ in range(CALM_SEARCHES // 10):
            await asyncio.gather(*(self.ask(Script(searches=1, page_kb=100)) for _ in range(10)))

    async def memory_when_idle(self):
        """The sidecar gives memory back once it has been idle for a while."""
        await asyncio.sleep(2 * CHECK_EVERY_S)
        return self.sidecar.memory()

    async def watch_memory(self):
        while True:
            self.peak_with_workers = max(self.peak_with_workers, self.sidecar.memory_with_workers())
            await asyncio.sleep(0.2)

    async def outage(self):
        await self.bench.control("outage")
        scripts = [Script(searches=1, fault="every provider fails") for _ in range(OUTAGE_REQUESTS)]
        await asyncio.gather(*map(self.ask, scripts))

    async def keep_reloading(self):
        """A reload puts the broken provider back in rotation, so its faults keep coming."""
        while True:
            await asyncio.sleep(3)
            self.sidecar.process.send_signal(signal.SIGHUP)

    async def metric(self, name):
        async with self.sidecar.session.get(f"{self.sidecar.admin_url}/metrics") as reply:
            return int(float(re.search(rf"^sidecar_{name} (\S+)", await reply.text(), re.MULTILINE)[1]))

    def files_allowed(self, at_start):
        return at_start + FILES_SLACK + FILES_PER_WORKER * len(self.sidecar.process.children(recursive=True))

    async def settle(self, files):
        """Hangs up, and waits for the sidecar's idle connections to expire."""

        async def settled():
            return self.sidecar.process.num_fds() <= self.files_allowed(files)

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
        case fault if fault in (*TOOL_FAULTS, "every provider fails"):
            exchange.check(searches=0)
        case "searches for ever":
            exchange.check(WebSearch().max_searches_per_request)
        case _:
            exchange.check(script.searches)


def has_levelled_off(memory):
    """Compares the last waves with those just after the caches have filled. Medians ignore one odd wave."""
    filled = memory[round(len(memory) * FILLING_WAVES) :]
    half = len(filled) // 2
    return median(filled[-half:]) <= median(filled[:half]) * MEMORY_SLACK


async def run(streams, requests, waves):
    async with open_bench() as bench:
        sidecar = bench.sidecar(f"{bench.backend.url}/broken", f"{bench.backend.url}/spare")
        log = await Log().open(sidecar.log)
        await bench.start(sidecar)
        soak, started = Soak(sidecar), time.monotonic()
        files, at_start, memory = sidecar.process.num_fds(), sidecar.memory(), []
        await bench.control("break pages")
        watching = asyncio.create_task(soak.watch_memory())
        reloading = asyncio.create_task(soak.keep_reloading())
        silent = [soak.go_silent(*kind) for kind in OPENINGS.items() for _ in range(SILENT_CLIENTS)]
        meanwhile = asyncio.gather(soak.start_second_sidecar(), *silent)
        for wave in range(waves):
            if wave == waves // 2:
                log.pipe.pause_reading()
            await soak.wave(streams, requests // waves)
            log.pipe.resume_reading()
            await soak.calm_searches()
            busy, workers = sidecar.memory(), sidecar.memory_with_workers() - sidecar.memory()
            memory.append(await soak.memory_when_idle())
            sizes = f"{busy / 1e6:.0f} MB, then {memory[-1] / 1e6:.0f} MB when idle; workers {workers / 1e6:.0f} MB"
            print(f"wave {wave + 1}: {soak.wrong.total()} wrong; {sizes}", file=sys.stderr)
        watching.cancel()
        reloading.cancel()
        await soak.outage()
        elapsed = time.monotonic() - started
        await meanwhile
        await soak.settle(files)

        counts, lines_lost = await bench.control(), await soak.metric("log_lines_lost_total")
        still_open = await soak.metric("active_requests") + counts["open"]
        files_now, peak = sidecar.process.num_fds(), max(sidecar.peak_memory(), soak.peak_with_workers)
        allowed = soak.files_allowed(files)
        status = await sidecar.stop()
        log.pipe.close()
    tracebacks, crashes = log.text.count(b"Traceback"), log.text.count(b"search_crashed")
    if tracebacks:
        print(log.text[log.text.index(b"Traceback") :][:3000].decode(errors="replace"), file=sys.stderr)
    by_wave = ", ".join(f"{size / 1e6:.0f}" for size in memory)
    checks = [
        ("wrong or crossed answers", soak.wrong.total(), not soak.wrong),
        ("prompts that held another caller's results", counts["crossed"], not counts["crossed"]),
        ("log lines counted as lost, while nobody read them", lines_lost, lines_lost > 0),
        ("peak memory in MB, workers included (under Kubernetes' limit)", f"{peak / 1e6:.0f}", peak < MEMORY_LIMIT),
        ("broken pages that were served", counts["page_faults"], counts["page_faults"] > 0),
        ("requests left open", still_open, not still_open),
        ("open files: at the start; at the end; allowed", f"{files}; {files_now}; {allowed}", files_now <= allowed),
        (
            "memory in MB: at the start; after each wave (it must level off)",
            f"{at_start / 1e6:.0f}; {by_wave}",
            has_levelled_off(memory),
        ),
        ("tracebacks in the log", tracebacks, not tracebacks),
        ("lookups that crashed", crashes, not crashes),
        ("exit status after SIGTERM", status, status == 0),
    ]
    print(f"{soak.asked.total():,} requests in {elapsed:.0f} s, with {streams:,} streams open at once.", end=" ")
    print(f"Providers failed {counts['provider_faults']:,} calls.\n\n| Fault | Requests | Wrong |\n|---|--:|--:|")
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
    parser.add_argument("--waves", type=int, default=WAVES)
    options = parser.parse_args()
    if options.waves < FEWEST_WAVES:
        parser.error(f"it takes {FEWEST_WAVES} waves to tell whether memory levels off")
    sys.exit(0 if uvloop.run(run(options.streams, options.requests, options.waves)) else 1)
