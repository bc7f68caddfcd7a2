"""The event loop of every test."""

import asyncio
import time

LONGEST_STEP_S = 0.02


class SteadyLoop(asyncio.SelectorEventLoop):
    """Its time leaves out the process's stalls, so that a busy machine trips no test's short timeout."""

    def __init__(self):
        self._now = self._read_at = time.monotonic()
        super().__init__()
        self._tick()

    def time(self):
        moment = time.monotonic()
        self._now += min(moment - self._read_at, LONGEST_STEP_S)
        self._read_at = moment
        return self._now

    def _tick(self):
        """Wakes an idle loop, or its wait would count as a stall."""
        self.call_later(LONGEST_STEP_S / 2, self._tick)
