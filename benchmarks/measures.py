"""How each figure is taken. A measure drives one proxy once, checks its answers, and gives seconds or bytes."""

import asyncio
import contextlib
import itertools
import time
from statistics import median

from benchmarks.client import Exchange
from benchmarks.script import NO_PAGE_TEXT, Script

GAP_MS = 10  # between tokens
SEARCH_MS = 300
PAGE_MS = 100
AUDIT_WAIT_S = 0.5  # longer than the store holds a batch of audit events or traces


async def staggered(requests, over_s):
    async def later(index, request):
        await asyncio.sleep(over_s * index / len(requests))
        return await request

    return await asyncio.gather(*(later(index, request) for index, request in enumerate(requests)))


async def memory_at_rest(proxy):
    return [proxy.memory_with_workers()]


async def cpu_per_token(proxy, streams=50, tokens=200, **shape):
    # LiteLLM stops streaming when its search tool is declared, so these requests go without it.
    exchanges = [Exchange.prepare(Script(tokens=tokens, gap_ms=GAP_MS, **shape)) for _ in range(streams)]
    before = proxy.cpu_seconds()
    await staggered([exchange.run(proxy) for exchange in exchanges], GAP_MS / 1000)
    used = proxy.cpu_seconds() - before
    proxy.check(exchanges)
    return [used / (streams * tokens)]


async def cpu_per_cited_token(proxy, api, streams, tokens):
    """For the whole request, search included; and for the tokens after a pause in mid-answer."""
    gap_ms = GAP_MS if tokens <= 200 else 2
    shape = {"api": api, "tokens": tokens, "gap_ms": gap_ms, "searches": 1, "marks": True, "hold": True}
    exchanges = [Exchange.prepare(Script(**shape)) for _ in range(streams)]

    async def cpu_at_the_pause():
        await proxy.bench.until_held(streams)
        await asyncio.sleep(AUDIT_WAIT_S)
        used = proxy.cpu_seconds()
        await proxy.bench.control("release")
        return used

    start = proxy.cpu_seconds()
    asking = staggered([exchange.run(proxy) for exchange in exchanges], gap_ms / 1000)
    _, middle = await asyncio.gather(asking, cpu_at_the_pause())
    end = proxy.cpu_seconds()
    proxy.check(exchanges)
    return [(end - start) / (streams * tokens), (end - middle) / (streams * tokens / 2)]


async def cpu_per_request(proxy, searches=0):
    exchanges = []
    before, deadline = proxy.cpu_seconds(), time.monotonic() + 0.5

    async def keep_asking():
        while time.monotonic() < deadline:
            exchanges.append(await proxy.ask(Script(stream=False, searches=searches)))

    await asyncio.gather(*(keep_asking() for _ in range(20)))
    if proxy.is_sidecar:
        await asyncio.sleep(AUDIT_WAIT_S)
    used = proxy.cpu_seconds() - before
    proxy.check(exchanges)
    return [used / len(exchanges)]


def conversation(size):
    """About `size` bytes, in turns of 1 kB."""
    text = 'She said, "the café opens at six".\nThe tide had turned by then. ' * 14
    return [{"role": role, "content": text} for role in ("user", "assistant")] * (size // 2000)


async def conversation_latency(proxy):
    return await latency(proxy, conversation(500_000), stream=False, min_bytes=450_000)


async def later_turn_latency(proxy, api, number):
    """Each earlier turn searched, and comes back as the client got it, with its links and any search marker."""
    history = []
    for _ in range(number - 1):
        script = Script(api=api, tokens=200, searches=1, marks=True)
        exchange = await Exchange.prepare(script, history).run(proxy)
        proxy.check([exchange])
        answer = {"role": "assistant", "content": exchange.read()[0]}
        if api == "chat" and (markers := exchange.read("reasoning")[0]):
            answer["reasoning_content"] = markers
        history += [{"role": "user", "content": script.question()}, answer]
    return await latency(proxy, history, api=api, stream=api != "chat")


async def latency(proxy, history, **shape):
    exchanges = [Exchange.prepare(Script(**shape), history, tool=proxy.search_tool) for _ in range(40)]
    for exchange in exchanges:
        await exchange.run(proxy)
    proxy.check(exchanges)
    return [median(exchange.duration for exchange in exchanges)]


async def first_word(proxy, searches=0):
    scripts = [Script(tokens=50, gap_ms=GAP_MS, searches=searches, search_ms=SEARCH_MS) for _ in range(7)]
    exchanges = await staggered([proxy.ask(script) for script in scripts], 0.3)
    proxy.check(exchanges)
    return [median(exchange.first_word for exchange in exchanges)]


async def first_word_with_pages(proxy, **shape):
    pace = {"gap_ms": GAP_MS, "search_ms": SEARCH_MS, "page_ms": PAGE_MS}
    await warm_up_pages(proxy, shape["page_kb"])
    exchanges = [await proxy.ask(Script(tokens=3, searches=1, needs_pages=True, **pace, **shape)) for _ in range(3)]
    proxy.check(exchanges)
    return [median(exchange.first_word for exchange in exchanges)]


async def warm_up_pages(proxy, page_kb):
    """Starts the sidecar's workers, and has the stand-in make its pages."""
    await proxy.ask(Script(searches=1, page_kb=page_kb))


@contextlib.asynccontextmanager
async def watched_stream(server):
    """Another client's stream. Gives a function that tells the longest that a token has been late."""
    witness = Exchange.prepare(Script(tokens=30_000, gap_ms=GAP_MS))
    watching = asyncio.create_task(witness.run(server))
    await asyncio.sleep(0.2)
    started = time.perf_counter()

    def worst_stall():
        arrivals = [*witness.arrivals, time.perf_counter()]
        return max(later - at for at, later in itertools.pairwise(arrivals) if later > started) - GAP_MS / 1000

    try:
        yield worst_stall
    finally:
        watching.cancel()


async def stall_during_searches(proxy, rate, page_kb, seconds=2):
    await warm_up_pages(proxy, page_kb)
    pace = {"gap_ms": GAP_MS, "search_ms": SEARCH_MS, "page_ms": PAGE_MS}
    scripts = [Script(searches=1, page_kb=page_kb, needs_pages=True, **pace) for _ in range(rate * seconds)]
    async with watched_stream(proxy) as through, watched_stream(proxy.bench.backend) as bypassing:
        before = proxy.cpu_seconds()
        exchanges = await staggered([proxy.ask(script) for script in scripts], seconds)
        figures = [through(), bypassing(), (proxy.cpu_seconds() - before) / len(scripts)]
    in_time = sum(exchange.had_pages() for exchange in exchanges) / len(exchanges)
    for exchange in exchanges:  # under overload, the sidecar rightly answers from the snippets
        exchange.chunks = [chunk.replace(NO_PAGE_TEXT.encode(), b"") for chunk in exchange.chunks]
    proxy.check(exchanges)
    return [*figures, proxy.memory_with_workers(), in_time, median(exchange.first_word for exchange in exchanges)]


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
