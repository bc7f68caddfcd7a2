"""Runs a long computation on the event loop, in slices so short that no stream waits for them."""

import asyncio
import time
from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

SLICE_S = 0.002


async def run_in_slices(steps: Generator[None, None, T]) -> T:
    """`steps` yields wherever it may be paused, and returns its result."""
    pause_at = time.perf_counter() + SLICE_S
    while True:
        try:
            next(steps)
        except StopIteration as finished:
            result: T = finished.value
            return result
        if time.perf_counter() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.perf_counter() + SLICE_S
