"""How `sidecar doctor` runs and prints its checks: one line each, with its time, and the fix for a fault."""

import asyncio
import time
from collections.abc import Awaitable

import aiohttp

from sidecar.cli.terminal import one_line, say
from sidecar.upstream import UpstreamError


class Fault(Exception):
    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(problem)
        self.fix = fix


class Caution(Fault):
    """Answers are worse for it, but the sidecar works, so the exit code stays 0."""


class Skipped(Exception):
    """The check does not apply."""


class Report:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self.faults = self.cautions = 0

    async def check(self, subject: str, check: Awaitable[str]) -> bool:
        """Prints the subject first, so a slow check shows what it waits for. False for a fault."""
        say(f"{one_line(subject):<28} ", nl=False)
        started = time.monotonic()
        fault = None
        try:
            async with asyncio.timeout(self._timeout):
                verdict, colour, detail = "ok", "green", await check
        except Skipped as reason:
            verdict, colour, detail = "skip", "yellow", str(reason)
        except Fault as found:
            fault = found
        except TimeoutError:
            fault = Fault("no answer in time", "a model that is loading may need a longer --timeout")
        except (UpstreamError, aiohttp.ClientError):
            fault = Fault("the model server dropped the connection", "look in its log; it may be out of memory")
        if isinstance(fault, Caution):
            self.cautions += 1
            verdict, colour, detail = "WARN", "yellow", str(fault)
        elif fault:
            self.faults += 1
            verdict, colour, detail = "FAIL", "red", str(fault)
        say(f"{verdict:<4}", nl=False, fg=colour, bold=True)
        say(f" {time.monotonic() - started:6.2f} s  " + detail.replace("\n", "\n    "))
        if fault and fault.fix:
            say(f"    fix: {fault.fix}", bold=True)
        return fault is None

    def conclude(self) -> bool:
        well = "All is well, apart from the warning above." if self.cautions else "All is well."
        say(f"\n{self.faults} to fix." if self.faults else f"\n{well}")
        return not self.faults
