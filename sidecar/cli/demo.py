"""`sidecar demo`: the real sidecar between the two stand-ins."""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from yarl import URL

from sidecar.cli import ask, serve
from sidecar.cli.options import Listening
from sidecar.cli.standins import MODEL, MODEL_WITHOUT_TOOLS, create_standins
from sidecar.cli.terminal import say
from sidecar.config import Settings

LOOPBACK = "127.0.0.1"
QUESTION = "What is the latest Zorblax release?"
# A round of these moves every metric. `{}` is the round's number, which gets a query past the cache.
TRAFFIC = [
    (MODEL, QUESTION),
    (MODEL, QUESTION),
    (MODEL, "Who won marathon number {}?"),
    (MODEL, "Hello"),
    (MODEL, "Invent a link about Zorblax build {}"),
    (MODEL, "Tell me everything about Zorblax {}"),
    (MODEL, "What is on the intranet?"),
    (MODEL, "Read {site}/staff"),  # which `blocked_domains` forbids
    (MODEL, "Search for Zorblax again and again"),
    (MODEL, "sk-" + "a1B2" * 12),  # nothing is left of it after redaction, so it is blocked
    (MODEL, "Pretend to be overloaded"),
    (MODEL_WITHOUT_TOOLS, QUESTION),
]
TRAFFIC_PAUSE_S = 1


async def answer_once() -> None:
    async with _sidecar(Listening(LOOPBACK, 0, LOOPBACK, 0), None, with_trouble=False) as running:
        say(f"> {QUESTION}", bold=True)
        await ask.ask(QUESTION, str(running.url), MODEL)
    say("\nFor a real model: sidecar serve --upstream http://127.0.0.1:11434 --search tavily", dim=True)


async def stay_up(listening: Listening, data_dir: Path | None, grace_period: float, traffic: bool) -> None:
    signals = serve.catch_signals()
    async with _sidecar(listening, data_dir, with_trouble=True) as running:
        say(f'Try: sidecar ask --url {running.url} "{QUESTION}"')
        say("The provider `broken` fails on purpose, and `metered` soon runs out of quota.\n")
        sending = asyncio.create_task(_send_traffic(running.url)) if traffic else None
        await serve.run_until_stopped(running, signals, grace_period)
        if sending:
            sending.cancel()


@asynccontextmanager
async def _sidecar(listening: Listening, data_dir: Path | None, *, with_trouble: bool) -> AsyncIterator[serve.Running]:
    say("Demo: the sidecar is real. The model, the search and its pages are stand-ins, and their facts are invented.\n")
    os.environ["no_proxy"] = LOOPBACK  # an outbound proxy could not reach the stand-ins
    with TemporaryDirectory(prefix="sidecar-demo-") as scratch:
        async with serve.listen(create_standins(), LOOPBACK, 0) as (_, url):
            settings = _settings(url, with_trouble)
            async with serve.start(settings, listening, data_dir or Path(scratch), lambda: settings) as running:
                yield running


def _settings(url: URL, with_trouble: bool) -> Settings:
    providers = {"stand-in": {"type": "searxng", "url": str(url)}}
    if with_trouble:
        providers["broken"] = {"type": "searxng", "url": str(url / "broken")}
        providers["metered"] = {"type": "searxng", "url": str(url), "quota": "20/minute"}
    return Settings.model_validate(
        {
            "upstream": str(url),
            # The stand-in pages are on loopback.
            "web_search": {"private_hosts": [LOOPBACK], "blocked_domains": [f"{LOOPBACK}/staff"]},
            "integrations": {"search": {"providers": providers}},
            "users": {"rate_limit": "unlimited"},
        }
    )


async def _send_traffic(url: URL) -> None:
    async def send(model: str, question: str, stream: bool) -> None:
        body = {"model": model, "messages": [{"role": "user", "content": question}], "stream": stream}
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("POST", url / "v1/chat/completions", json=body) as response:
                await response.read()

    for number in itertools.count(1):
        stream = number % 4 != 0
        await asyncio.gather(*(send(model, question.format(number, site=url), stream) for model, question in TRAFFIC))
        await asyncio.sleep(TRAFFIC_PAUSE_S)
