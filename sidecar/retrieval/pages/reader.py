"""One page read: the user's limit, the download, the text, and the record of it."""

import asyncio
import sys
import time
from importlib.util import find_spec
from typing import Self

import aiohttp
from aiohttp.abc import AbstractResolver

from sidecar.config import Settings
from sidecar.metrics import Metrics
from sidecar.retrieval.domains import permits
from sidecar.retrieval.limits import user_limit
from sidecar.retrieval.pages import extract
from sidecar.retrieval.pages.download import Document, Downloader, new_socket
from sidecar.retrieval.ranking import best_passages
from sidecar.retrieval.redact import redact_for_audit, secret_patterns
from sidecar.retrieval.sources import PAGE_LIMIT
from sidecar.store import AuditEvent, Store
from sidecar.types import Caller, LookupFailed, Page, PageQuery, Scope

AUDIT_PROVIDER = "web_fetch"
MAX_DOWNLOADS = 16
MAX_EXTRACTIONS = 4

NOT_INSTALLED = "read_pages is on, but its extra is missing: run pip install '.[pages]' in the checkout."


class PageReader:
    def __init__(
        self,
        store: Store,
        metrics: Metrics,
        *,
        resolver: AbstractResolver | None = None,
        socket_factory: aiohttp.SocketFactoryType = new_socket,
    ) -> None:
        self.available = all(find_spec(package) for package in ("resiliparse", "pypdf"))
        self._store = store
        self._metrics = metrics
        self._resolver = resolver
        self._socket_factory = socket_factory
        self._downloads = asyncio.Semaphore(MAX_DOWNLOADS)
        self._extractions = asyncio.Semaphore(MAX_EXTRACTIONS)

    def problem(self, settings: Settings) -> str:
        return NOT_INSTALLED if settings.web_search.read_pages and not self.available else ""

    async def __aenter__(self) -> Self:
        self._downloader = Downloader(self._resolver or aiohttp.ThreadedResolver(), self._socket_factory)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._downloader.close()

    async def read(self, query: PageQuery, caller: Caller, settings: Settings) -> Page:
        """The page's passages that bear on the question, under the URL that was asked for."""
        started = time.monotonic()
        status = "error"
        try:
            async with asyncio.timeout(settings.web_search.timeout_ms / 1000):
                async with user_limit(self._store, caller, settings, "pages"):
                    page = await self._read(query, settings)
            status = "success"
            return page
        except TimeoutError:
            raise LookupFailed("timeout", "The page took too long to read") from None
        except LookupFailed as error:
            if error.trouble in ("rate_limit", "not_allowed"):
                status = "blocked"
            raise
        finally:
            self._record(query, caller, settings, status, time.monotonic() - started)

    async def _read(self, query: PageQuery, settings: Settings) -> Page:
        scopes = (
            Scope(settings.web_search.allowed_domains, settings.web_search.blocked_domains),
            query.scope,
        )
        async with self._downloads:  # held while the body is in memory
            document = await self._downloader.get(query.url, lambda url: all(permits(s, url) for s in scopes))
            async with self._extractions:
                title, text = await _extract(document)
        if not text.strip():
            raise LookupFailed("failed", "The page has no readable text")
        return Page(query.url, title, await asyncio.to_thread(best_passages, text, query.question, PAGE_LIMIT))

    def _record(self, query: PageQuery, caller: Caller, settings: Settings, status: str, took: float) -> None:
        self._metrics.page_reads.labels(status).inc()
        self._metrics.page_read_duration.labels(status).observe(took)
        self._store.record(
            AuditEvent(
                time=time.time(),
                query=redact_for_audit(query.url, secret_patterns(settings, caller.key, self._store.admin_token)),
                status=status,
                provider=AUDIT_PROVIDER,
                result_count=int(status == "success"),
                duration_ms=round(took * 1000),
                user=caller.user,
                project=caller.project,
                conversation=caller.conversation,
            )
        )


async def _extract(document: Document) -> tuple[str, str]:
    # -P keeps the script's own folder off the import path.
    command = (sys.executable, "-P", extract.__file__, document.kind, document.charset)
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    try:
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=nowhere)
    except (OSError, ValueError) as error:
        raise LookupFailed("failed", "The page could not be read") from error
    try:
        output, _ = await process.communicate(document.body)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise LookupFailed("failed", "The page could not be read")
    title, _, text = output.decode().partition("\n")
    return title, text
