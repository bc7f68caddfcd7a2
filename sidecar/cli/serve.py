"""`sidecar serve`: the two listeners, from start-up through reloads to a graceful end."""

import asyncio
import errno
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import structlog
from aiohttp import web
from msgspec import Struct
from yarl import URL

from sidecar.app import create_admin_app, create_app
from sidecar.cli import banner, heap
from sidecar.cli.options import Listening
from sidecar.cli.terminal import Failure
from sidecar.config import Settings
from sidecar.config.loader import ConfigError
from sidecar.server.middleware import stall_middleware
from sidecar.services import SERVICES, Services
from sidecar.store import StoreError
from sidecar.upstream import is_loopback

BACKLOG = 8192  # the kernel lowers it to its own limit
READ_AHEAD = 2**16  # a connection that waits for room buffers twice this, outside `max_buffered_mb`
IDLE_S = 65  # for a request's headers to arrive; load balancers keep an idle connection for 60 s
log = structlog.get_logger()


class Running(Struct, frozen=True):
    services: Services
    url: URL
    admin_url: URL
    site: web.TCPSite


async def serve(
    settings: Settings,
    listening: Listening,
    data_dir: Path | None,
    grace_period: float,
    reread: Callable[[], Settings],
) -> None:
    signals = catch_signals()
    async with start(settings, listening, data_dir, reread) as running:
        await run_until_stopped(running, signals, grace_period)


def catch_signals() -> asyncio.Queue[int]:
    """Call it before start-up, so that an early signal waits its turn and does not kill the process."""
    signals: asyncio.Queue[int] = asyncio.Queue()
    if sys.platform != "win32":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    return signals


@asynccontextmanager
async def start(
    settings: Settings,
    listening: Listening,
    data_dir: Path | None,
    reread: Callable[[], Settings] | None = None,
) -> AsyncIterator[Running]:
    _raise_open_files_limit()
    async with AsyncExitStack() as stack:
        try:
            app = create_app(settings, data_dir=data_dir, reread=reread)
            app[SERVICES].loopback_listener = is_loopback(listening.host)
            app.on_response_prepare.append(_close_when_draining)
            site, url = await stack.enter_async_context(listen(app, listening.host, listening.port))
        except StoreError as error:
            raise Failure(str(error)) from None
        admin_app = create_admin_app(app)
        admin_app.middlewares.append(stall_middleware)
        admin = listen(admin_app, listening.admin_host, listening.admin_port, "--admin-")
        _, admin_url = await stack.enter_async_context(admin)
        yield Running(app[SERVICES], url, admin_url, site)


@asynccontextmanager
async def listen(
    app: web.Application, host: str, port: int, flag_prefix: str = "--"
) -> AsyncIterator[tuple[web.TCPSite, URL]]:
    # Running answers have had their grace period by the time that the runner is cleaned up.
    runner = web.AppRunner(
        app, access_log=None, shutdown_timeout=0.25, keepalive_timeout=IDLE_S, read_bufsize=READ_AHEAD
    )
    try:
        await runner.setup()
        site = web.TCPSite(runner, host, port, backlog=BACKLOG)
        try:
            await site.start()
        except OSError as error:
            raise Failure(cannot_listen(host, port, flag_prefix, error)) from None
        bound_host, bound_port, *_ = runner.addresses[0]
        yield site, URL.build(scheme="http", host=bound_host, port=bound_port)
    finally:
        await runner.cleanup()


def cannot_listen(host: str, port: int, flag_prefix: str, error: OSError) -> str:
    if error.errno == errno.EADDRINUSE:
        return f"port {port} on {host} is in use; stop what holds it, or choose another with {flag_prefix}port"
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or str(error)
    return f"cannot listen on {host} port {port} ({reason}); check {flag_prefix}host and {flag_prefix}port"


async def run_until_stopped(running: Running, signals: asyncio.Queue[int], grace_period: float) -> None:
    heap.tune()
    shrinking = asyncio.create_task(heap.shrink_after_bursts(lambda: not running.services.active))
    banner.show(running.services, running.url, running.admin_url, grace_period)
    warning = asyncio.create_task(banner.warn_if_open(running.services.upstream, running.url))
    while await signals.get() == signal.SIGHUP:
        await _reload(running.services)
    warning.cancel()
    shrinking.cancel()
    await _drain(running, signals, grace_period)


async def _reload(services: Services) -> None:
    try:
        await services.reload()
    except ConfigError as error:
        log.error("reload refused; the settings are unchanged", problems=error.problems)
    except StoreError as error:
        log.error("reload failed", problem=str(error))
    else:
        log.info("settings reloaded")


async def _drain(running: Running, signals: asyncio.Queue[int], grace_period: float) -> None:
    """Takes no new connections and waits for running answers. A second SIGTERM or Ctrl-C ends the wait."""
    services = running.services
    services.draining = True
    await running.site.stop()
    log.info("stopping", running_requests=services.active, grace_period_s=grace_period)
    with suppress(TimeoutError):
        async with asyncio.timeout(grace_period):
            while services.active and (signals.empty() or signals.get_nowait() == signal.SIGHUP):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
    if services.active:
        log.warning("cutting off unfinished requests", running_requests=services.active)


async def _close_when_draining(request: web.Request, response: web.StreamResponse) -> None:
    """Otherwise a busy keep-alive connection would bring new work until the grace period ran out."""
    if request.app[SERVICES].draining and response.status != 101:
        response.force_close()
        response.headers["Connection"] = "close"


def _raise_open_files_limit() -> None:
    """Each stream holds two sockets, and the usual soft limit is 1024."""
    if sys.platform != "win32":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS reports no hard limit, yet refuses an unlimited soft one.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (10240 if hard == resource.RLIM_INFINITY else hard, hard))
