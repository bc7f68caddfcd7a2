"""A server process under measurement: its start, its end, and what it uses. Linux only."""

import asyncio
import contextlib
import ctypes
import json
import os
import re
import signal
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import psutil

ROOT = Path(__file__).parents[1]
SIDECAR = Path(sys.executable).with_name("sidecar")
LIBC = ctypes.CDLL(None)


@dataclass(eq=False)
class Process:
    name: str
    port: int
    command: list
    folder: Path  # its home, and the place of its log
    environ: dict = field(default_factory=dict)
    checkout: Path = ROOT  # whose Python packages it runs
    headers: dict = field(default_factory=dict)  # of each request to it

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.folder / f"{self.name}.log"

    async def start(self):
        inherited = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
        environ = {**inherited, "HOME": str(self.folder), "PYTHONPATH": str(self.checkout), **self.environ}
        with self.log.open("a") as log:
            command = list(map(str, self.command))
            self.process = psutil.Popen(command, cwd=self.checkout, env=environ, stdout=log, stderr=log)
        self.connect()
        await until(self.answers, f"{self.name} to start", timeout_s=180)

    def connect(self):
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=self.headers)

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
                await asyncio.to_thread(self.process.wait, 15)
            except psutil.TimeoutExpired:
                self.process.kill()
        return self.process.wait()

    def cpu_seconds(self):
        """Of all its threads and worker processes, those that have ended included."""
        return self._total(_cpu_seconds)

    def memory(self):
        return self.process.memory_info().rss

    def memory_with_workers(self):
        return self._total(lambda process: process.memory_info().rss)

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def _total(self, measure):
        total = measure(self.process)
        for worker in self.process.children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess, OSError):  # it has just ended
                total += measure(worker)
        return total


def _cpu_seconds(process):
    """From the scheduler's nanosecond clock, because /proc counts in steps of 10 ms."""
    clock = ctypes.c_int()
    if LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise psutil.NoSuchProcess(process.pid)
    times = process.cpu_times()
    return time.clock_gettime(clock.value) + times.children_user + times.children_system


def program_of(checkout):
    """Another checkout runs from its own environment, since it may need libraries that this one lacks."""
    return SIDECAR if checkout == ROOT else checkout / ".venv/bin/sidecar"


def sidecar_command(folder, port, admin_port, settings, checkout=ROOT):
    """Writes the config file in `folder`, and gives the command that serves it."""
    config = folder / "sidecar.yaml"
    config.write_text(json.dumps(settings))
    ports = ["--port", port, "--admin-port", admin_port]
    return [program_of(checkout), "serve", "--config", config, "--data-dir", folder / "data", *ports]


def clean_up_on_sigterm():
    """Makes SIGTERM act as Ctrl-C, so that the servers that were started are stopped too."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


async def until(condition, what, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not await condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout_s} s for {what}")
        await asyncio.sleep(0.01)
