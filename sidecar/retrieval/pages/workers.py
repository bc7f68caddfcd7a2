"""The warm processes that parse pages.

Unlike a thread, a process can be killed when a hostile file makes its parser hang, its memory can be limited, and it
does not share the interpreter lock with the streams being served.

Each is a plain child process with pipes of its own, because no library's pool survives what pages do to a worker.
`concurrent.futures` and loky fail every task when one worker dies. Pebble does so when a worker dies idle or while it
receives a file. AnyIO has one pool for all sizes of worker, and runs the application's main module in each.
"""

import asyncio
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Coroutine, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from copy import copy
from typing import Any

import structlog

from sidecar.evidence.page import Page
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.pages.formats import Unreadable
from sidecar.retrieval.pages.shares import MB, Semaphores

log = structlog.get_logger()

USUAL_WORKERS = 2
MAX_WORKERS = 4
WORKER_MEMORY = 64 * MB
LARGE_WORKER_MEMORY = 256 * MB  # for one page at a time that did not fit
MAX_MEMORY = MAX_WORKERS * WORKER_MEMORY + LARGE_WORKER_MEMORY  # the manifests in deploy/ allow for this

PATIENCE_S = 0.25  # another worker starts when none has finished a page for this long
GRACE_S = 0.5  # a parse that nobody waits for may go on this long, which is cheaper than a new worker

_ENVIRONMENT = {
    "MALLOC_ARENA_MAX": "1",
    # Or glibc would hand each page's memory back to the kernel, which costs a third as much as parsing it.
    "MALLOC_MMAP_THRESHOLD_": str(4 * MB),
    "MALLOC_TRIM_THRESHOLD_": str(16 * MB),
}


class WorkerDied(Exception):
    pass


class Worker:
    """One process. Each method blocks, so it is called on a thread."""

    def __init__(self, memory_bytes: int) -> None:
        import_path = os.pathsep.join(filter(None, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "sidecar.retrieval.pages.worker", str(memory_bytes)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a parser's warnings quote the page
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": import_path},
            start_new_session=True,  # Ctrl-C is for the sidecar, which then ends its workers
        )
        self.parse(None)

    def parse(self, download: Download | None) -> Any:
        """Gives the page or its error. With None, it only waits for the process to be ready.

        Raises TimeoutError if the process ran out of time, and WorkerDied if it ended for another reason.
        """
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            if download is not None:
                pickle.dump(download, requests)
                requests.flush()
            return pickle.load(replies)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self.kill()
            if sys.platform == "linux" and self._process.returncode == -signal.SIGPROF:
                raise TimeoutError from None
            raise WorkerDied from None

    def kill(self) -> None:
        with suppress(OSError), self._process:  # the block's end closes the pipes, and waits
            self._process.kill()


class Workers:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2 * (MAX_WORKERS + 1), "page-parser")  # to talk to each, and to kill it
        self._idle: asyncio.LifoQueue[Worker] = asyncio.LifoQueue()
        self._count = 0  # includes one that is starting
        self._last_freed = 0.0
        self._cannot_start = False
        self._starting: asyncio.Task[Any] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()
        # Neither slow files nor one site's pages can hold every worker.
        self._slow_files = asyncio.Semaphore(MAX_WORKERS // 2)
        self._by_origin = Semaphores(MAX_WORKERS // 2)
        self._large_worker = asyncio.Lock()

    def warm(self) -> None:
        if not self._count:
            self._grow()

    async def extract(self, download: Download, origin: Hashable) -> Page:
        """Raises Unreadable or Refresh."""
        async with self._by_origin[origin], self._slow_files if download.is_slow() else nullcontext():
            return await self._extract(download)

    async def close(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)
        while not self._idle.empty():
            await self._kill(self._idle.get_nowait())
        self._threads.shutdown(wait=False)

    async def _extract(self, download: Download) -> Page:
        try:
            reply = None
            with suppress(WorkerDied):
                reply = await self._parse(download)
            # A parser that runs out of memory may crash, or may take the file for damaged.
            if reply is None or (isinstance(reply, Unreadable) and reply.reason == "broken"):
                reply = await self._parse_with_more_room(download)
        except WorkerDied:
            raise Unreadable("broken", "it needs too much memory, or it crashed the parser") from None
        except TimeoutError:
            raise Unreadable("broken", "it takes too long to parse") from None
        if isinstance(reply, Page):
            return reply
        raise copy(reply)  # this frame holds the reply and the file, so the reply must not get a traceback

    async def _parse(self, download: Download) -> Any:
        worker = await self._acquire()
        parsing = asyncio.wrap_future(self._threads.submit(worker.parse, download))
        try:
            return await asyncio.shield(parsing)
        finally:
            self._spawn(self._release(worker, parsing))

    async def _parse_with_more_room(self, download: Download) -> Any:
        """The large worker lives for one page, so that its memory goes back at once."""
        await self._large_worker.acquire()
        starting = asyncio.wrap_future(self._threads.submit(Worker, LARGE_WORKER_MEMORY))
        try:
            worker = await asyncio.shield(starting)
            return await asyncio.wrap_future(self._threads.submit(worker.parse, download))
        finally:
            self._spawn(self._end_large_worker(starting))

    async def _end_large_worker(self, starting: asyncio.Future[Worker]) -> None:
        try:
            with suppress(WorkerDied, OSError):
                await self._kill(await starting)
        finally:
            self._large_worker.release()

    async def _acquire(self) -> Worker:
        if self._idle.empty() and self._count < USUAL_WORKERS:
            self._grow()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_S):
                    return await self._idle.get()
            if self._cannot_start and not self._count:
                raise Unreadable("broken", "no parser can be started")
            if self._count < USUAL_WORKERS or time.monotonic() - self._last_freed > PATIENCE_S:
                self._grow()

    async def _release(self, worker: Worker, parsing: asyncio.Future[Any]) -> None:
        if not parsing.done():
            await asyncio.wait([parsing], timeout=GRACE_S)
        if parsing.cancel() or parsing.exception():
            await self._kill(worker)
            self._count -= 1
        else:
            self._free(worker)

    def _free(self, worker: Worker) -> None:
        self._last_freed = time.monotonic()
        self._idle.put_nowait(worker)

    def _grow(self) -> None:
        if self._count < MAX_WORKERS and (not self._starting or self._starting.done()):
            self._count += 1
            self._starting = self._spawn(self._start())

    async def _start(self) -> None:
        try:
            self._free(await asyncio.wrap_future(self._threads.submit(Worker, WORKER_MEMORY)))
            self._cannot_start = False
        except (WorkerDied, OSError) as error:
            log.error("page_parser_not_started", error=repr(error))
            self._cannot_start = True
            self._count -= 1

    async def _kill(self, worker: Worker) -> None:
        await asyncio.wrap_future(self._threads.submit(worker.kill))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
