"""One caller's MCP tools. A call keeps nothing in memory, so any replica can serve the next one."""

import asyncio
import hashlib
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.evidence.sanitize import safe_url, sanitize
from sidecar.evidence.sources import Evidence, Sources
from sidecar.jsonio import Json
from sidecar.retrieval.evidence import gather_evidence
from sidecar.services import Services
from sidecar.store import StoreError
from sidecar.toolcalls.arguments import read_page_query, read_queries
from sidecar.toolcalls.definitions import SEARCH, Tool
from sidecar.toolcalls.mcp import MCP_FETCH_TOOL, mcp_search_tool
from sidecar.tracing import Trace
from sidecar.types import Caller, LookupFailed, PageQuery, Query, Scope

API = "mcp"
# Nothing turns a mark into a link here, and each call numbers its results from 1.
HOW_TO_CITE = "Cite a page by its URL, as a Markdown link."
_MAX_TRACEPARENT = 200


class ToolResult(Struct, frozen=True):
    text: str
    is_error: bool = False


class McpTools:
    def __init__(
        self, services: Services, caller: Caller, credentials: tuple[str, ...] = (), traceparent: str = ""
    ) -> None:
        """`credentials` tell this caller from every other, also where users are not identified."""
        self.request_id = ""  # of the last call's trace
        self._services = services
        self._caller = caller
        self._credentials = credentials
        self._traceparent = traceparent

    def offered(self) -> list[Tool]:
        settings = self._services.live.current
        options = settings.web_search
        tools = [mcp_search_tool(options.tool_description)] if settings.can_search else []
        if options.enabled and options.read_pages:
            tools.append(MCP_FETCH_TOOL)
        return tools

    async def call(self, name: str, arguments: Json, traceparent: str = "") -> ToolResult:
        trace = Trace(self._services.clock.time(), API)
        trace.traceparent = (traceparent or self._traceparent)[:_MAX_TRACEPARENT]
        trace.name_caller(self._caller)
        self.request_id = trace.id
        try:
            result = await self._run(name, arguments, trace)
            # As on the other APIs, a lookup that failed is shown by its own span.
            trace.status, trace.ending = (200, "ok") if trace.lookups else (400, "refused")
            return result
        finally:
            trace.seconds = trace.now()
            trace.waited_for_lookups = sum(span.seconds for span in trace.lookups)
            self._services.finish(trace)

    async def _run(self, name: str, arguments: Json, trace: Trace) -> ToolResult:
        settings = self._services.live.current
        try:
            if name not in (tool.name for tool in self.offered()):  # the client's list may be older than an edit
                raise LookupFailed("off", f"{name} is switched off")
            if name == SEARCH:
                return await self._search(arguments, settings, trace)
            return await self._fetch(arguments, settings, trace)
        except LookupFailed as error:
            return ToolResult(_reason(error), is_error=True)

    async def _search(self, arguments: Json, settings: Settings, trace: Trace) -> ToolResult:
        """A model may put several queries in one call. It fails only if all of them do."""
        queries = read_queries(arguments, Scope())
        most = settings.web_search.max_searches_per_request
        sources = Sources()
        texts, failures = [], 0
        for query in queries[:most]:
            try:
                texts.append((await self._gather(query, settings, trace, sources)).results())
            except LookupFailed as error:
                texts.append(_reason(error))
                failures += 1
        is_error = failures == len(texts)
        if len(queries) > most:
            texts.append(f"Only the first {most} queries were searched.")
        if sources:
            texts.append(HOW_TO_CITE)
        if settings.web_search.private_hosts:
            await self._remember_results(sources)
        return ToolResult("\n".join(texts), is_error)

    async def _fetch(self, arguments: Json, settings: Settings, trace: Trace) -> ToolResult:
        query = read_page_query(arguments, Scope())
        # We cannot see who gave the model this URL. So a private page stays closed unless a search led there.
        if settings.web_search.private_hosts and not await self._services.recall(self._result_memo(query.url)):
            query = replace(query, scope=Scope(public_only=True))
        return ToolResult((await self._gather(query, settings, trace, Sources())).results())

    async def _gather(self, query: Query | PageQuery, settings: Settings, trace: Trace, sources: Sources) -> Evidence:
        size = settings.web_search.chars_without_model
        return await gather_evidence(self._services.retriever, query, self._caller, settings, size, sources, trace)

    async def _remember_results(self, sources: Sources) -> None:
        spellings = {url for source in sources for url in (source.url, safe_url(source.url))}
        memos = (self._services.store.remember(self._result_memo(url), "returned") for url in spellings)
        with suppress(StoreError):  # private results then stay closed, which is the safe side
            await asyncio.gather(*memos)

    def _result_memo(self, url: str) -> str:
        """The name under which the store notes that this caller's search returned this very URL."""
        parts = (self._caller.user, *self._credentials, url.partition("#")[0])
        return "mcp-result:" + hashlib.sha256(ascii(parts).encode()).hexdigest()


def _reason(error: LookupFailed) -> str:
    """With no advice on what to do next, since an agent has other tools and a task of its own."""
    return f"{sanitize(str(error)).rstrip('.')}."
