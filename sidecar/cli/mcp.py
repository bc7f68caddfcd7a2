"""`sidecar mcp`: the tools over standard input and output, with no port and no model server."""

import asyncio
import os
import secrets

from aiohttp import web
from msgspec.structs import replace

from sidecar.app import create_app
from sidecar.cli import runtime
from sidecar.cli.options import Setup
from sidecar.cli.serve import catch_signals
from sidecar.cli.terminal import Failure
from sidecar.diagnostics import settings_problems
from sidecar.server.mcp import sdk
from sidecar.server.mcp.tools import McpTools
from sidecar.services import SERVICES
from sidecar.store import StoreError
from sidecar.types import Caller

AGENT = Caller(project="sidecar mcp")


async def serve(setup: Setup) -> None:
    """It shares the server's store, so quotas count, edits apply, and its calls show on the admin pages."""
    signals = catch_signals()
    configured = runtime.load(replace(setup, upstream="http://unused.invalid"))
    app = create_app(configured, data_dir=setup.data_dir)
    services = app[SERVICES]
    services.store.sweeps = False  # a server on the same store may keep its audit log for longer
    runner = web.AppRunner(app)  # it starts the services. With no site, it listens nowhere
    try:
        await runner.setup()
    except StoreError as error:
        raise Failure(str(error)) from None
    try:
        settings = services.live.current
        if services.live.loaded and not settings.can_search:
            raise Failure("\n".join(problem.line for problem in settings_problems(settings)))
        # Other agents may share the store, and must not open the private pages that this one's searches found.
        tools = McpTools(services, AGENT, credentials=(secrets.token_hex(),))
        serving, signalled = asyncio.create_task(sdk.serve_stdio(tools)), asyncio.create_task(signals.get())
        await asyncio.wait([serving, signalled], return_when=asyncio.FIRST_COMPLETED)
        serving.cancel()
    finally:
        await runner.cleanup()
    if signalled.done():
        os._exit(0)  # a normal exit would wait for the SDK's thread, which is blocked on standard input
    serving.result()
