"""What the evals share: the sidecar under test, a chat request, and the report's table."""

import re
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
from aiohttp.test_utils import unused_port

from benchmarks.process import ROOT, Process, sidecar_command
from sidecar.config import WebSearch

DEFAULT_BUDGET = WebSearch().chars_without_model
# Sources' numbers and addresses, in which an answer such as "2" would be found by accident.
REFERENCES = re.compile(r"\[\d+(?:: [^\]]*)?\]|https?://[^\s)]+")
PATIENT = aiohttp.ClientTimeout(total=900)


@asynccontextmanager
async def sidecar(upstream, engine, options, budget=DEFAULT_BUDGET, checkout=ROOT, **web_search):
    """The `sidecar` command on default settings, except for the options' and leave to read loopback pages."""
    settings = {
        "upstream": upstream,
        "web_search": {"private_hosts": ["127.0.0.1"], "evidence_chars": budget, **web_search},
        "models": {"*": {"function_calling": options.function_calling}} if options.function_calling else {},
        "integrations": {"search": {"providers": {"web": {"type": "searxng", "url": engine}}}},
    }
    with tempfile.TemporaryDirectory(prefix="sidecar-eval-") as folder:
        port, folder = unused_port(), Path(folder)
        command = sidecar_command(folder, port, unused_port(), settings)
        if checkout != ROOT:  # it may need other libraries
            command[0] = checkout / ".venv/bin/sidecar"
        process = Process("sidecar", port, command, folder, checkout=checkout)
        try:
            await process.start()
            yield process
        finally:
            await process.stop()


async def chat(session, url, model, text, **fields):
    body = {"model": model, "messages": [{"role": "user", "content": text}], "temperature": 0, **fields}
    async with session.post(url, json=body, timeout=PATIENT) as reply:
        if not reply.ok:
            raise ChatFailed(f"{reply.status}: {(await reply.text())[:300]}")
        return await reply.json()


class ChatFailed(Exception):
    pass


def share(flags):
    flags = list(flags)
    return f"{sum(flags)}/{len(flags)} ({sum(flags) / len(flags):.1%})" if flags else ""


def print_table(head, rows):
    print()
    for row in [head, ["---"] * len(head), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
