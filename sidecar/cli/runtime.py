"""What every command does around its own work: settings, logs, the event loop, and errors as messages."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

from sidecar.cli import logs
from sidecar.cli.options import Setup
from sidecar.cli.terminal import Failure
from sidecar.config import Settings
from sidecar.config.loader import ConfigError

T = TypeVar("T")


def load(setup: Setup, mcp: bool = False) -> Settings:
    try:
        return setup.settings(mcp)
    except ConfigError as error:
        raise Failure("\n  ".join(["the settings have mistakes", *error.problems])) from None


def run(work: Coroutine[Any, Any, T], log_level: str = "error") -> T:
    with logs.to_stderr(log_level):
        if sys.platform == "win32":
            return asyncio.run(work)
        import uvloop

        return uvloop.run(work)
