"""The processes under test, and what they use. Linux only."""

import asyncio
import contextlib
import ctypes
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

import aiohttp
import psutil
from aiohttp.test_utils import unused_port

from benchmarks.client import Exchange

ROOT = Path(__file__).parents[1]
SIDECAR = Path(sys.executable).with_name("sidecar")
KEY = f"sk-{secrets.token_hex(32)}"  # every client's key, LiteLLM's master key and the admin token
PACKAGES = {"litellm": "litellm[proxy]==1.108.*", "vllm-router": "vllm-router==0.1.17"}

LITELLM_OFFLINE = [
    "LITELLM_LOCAL_MODEL_COST_MAP",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS",
    "LITELLM_TELEMETRY_DISABLED",
]
LITELLM_CONFIG = """
model_list: [{model_name: m, litellm_params: {model: openai/m, api_base: "BACKEND/v1", api_key: none}}]
search_tools: [{search_tool_name: web, litellm_params: {search_provider: searxng, api_base: "BACKEND"}}]
litellm_settings:
  callbacks: [websearch_interception]
  websearch_interception_params: {enabled_providers: [openai], search_tool_name: web}
"""
NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid;
events { worker_connections 8192; }
http {
  access_log off; client_max_body_size 0;
  client_body_temp_path tmp; proxy_temp_path tmp;
  fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  upstream model { server BACKEND; keepalive 100; }
  server {
    listen 127.0.0.1:PORT;
    location / {
      proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection "";
      proxy_buffering off; proxy_request_buffering off;
    }
  }
}
"""


@dataclass
class Server:
    name: str
    port: int
    command: list
    bench: "Bench"
    environ: dict = field(default_factory=dict)
    searches: bool = False
    search_tool: str = ""  # what a client must declare to be offered search
    admin_url: str = ""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.bench.folder / f"{self.name}.log"

    async def start(self):
        inherited = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
        environ = {**inherited, "HOME": str(self.bench.folder), **self.environ}
        with self.log.open("a") as log:
            command = map(str, self.command)
            self.process = psutil.Popen(list(command), cwd=ROOT, env=environ, stdout=log, stderr=log)
        self.connect()
        await until(self.answers, f"{self.name} to start", timeout_s=180)

    def connect(self):
        headers = {"Authorization": f"Bearer {KEY}"}
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers)

    async def answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.name} has exited:\n{self.log.read_text()[-2000:]}")
        with contextlib.suppress(aiohttp.ClientError):
            async with self.session.get(f"{self.url}/v1/models") as reply:
                return reply.ok
        return False

    async def stop(self):
        """Gives the exit status."""
        await self.session.close()
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(15)
            except psutil.TimeoutExpired:
                self.process.kill()
        return self.process.wait()

    def cpu_seconds(self):
        """Of all its threads, from the scheduler's nanosecond clock: /proc counts in steps of 10 ms."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def memory(self):
        return self.process.memory_info().rss

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    async def ask(self, script):
        return await Exchange.prepare(script, tool=self.search_tool).run(self)

    def check(self, exchanges):
        for exchange in exchanges:
            exchange.check(exchange.script.searches if self.searches else 0)
            exchange.expect(exchange.offered or self.name != "sidecar")  # merely relaying would flatter it


class Bench:
    """The stand-in backend, and the proxies that can be put in front of it."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        port = unused_port()
        self.backend = Server("backend", port, [sys.executable, "-m", "benchmarks.backend", port], self)

    async def start(self, server):
        self.stack.push_async_callback(server.stop)
        await server.start()
        return server

    async def control(self, order="count"):
        async with self.backend.session.post(f"{self.backend.url}/control/{order}") as reply:
            return await reply.json()

    async def until_held(self, streams):
        async def all_held():
            return (await self.control())["held"] >= streams

        await until(all_held, f"{streams} open streams")

    def sidecar(self, *more_search_urls):
        port, admin_port = unused_port(), unused_port()
        command = [SIDECAR, "serve", "--upstream", self.backend.url, "--data-dir", self.folder / "data"]
        command += ["--port", port, "--admin-port", admin_port]
        command += [f"--search={url}" for url in (self.backend.url, *more_search_urls)]
        environ, admin_url = {"SIDECAR_ADMIN_TOKEN": KEY}, f"http://127.0.0.1:{admin_port}"
        return Server("sidecar", port, command, self, environ, searches=True, admin_url=admin_url)

    def relay(self):
        port = unused_port()
        return Server("relay", port, [sys.executable, "-m", "benchmarks.relay", port, self.backend.url], self)

    def litellm(self):
        port, config = unused_port(), self.folder / "litellm.yaml"
        config.write_text(LITELLM_CONFIG.replace("BACKEND", self.backend.url))
        command = [installed("litellm"), "--config", config, "--host", "127.0.0.1", "--port", port]
        environ = dict.fromkeys(LITELLM_OFFLINE, "True") | {"LITELLM_MASTER_KEY": KEY}
        return Server("LiteLLM", port, command, self, environ, searches=True, search_tool="litellm_web_search")

    def vllm_router(self):
        port = unused_port()
        command = [installed("vllm-router"), "--worker-urls", self.backend.url, "--policy", "round_robin"]
        command += ["--host", "127.0.0.1", "--port", port]
        command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", unused_port()]
        return Server("vllm-router", port, command, self)

    def nginx(self):
        program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        if not program:
            sys.exit("--peers needs nginx: install it with your system's package manager")
        port, config = unused_port(), self.folder / "nginx.conf"
        backend = f"127.0.0.1:{self.backend.port}"
        config.write_text(NGINX_CONFIG.replace("BACKEND", backend).replace("PORT", str(port)))
        return Server("nginx", port, [program, "-p", self.folder, "-e", "stderr", "-c", config], self)


@contextlib.asynccontextmanager
async def open_bench():
    _, most_files = getrlimit(RLIMIT_NOFILE)
    setrlimit(RLIMIT_NOFILE, (most_files, most_files))
    async with contextlib.AsyncExitStack() as stack:
        bench = Bench(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-bench-"))), stack)
        await bench.start(bench.backend)
        yield bench


def installed(name):
    """A peer's command, from a virtual environment of its own."""
    venv = ROOT / ".parts" / name
    if not (venv / "bin" / name).exists():
        print(f"Installing {PACKAGES[name]} in {venv}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "-q", PACKAGES[name]], check=True)
    return venv / "bin" / name


async def until(condition, what, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not await condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        await asyncio.sleep(0.01)
