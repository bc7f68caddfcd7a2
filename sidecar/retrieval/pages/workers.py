"""The warm processes that parse pages.

Unlike a thread, a process can be killed when a hostile file makes its parser hang, and it shares neither memory
nor the interpreter lock with the streams being served. Each worker is an executor of its own, so that killing one
costs no other page. They are loky's because multiprocessing would run the program's main script again in each.
"""

import asyncio
import os
import time
from collections.abc import Coroutine
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from typing import Any

import structlog

from sidecar.evidence.page import Page
from sidecar.retrieval.pages.extract import Download, extract, prepare_worker
from sidecar.retrieval.pages.formats import Refresh, Unreadable, format_of
from sidecar.types import LookupFailed

log = structlog.get_logger()

USUAL_WORKERS = 2
MAX_WORKERS = 8
PATIENCE_S = 0.25  # another worker starts when none has finished a page for this long
MAX_PARSE_S = 3.0
GRACE_S = 0.5  # a parse that nobody waits for may go on this long, which is cheaper than a new worker
SPARE_S = 60.0  # one worker retires each time this passes, down to the usual
_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # keeps the working folder off the import path
    # Or glibc would hand each page's memory back to the kernel, which costs a third as much as parsing it.
    "MALLOC_MMAP_THRESHOLD_": str(4 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
}


class Workers:
    def __init__(self) -> None:
        self._idle: asyncio.LifoQueue[Any] = asyncio.LifoQueue()
        self._pdfs = asyncio.Semaphore(MAX_WORKERS // 2)
        self._executors: set[Any] = set()
        self._last_freed = 0.0
        self._count = 0  # includes one that is starting
        self._starting: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._retiring: asyncio.TimerHandle | None = None

    def warm(self) -> None:
        if not self._count:
            self._grow()

    async def extract(self, document: Download) -> Page:
        """Only a PDF may take long, and PDFs get half of the workers, so that slow files leave some for others."""
        if format_of(document.body, document.content_type, document.url) == "pdf":
            async with self._pdfs:
                return await self._extract(document, None)
        return await self._extract(document, MAX_PARSE_S)

    async def _extract(self, document: Download, seconds: float | None, tries: int = 2) -> Page:
        executor = await self._acquire()
        try:
            parsing: asyncio.Future[Page] = asyncio.wrap_future(executor.submit(extract, document))
        except BrokenExecutor:  # it died while idle, which is no fault of this page
            await asyncio.shield(self._spawn(self._kill(executor)))
            return await self._extract(document, seconds, tries)
        try:
            return await asyncio.wait_for(asyncio.shield(parsing), seconds)
        except (Unreadable, Refresh):
            raise
        except Exception as error:
            if tries == 1 or not isinstance(error, BrokenExecutor):  # loky takes a moment to notice a death
                raise LookupFailed("failed", "The page could not be read") from error
        finally:
            self._spawn(self._release(executor, parsing))
        return await self._extract(document, seconds, tries - 1)

    async def close(self) -> None:
        if self._retiring:
            self._retiring.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*map(self._kill, list(self._executors)))

    async def _acquire(self) -> Any:
        if self._idle.empty() and self._count < USUAL_WORKERS:
            self._grow()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PATIENCE_S):
                    return await self._idle.get()
            if not self._count:
                raise LookupFailed("failed", "The page could not be read: no parser can be started")
            if time.monotonic() - self._last_freed > PATIENCE_S:
                self._grow()

    def _free(self, executor: Any) -> None:
        self._last_freed = time.monotonic()
        self._idle.put_nowait(executor)

    async def _release(self, executor: Any, parsing: asyncio.Future[Page]) -> None:
        if not parsing.done():
            await asyncio.wait([parsing], timeout=GRACE_S)
        if parsing.cancel() or isinstance(parsing.exception(), BrokenExecutor):
            await self._kill(executor)
        else:
            self._free(executor)

    def _grow(self) -> None:
        if self._count < MAX_WORKERS and (not self._starting or self._starting.done()):
            self._count += 1
            self._starting = self._spawn(self._start())

    async def _start(self) -> None:
        try:
            executor = await asyncio.to_thread(_new_executor)
        except Exception as error:
            log.error("page_parser_not_started", error=repr(error))
            self._count -= 1
            return
        self._executors.add(executor)
        self._free(executor)
        self._retire_later()

    def _retire_later(self) -> None:
        def retire() -> None:
            if self._idle.qsize() > USUAL_WORKERS:
                self._spawn(self._kill(self._idle.get_nowait()))
            self._retire_later()

        if self._retiring:
            self._retiring.cancel()
        if self._count > USUAL_WORKERS:
            self._retiring = asyncio.get_running_loop().call_later(SPARE_S, retire)

    async def _kill(self, executor: Any) -> None:
        self._executors.discard(executor)
        self._count -= 1
        await asyncio.to_thread(executor.shutdown, kill_workers=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _new_executor() -> Any:
    """One process, ready to parse."""
    from loky import ProcessPoolExecutor

    executor = ProcessPoolExecutor(1, initializer=prepare_worker, initargs=(os.getpid(),), env=_ENVIRONMENT)
    executor.submit(int).result()
    return executor
