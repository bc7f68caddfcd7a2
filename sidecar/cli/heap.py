"""The garbage collector and the allocator, set up for a long-running server."""

import asyncio
import ctypes
import gc
import platform
import sys
import time
from collections.abc import Callable

CHECK_EVERY_S = 5
BUSY_CPU_S = 1.0  # less work than this leaves nothing worth giving back

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_MMAP_THRESHOLD = -3


def tune() -> None:
    _shrink()
    gc.freeze()  # start-up's objects never die, and scanning them at each full collection would stall every stream
    # A collection stalls every stream, so keep young collections small and full ones, which scan the caches, rare.
    gc.set_threshold(3000, 1, 200)
    # Relaying a token takes the GIL several times. By default, each would wait 5 ms while another thread runs.
    sys.setswitchinterval(0.001)
    if _glibc:
        # Large buffers go back to the kernel at once, or the holes that they leave would outgrow `max_buffered_mb`.
        _glibc.mallopt(_M_MMAP_THRESHOLD, 2**20)


async def shrink_after_bursts(is_idle: Callable[[], bool]) -> None:
    """Left alone, glibc keeps what a burst of streams took, and the process looks as if it leaked."""
    shrunk_at = time.process_time()
    while True:
        await asyncio.sleep(CHECK_EVERY_S)
        if is_idle() and time.process_time() - shrunk_at > BUSY_CPU_S:
            _shrink()
            shrunk_at = time.process_time()


def _shrink() -> None:
    gc.collect()
    if _glibc:
        _glibc.malloc_trim(0)
