"""Keeps the work on a large request from holding up other clients' streams."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

LARGE_BYTES = 2**20  # parsing or encoding this much takes about two milliseconds

T = TypeVar("T")


async def in_thread_if_large(body: bytes, work: Callable[[], T]) -> T:
    """`work` must touch no shared state. It must also go in small steps, since one call into C holds Python's lock."""
    return await asyncio.to_thread(work) if len(body) > LARGE_BYTES else work()
