import asyncio
import os
import re
import socket
import sys

import aiohttp
import pytest
from aiohttp import web

from sidecar.cli import standins


@pytest.fixture
async def standin(aiohttp_server, monkeypatch):
    """The demo's model and search, without their pauses."""
    monkeypatch.setattr(standins, "WORD_DELAY_S", 0)
    monkeypatch.setattr(standins, "SEARCH_DELAY_S", 0)
    return str((await aiohttp_server(standins.create_standins())).make_url(""))


@pytest.fixture
def server_of(aiohttp_server):
    async def start(handlers):
        app = web.Application()
        for path, handler in handlers.items():
            app.router.add_route("*", path, handler)
        return str((await aiohttp_server(app)).make_url(""))

    return start


@pytest.fixture
def closed_url():
    with socket.socket() as held:  # bound but not listening, so it refuses
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def busy_port():
    with socket.create_server(("127.0.0.1", 0)) as held:
        yield held.getsockname()[1]


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
async def launch(tmp_path):
    """Runs the real command, on free ports."""
    processes = []

    async def launch(*arguments, **variables):
        environ = {name: value for name, value in os.environ.items() if not name.startswith("SIDECAR_")}
        environ |= {"SIDECAR_PORT": "0", "SIDECAR_ADMIN_PORT": "0", "SIDECAR_DATA_DIR": str(tmp_path)}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
        command = [sys.executable, "-m", "sidecar", *arguments]
        processes.append(await asyncio.create_subprocess_exec(*command, env=environ | variables, **pipes))
        return processes[-1]

    yield launch
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()


def replying(body, status=200):
    async def handler(request):
        if isinstance(body, str):
            return web.Response(text=body, status=status, content_type="text/event-stream")
        return web.json_response(body, status=status)

    return handler


async def announced(process):
    """The start-up summary, and from it the proxy's and the admin's URL."""
    summary = (await process.stdout.readuntil(b"to finish\n")).decode()
    return summary, *re.findall(r"^(?:Clients|Admin) +(http://[\d.:]+)", summary, re.MULTILINE)
