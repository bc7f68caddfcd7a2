"""Each contender gives `ask`, which takes a question, and `cpu_seconds`, which counts all of its processes."""

import sys
import tempfile
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
from aiohttp.test_utils import unused_port

from benchmarks.dialects import Chat
from benchmarks.process import ROOT, SIDECAR, Process, program_of, sidecar_command
from evals import answers
from evals.harness import chat

EVIDENCE_CHARS = 4000
OURS, PATIENT, BASELINE, OPEN_WEBUI = "sidecar", "without the early stop", "baseline", "Open WebUI"


@asynccontextmanager
async def sidecar(url, program=(SIDECAR,), checkout=ROOT):
    settings = {
        "upstream": url,
        "web_search": {"private_hosts": ["127.0.0.1"], "evidence_chars": EVIDENCE_CHARS},
        "integrations": {"search": {"providers": {"web": {"type": "searxng", "url": url}}}},
    }
    with tempfile.TemporaryDirectory(prefix="sidecar-bench-") as folder:
        port, folder = unused_port(), Path(folder)
        _, *arguments = sidecar_command(folder, port, unused_port(), settings)
        process = Process("sidecar", port, [*program, *arguments], folder, checkout=checkout)
        try:
            await process.start()
            yield partial(chat, process.session, process.url + Chat.path, "m"), process.cpu_seconds
        finally:
            await process.stop()


@asynccontextmanager
async def open_webui(url):
    """It reads the same five results, where its default is three. Its embedding server counts as part of it."""
    others = set(psutil.Process().children(recursive=True))

    def cpu_seconds():
        its_own = set(psutil.Process().children(recursive=True)) - others
        return sum(sum(process.cpu_times()[:4]) for process in its_own)

    async with answers.open_webui(
        url, url, SimpleNamespace(model="m", max_tokens=200), WEB_SEARCH_RESULT_COUNT="5"
    ) as ask:
        yield ask, cpu_seconds


def contenders(options):
    chosen = {OURS: sidecar, PATIENT: partial(sidecar, program=(sys.executable, "-m", f"{__package__}.patient"))}
    if options.baseline:
        checkout = options.baseline.resolve()
        chosen[BASELINE] = partial(sidecar, program=(program_of(checkout),), checkout=checkout)
    if options.peers:
        chosen[OPEN_WEBUI] = open_webui
    return chosen
