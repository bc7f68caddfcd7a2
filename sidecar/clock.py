"""The time, for all that expires: limits, cooldowns, tokens and remembered facts.

The app factory passes one clock to everything, so a test can move time by passing its own. Timeouts go by the event
loop's clock instead, and durations are measured with `time.perf_counter`.
"""

import asyncio
import time


class Clock:
    def time(self) -> float:
        """Unix time, for what is stored or shown. It can be put back."""
        return time.time()

    def monotonic(self) -> float:
        """For spans within this process. It never goes back."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


SYSTEM_CLOCK = Clock()
