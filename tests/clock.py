import asyncio
import time

from sidecar.clock import Clock


class MovableClock(Clock):
    """Runs like the system's clock, until a test moves or stops it."""

    def __init__(self):
        self._running = True
        self._time_offset = 0.0
        self._monotonic_offset = 0.0
        self._sleepers = []

    @property
    def sleepers(self):
        return len(self._sleepers)

    def time(self):
        return self._time_offset + (time.time() if self._running else 0)

    def monotonic(self):
        return self._monotonic_offset + (time.monotonic() if self._running else 0)

    async def sleep(self, seconds):
        until = self.monotonic() + seconds
        while self.monotonic() < until:
            moved = asyncio.get_running_loop().create_future()
            self._sleepers.append(moved)
            await asyncio.wait([moved], timeout=until - self.monotonic() if self._running else None)

    def advance(self, seconds):
        self._time_offset += seconds
        self._monotonic_offset += seconds
        while self._sleepers:
            self._sleepers.pop(0).set_result(None)

    def set(self, moment):
        """Sets the time of day, as an operator can. The monotonic time is not moved."""
        self._time_offset += moment - self.time()

    def stop(self):
        """From now on only `advance` and `set` move it. It stops on a whole second, so sums are exact."""
        self._time_offset, self._monotonic_offset = self.time() // 1 + 1, self.monotonic() // 1 + 1
        self._running = False
