"""The main table. A case measures one proxy once, and gives its figures in seconds or bytes."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks.backend import CALL_TOKENS
from benchmarks.client import Exchange
from benchmarks.report import Figure, Target
from benchmarks.script import Script
from sidecar.store.audit import BATCH_WAIT_S

GAP_MS = 10
SEARCH_MS = 300
OURS = ("sidecar", "relay")


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable  # async, from a Server to one value for each figure
    figures: list[Figure]
    only: tuple[str, ...] = ()  # the proxies that take part; empty means all
    once: bool = False  # a second round would find the memory already taken
    fresh: bool = False  # needs a process that earlier cases have not grown


async def staggered(requests, over_s):
    async def later(index, request):
        await asyncio.sleep(over_s * index / len(requests))
        return await request

    return await asyncio.gather(*(later(index, request) for index, request in enumerate(requests)))


async def memory_at_rest(proxy):
    return [proxy.memory()]


async def cpu_per_token(proxy, streams=50, tokens=200, **shape):
    # LiteLLM stops streaming when its search tool is declared, so these requests go without it.
    exchanges = [Exchange.prepare(Script(tokens=tokens, gap_ms=GAP_MS, **shape)) for _ in range(streams)]
    before = proxy.cpu_seconds()
    await staggered([exchange.run(proxy) for exchange in exchanges], GAP_MS / 1000)
    used = proxy.cpu_seconds() - before
    proxy.check(exchanges)
    return [used / (streams * tokens)]


async def cpu_per_request(proxy, searches=0):
    exchanges = []
    before, deadline = proxy.cpu_seconds(), time.monotonic() + 0.5

    async def keep_asking():
        while time.monotonic() < deadline:
            exchanges.append(await proxy.ask(Script(stream=False, searches=searches)))

    await asyncio.gather(*(keep_asking() for _ in range(20)))
    if searches and proxy.name == "sidecar":
        await asyncio.sleep(2 * BATCH_WAIT_S)  # for the audit's last write
    used = proxy.cpu_seconds() - before
    proxy.check(exchanges)
    return [used / len(exchanges)]


def conversation(size):
    """About `size` bytes, in turns of 1 kB."""
    text = 'She said, "the café opens at six".\nThe tide had turned by then. ' * 14
    return [{"role": role, "content": text} for role in ("user", "assistant")] * (size // 2000)


async def conversation_latency(proxy):
    history = conversation(500_000)
    scripts = [Script(stream=False, min_bytes=450_000) for _ in range(40)]
    exchanges = [Exchange.prepare(script, history, tool=proxy.search_tool) for script in scripts]
    for exchange in exchanges:
        await exchange.run(proxy)
    proxy.check(exchanges)
    return [median(exchange.duration for exchange in exchanges)]


async def first_word(proxy, searches=0):
    scripts = [Script(tokens=50, gap_ms=GAP_MS, searches=searches, search_ms=SEARCH_MS) for _ in range(7)]
    exchanges = await staggered([proxy.ask(script) for script in scripts], 0.3)
    proxy.check(exchanges)
    return [median(exchange.first_word for exchange in exchanges)]


async def memory_per_stream(proxy, streams):
    before = proxy.memory()

    async def growth_while_held():
        await proxy.bench.until_held(streams)
        await asyncio.sleep(0.2)  # for the last tokens to get through
        grown = proxy.memory() - before
        await proxy.bench.control("release")
        return grown

    asking = staggered([proxy.ask(Script(hold=True)) for _ in range(streams)], 1)
    exchanges, grown = await asyncio.gather(asking, growth_while_held())
    proxy.check(exchanges)
    return [grown / streams]


def open_streams(name, streams):
    figure = Figure(f"memory for each of {streams:,} open streams", "kB", Target(100e3))
    return Case(name, partial(memory_per_stream, streams=streams), [figure], OURS, once=True, fresh=True)


# Two calls, token by token; both searches at once; the answer's first token.
SEARCHED_FLOOR = (2 * CALL_TOKENS * GAP_MS + SEARCH_MS + GAP_MS) / 1000

MAIN = [
    Case(
        "memory",
        memory_at_rest,
        [Figure("memory at rest", "MB", Target("LiteLLM", times=0.25), charted=True)],
        once=True,
    ),
    Case(
        "token",
        cpu_per_token,
        [Figure("CPU per token: 50 streams, a token each 10 ms", "µs", Target("relay"), charted=True)],
    ),
    Case(
        "searched-token",
        partial(cpu_per_token, searches=1),
        [Figure("the same, after a search, citations on", "µs", Target("relay", times=1.2))],
        OURS,
    ),
    Case(
        "request",
        cpu_per_request,
        [Figure("CPU per short request, not streamed", "µs", Target("relay", times=1.5), charted=True)],
    ),
    Case(
        "conversation",
        conversation_latency,
        [Figure("latency of a 500 kB conversation", "ms", Target("relay", times=1.5))],
    ),
    Case(
        "first-token",
        first_word,
        [Figure("first token of 50, search unused", "ms", Target("relay", plus=0.001), charted=True)],
    ),
    Case(
        "searched-first-token",
        partial(first_word, searches=2),
        [Figure("first answer token after two 300 ms searches", "ms", Target(SEARCHED_FLOOR, times=1.02))],
        ("sidecar", "LiteLLM"),
    ),
    Case(
        "searched-request",
        partial(cpu_per_request, searches=1),
        [Figure("CPU per searched request, audit included", "µs", Target("LiteLLM", times=0.05))],
        ("sidecar", "LiteLLM"),
    ),
    open_streams("stream-memory", 500),
]
