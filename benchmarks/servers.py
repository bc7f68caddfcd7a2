"""The proxies under test, and the stand-in behind them."""

import contextlib
import secrets
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from resource import RLIMIT_NOFILE, getrlimit, setrlimit

from aiohttp.test_utils import unused_port

from benchmarks.client import SEARCH_FIRST_MODEL, Exchange
from benchmarks.process import ROOT, Process, sidecar_command, until
from benchmarks.script import SITES
from tests.real import parts

KEY = f"sk-{secrets.token_hex(32)}"  # every client's key, LiteLLM's master key and the admin token

# The sidecar's settings. On the defaults it offers to read pages, and refuses the stand-in's as private.
DEFAULTS = {}
NO_PAGES = {"web_search": {"read_pages": False}}
READ_PAGES = {"web_search": {"private_hosts": SITES}}
SEARCH_FIRST = READ_PAGES | {"models": {SEARCH_FIRST_MODEL: {"web_search": "always"}}}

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


@dataclass(eq=False, kw_only=True)
class Server(Process):
    """A process that takes scripted questions."""

    bench: "Bench"
    searches: bool = False
    search_tool: str = ""  # what a client must declare to be offered search
    admin_url: str = ""

    @property
    def is_sidecar(self):
        return bool(self.admin_url)

    async def ask(self, script):
        return await Exchange.prepare(script, tool=self.search_tool).run(self)

    def check(self, exchanges):
        for exchange in exchanges:
            # A baseline may be older than links.
            exchange.check(exchange.script.searches if self.searches else 0, links=self.name == "sidecar")
            exchange.expect(exchange.offered or not self.is_sidecar, "it was merely relayed")


class Bench:
    """The stand-in backend, and the proxies that can be put in front of it."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        port = unused_port()
        self.backend = self.server("backend", port, [sys.executable, "-m", "benchmarks.backend", port])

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

    def server(self, name, port, command, **fields):
        fields = {"folder": self.folder, "headers": {"Authorization": f"Bearer {KEY}"}} | fields
        return Server(name, port, command, bench=self, **fields)

    def sidecar(self, *more_search_urls, settings=READ_PAGES, name="sidecar", checkout=ROOT):
        port, admin_port, folder = unused_port(), unused_port(), Path(tempfile.mkdtemp(dir=self.folder))
        command = sidecar_command(folder, port, admin_port, {"upstream": self.backend.url, **settings}, checkout)
        command += [f"--search={url}" for url in (self.backend.url, *more_search_urls)]
        fields = {"environ": {"SIDECAR_ADMIN_TOKEN": KEY}, "admin_url": f"http://127.0.0.1:{admin_port}"}
        return self.server(name, port, command, folder=folder, checkout=checkout, searches=True, **fields)

    def relay(self):
        port = unused_port()
        return self.server("relay", port, [sys.executable, "-m", "benchmarks.relay", port, self.backend.url])

    def litellm(self):
        port, config = unused_port(), self.folder / "litellm.yaml"
        config.write_text(LITELLM_CONFIG.replace("BACKEND", self.backend.url))
        command = [parts.litellm(), "--config", config, "--host", "127.0.0.1", "--port", port]
        environ = dict.fromkeys(LITELLM_OFFLINE, "True") | {"LITELLM_MASTER_KEY": KEY}
        return self.server("LiteLLM", port, command, environ=environ, searches=True, search_tool="litellm_web_search")

    def vllm_router(self):
        port = unused_port()
        command = [parts.vllm_router(), "--worker-urls", self.backend.url, "--policy", "round_robin"]
        command += ["--host", "127.0.0.1", "--port", port]
        command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", unused_port()]
        return self.server("vllm-router", port, command)

    def nginx(self):
        program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
        if not program:
            sys.exit("--peers needs nginx: install it with your system's package manager")
        port, config = unused_port(), self.folder / "nginx.conf"
        backend = f"127.0.0.1:{self.backend.port}"
        config.write_text(NGINX_CONFIG.replace("BACKEND", backend).replace("PORT", str(port)))
        return self.server("nginx", port, [program, "-p", self.folder, "-e", "stderr", "-c", config])


@contextlib.asynccontextmanager
async def open_bench():
    _, most_files = getrlimit(RLIMIT_NOFILE)
    setrlimit(RLIMIT_NOFILE, (most_files, most_files))
    async with contextlib.AsyncExitStack() as stack:
        bench = Bench(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-bench-"))), stack)
        await bench.start(bench.backend)
        yield bench
