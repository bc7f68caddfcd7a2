"""Runs the work of searches on the event loop, in steps so short and so few at a time that no stream waits for them.

The loop runs all that is ready before it reads a socket again. In a burst, a hundred searches would each be ready for a
millisecond's work, so they take turns.
"""

import asyncio
import time
from collections import deque
from collections.abc import Generator
from typing import TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

SLICE_S = 0.002

_queues: WeakKeyDictionary[asyncio.AbstractEventLoop, deque[asyncio.Future[None]]] = WeakKeyDictionary()


async def take_turn() -> None:
    """Comes before a step of about SLICE_S. On an idle loop it takes microseconds."""
    loop = asyncio.get_running_loop()
    queue = _queues.setdefault(loop, deque())
    if not queue:
        loop.call_soon(_admit, queue, time.perf_counter())
    queue.append(turn := loop.create_future())
    await turn


def _admit(queue: deque[asyncio.Future[None]], since: float) -> None:
    """Lets one step go on in each pass of the loop. A long pass lets more, or busy streams would starve searches."""
    now = time.perf_counter()
    for _ in range(min(len(queue), 1 + int((now - since) / (2 * SLICE_S)))):
        if not (turn := queue.popleft()).cancelled():
            turn.set_result(None)
    if queue:
        asyncio.get_running_loop().call_soon(_admit, queue, now)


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
            await take_turn()
            pause_at = time.perf_counter() + SLICE_S
