"""Writes records in the background, many to a statement, so that no answer waits for the database."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import Generic, TypeVar

import structlog

from sidecar.store.errors import StoreDown

BATCH = 200

Record = TypeVar("Record")

log = structlog.get_logger()


class BatchWriter(Generic[Record]):
    def __init__(
        self, what: str, write: Callable[[list[Record]], Awaitable[None]], max_queued: int, wait_s: float
    ) -> None:
        """While the store is down, up to `max_queued` records wait. The log names any others as `what`.

        `wait_s` is the pause between two writes.
        """
        self._wait_s = wait_s
        self._what = what
        self._write = write
        self._max_queued = max_queued
        self._queue: deque[Record] = deque()
        self._queued = asyncio.Event()
        self._flushing = asyncio.Lock()
        self._dropped = 0

    @property
    def waiting(self) -> int:
        return len(self._queue)

    def add(self, record: Record) -> None:
        if len(self._queue) < self._max_queued:
            self._queue.append(record)
            self._queued.set()
        else:
            self._dropped += 1

    async def keep_writing(self) -> None:
        while True:
            await self._queued.wait()
            await self.flush()
            await asyncio.sleep(self._wait_s)  # under load, records gather into batches

    async def flush(self) -> None:
        # Cancelled between writing a batch and taking it off the queue, it would write the batch twice.
        await asyncio.shield(self._write_queued())

    async def close(self) -> None:
        await self.flush()
        self._dropped += len(self._queue)
        self._report_dropped()

    async def _write_queued(self) -> None:
        async with self._flushing:
            with suppress(StoreDown):  # the records wait for the store's return
                for _ in range(0, len(self._queue), BATCH):
                    await self._write_batch()
                self._report_dropped()
            if not self._queue:
                self._queued.clear()

    async def _write_batch(self) -> None:
        batch = list(islice(self._queue, BATCH))
        await self._write(batch)
        for _ in batch:
            self._queue.popleft()

    def _report_dropped(self) -> None:
        if self._dropped:
            log.error(f"{self._what} were lost while the store was down", count=self._dropped)
            self._dropped = 0
