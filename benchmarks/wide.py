"""Inputs that the main table does not cover: other frame shapes, huge inputs, and the side doors."""

import asyncio
import itertools
import time
from functools import partial
from statistics import median

from benchmarks.cases import OURS, SIDECARS, Case, open_streams
from benchmarks.client import Exchange, WrongAnswer
from benchmarks.measures import conversation, cpu_per_token, watched_stream
from benchmarks.process import SIDECAR
from benchmarks.report import Figure, Target
from benchmarks.script import Script
from benchmarks.servers import NO_PAGES

MB = 10**6
SHAPES = {
    "chat": ["llama.cpp", "Ollama", "SGLang", "usage in each frame", "logprobs", "reasoning", "arguments"],
    "responses": ["vLLM", "llama.cpp", "reasoning", "arguments"],
    "messages": ["vLLM", "reasoning", "arguments"],
    "ollama": ["Ollama", "reasoning"],
}
# The shapes that are not named after a server, and their rows' labels.
VARIANTS = {
    "reasoning": ("reasoning", {"kind": "reasoning"}),
    "arguments": ("arguments of a client's tool", {"kind": "arguments"}),
}
ADMIN_PATHS = ["/metrics", "/", "/providers", "/models", "/audit", "/requests"]


def shape_case(api, shape):
    label, script = VARIANTS.get(shape, (shape, {"server": shape}))
    figure = Figure(f"CPU per token, {api}: {label}", "µs")
    measure = partial(cpu_per_token, tokens=100, api=api, **script)
    return Case(f"shape-{api}-{shape.split()[0].lower()}", measure, [figure], OURS)


async def beside_a_stream(proxy, work):
    """The time and memory that `work` takes, and the longest that it holds up another client's token."""
    async with watched_stream(proxy) as worst_stall:
        before, started = proxy.memory(), time.perf_counter()
        await work
        elapsed = time.perf_counter() - started
        await asyncio.sleep(0.2)
        return [elapsed, proxy.peak_memory() - before, worst_stall()]


async def large_exchange(proxy, script, history=()):
    exchange = Exchange.prepare(script, history)
    figures = await beside_a_stream(proxy, exchange.run(proxy))
    proxy.check([exchange])
    return figures


async def long_answer(proxy, tokens):
    return await large_exchange(proxy, Script(tokens=tokens, searches=1, marks=True))


async def long_conversation(proxy, size):
    return await large_exchange(proxy, Script(min_bytes=size * 9 // 10), conversation(size))


async def large_image(proxy, size):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * size}}
    history = [{"role": "user", "content": [image]}, {"role": "assistant", "content": "A harbour."}]
    return await large_exchange(proxy, Script(min_bytes=size), history)


async def large_upload(proxy, size):
    async def blocks():
        for block in itertools.repeat(bytes(MB), size // MB):
            yield block
            await asyncio.sleep(0)

    async def upload():
        async with proxy.session.post(f"{proxy.url}/v1/files", data=blocks()) as reply:
            if await reply.json() != {"bytes": size}:
                raise WrongAnswer(f"an upload of {size} bytes got {await reply.text()}")

    return await beside_a_stream(proxy, upload())


def large_case(name, label, measure, size, stall_targets=()):
    figures = [
        Figure(f"{label}: time", "ms"),
        Figure(f"{label}: added memory", "MB"),
        Figure(f"{label}: stall of another stream", "ms", stall_targets),
    ]
    return Case(f"large-{name}", lambda proxy: measure(proxy, size), figures, OURS, NO_PAGES, once=True)


async def start_up(proxy):
    await proxy.stop()
    started = time.perf_counter()
    await proxy.start()
    return [time.perf_counter() - started]


async def help_time(proxy):
    started = time.perf_counter()
    environ = {"PYTHONPATH": str(proxy.checkout)}
    process = await asyncio.create_subprocess_exec(SIDECAR, "--help", stdout=asyncio.subprocess.PIPE, env=environ)
    text, _ = await process.communicate()
    if b"serve" not in text:
        raise WrongAnswer(f"--help printed {text!r}")
    return [time.perf_counter() - started]


async def admin_times(proxy):
    async def fetch(path):
        started = time.perf_counter()
        async with proxy.session.get(proxy.admin_url + path, allow_redirects=False) as reply:
            await reply.read()
        if reply.status != 200:
            raise WrongAnswer(f"{path} got {reply.status}")
        return time.perf_counter() - started

    for _ in range(10):  # something to show
        proxy.check(await asyncio.gather(*(proxy.ask(Script(searches=2)) for _ in range(50))))
    return [median([await fetch(path) for _ in range(5)]) for path in ADMIN_PATHS]


WIDE = [
    *(shape_case(api, shape) for api, shapes in SHAPES.items() for shape in shapes),
    large_case("answer", "100,000-token answer", long_answer, 100_000),
    large_case("answer-more", "1,000,000-token answer", long_answer, 1_000_000),
    large_case("conversation", "5 MB conversation", long_conversation, 5 * MB),
    large_case("conversation-more", "50 MB conversation", long_conversation, 50 * MB, (Target(0.05),)),
    large_case("image", "20 MB image", large_image, 20 * MB),
    large_case("image-more", "95 MB image", large_image, 95 * MB),  # max_body_mb is 100
    large_case("upload", "1 GB upload", large_upload, 1000 * MB),
    large_case("upload-more", "10 GB upload", large_upload, 10_000 * MB),
    open_streams("open-streams", 2000),
    Case("start", start_up, [Figure("start-up, to the first reply", "ms")], OURS),
    Case("help", help_time, [Figure("`sidecar --help`", "ms")], SIDECARS),
    Case("admin", admin_times, [Figure(f"admin `GET {path}`", "ms") for path in ADMIN_PATHS], SIDECARS),
]
