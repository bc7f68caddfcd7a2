"""Wires the services together."""

import os
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any

import platformdirs
import structlog
from aiohttp import web

from sidecar import admin
from sidecar.clock import SYSTEM_CLOCK, Clock
from sidecar.config import Settings
from sidecar.engine.history.cache import ConversationCache
from sidecar.metrics import Metrics
from sidecar.retrieval.retriever import Retriever
from sidecar.server.handler import add_request_id
from sidecar.server.mcp.endpoint import MCP_PATH, McpEndpoint
from sidecar.server.middleware import search_middleware
from sidecar.server.relay import relay
from sidecar.services import SERVICES, Services
from sidecar.store import LiveSettings, Store
from sidecar.upstream import Upstream
from sidecar.upstream.profiles import Profiles

log = structlog.get_logger()


def default_data_dir() -> Path:
    return Path(os.environ.get("SIDECAR_DATA_DIR") or platformdirs.user_data_path("search-sidecar"))


def create_app(
    settings: Settings,
    *,
    data_dir: Path | None = None,
    reread: Callable[[], Settings] | None = None,
    clock: Clock = SYSTEM_CLOCK,
) -> web.Application:
    """The proxy port's application. `reread` gives the settings anew on a reload."""
    app = web.Application(handler_args={"handler_cancellation": True, "auto_decompress": False})
    _install(app, settings, data_dir, reread or (lambda: settings), clock, standalone=True)
    app.router.add_route("*", r"/{path:[\s\S]*}", relay)
    return app


def setup(app: web.Application, settings: Settings | Mapping[str, Any], *, data_dir: Path | None = None) -> None:
    """Adds web search to an application of your own, after the middlewares that it already has."""
    valid = Settings.model_validate(settings)
    _install(app, valid, data_dir, lambda: valid, SYSTEM_CLOCK, standalone=False)


def create_admin_app(app: web.Application) -> web.Application:
    """The management port for an application from `create_app` or `setup`. It works while that one runs."""
    return admin.create_admin(app[SERVICES])


def _install(
    app: web.Application,
    settings: Settings,
    data_dir: Path | None,
    reread: Callable[[], Settings],
    clock: Clock,
    standalone: bool,
) -> None:
    data_dir = Path(data_dir or default_data_dir())
    metrics = Metrics()
    store = Store(settings.store, data_dir, metrics, clock)
    live = LiveSettings(settings, store)
    upstream = Upstream(settings.upstream, lambda: live.current.upstream_api_key.get_secret_value(), clock)
    services = app[SERVICES] = Services(
        live=live,
        store=store,
        retriever=Retriever(store, metrics, live=live),
        upstream=upstream,
        profiles=Profiles(upstream, clock),
        conversations=ConversationCache(clock.monotonic),
        clock=clock,
        metrics=metrics,
        data_dir=data_dir,
        reread=reread,
        standalone=standalone,
    )

    mcp = McpEndpoint(services)

    async def running(_: web.Application) -> AsyncIterator[None]:
        async with services.store, services.live, services.retriever, services.upstream, services.profiles:
            await mcp.load_sdk()
            yield

    app.cleanup_ctx.append(running)
    app.cleanup_ctx.append(_exporting)
    app.middlewares.append(search_middleware)
    app.on_response_prepare.append(add_request_id)
    app.router.add_route("*", MCP_PATH, mcp.handle)
    admin.add_user_routes(app, services)


async def _exporting(app: web.Application) -> AsyncIterator[None]:
    """OpenTelemetry is imported only where the environment names a collector."""
    services = app[SERVICES]
    has_collector = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{name}") for name in ("ENDPOINT", "TRACES_ENDPOINT"))
    if has_collector and os.environ.get("OTEL_TRACES_EXPORTER") != "none":
        try:
            from sidecar.otel import Exporter
        except ImportError:
            log.warning("traces are not exported: OpenTelemetry needs an extra, so install 'search-sidecar[otel]'")
        else:
            services.exporter = Exporter()
    yield
    if services.exporter:
        await services.exporter.close()
