"""The long-lived objects that requests share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import structlog
from aiohttp import web
from msgspec import Struct

from sidecar.clock import Clock
from sidecar.config import Settings
from sidecar.engine.history.cache import ConversationCache
from sidecar.metrics import Metrics
from sidecar.retrieval.retriever import Retriever
from sidecar.store import LiveSettings, Store, StoreError
from sidecar.tracing import Trace
from sidecar.upstream import Upstream
from sidecar.upstream.profiles import Profiles

if TYPE_CHECKING:
    from sidecar.otel import Exporter

log = structlog.get_logger()


class Services(Struct):
    live: LiveSettings
    store: Store
    retriever: Retriever
    upstream: Upstream
    profiles: Profiles
    conversations: ConversationCache
    clock: Clock
    metrics: Metrics
    data_dir: Path
    reread: Callable[[], Settings]
    standalone: bool  # False inside someone else's application
    exporter: "Exporter | None" = None
    loopback_listener: bool = True
    draining: bool = False
    buffered: int = 0  # bytes of `max_buffered_mb` in use, written by RequestBody

    @property
    def active(self) -> int:
        return sum(self.metrics.active.values())

    async def reload(self) -> None:
        """Raises, and changes nothing, if the settings cannot be read."""
        await self.live.reconfigure(self.reread())
        self.profiles.forget()
        self.retriever.searcher.clear_cooldown()

    def finish(self, trace: Trace) -> None:
        """Takes the trace of a request that has ended."""
        self.metrics.record(trace)
        self.keep(trace)
        log.info(
            "request",
            id=trace.id,
            api=trace.api,
            model=trace.model,
            outcome=trace.ending,
            status=trace.status,
            ms=round(trace.seconds * 1000),
            searches=len(trace.lookups),
            fallbacks=tuple(trace.fallbacks),
            **({"strategy": trace.strategy, "because": trace.strategy_reason} if trace.strategy else {}),
        )

    def keep(self, trace: Trace) -> None:
        """Stores and exports a trace, in the background."""
        self.store.traces.record(trace)
        if self.exporter:
            self.exporter.export(trace)

    async def recall(self, name: str) -> str | None:
        """What an earlier answer left in the store. With the store down, answers go on without it."""
        try:
            return await self.store.recall(name)
        except StoreError:
            return None


SERVICES = web.AppKey("sidecar", Services)
