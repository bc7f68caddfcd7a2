"""One request's searches and page reads: what may run, and running it at once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import structlog

from sidecar.config import Settings
from sidecar.protocols.arguments import read_page_query, read_query
from sidecar.protocols.calls import Call
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.tools import FETCH, FETCH_TOOL, SEARCH, Tool, search_tool
from sidecar.protocols.turns import Lookup
from sidecar.retrieval.citations import find_urls
from sidecar.services import Services
from sidecar.types import Caller, Findings, LookupFailed, PageQuery, Query

MAX_PAGES = 3
log = structlog.get_logger()


class Lookups:
    def __init__(
        self, services: Services, settings: Settings, exchange: Exchange, identify: Callable[[], Awaitable[Caller]]
    ) -> None:
        self.ran: list[str] = []  # the tool of each lookup that was let through
        self._services = services
        self._settings = settings
        self._exchange = exchange
        self._identify = identify
        self._caller: Caller | None = None
        self._tasks: dict[Query | PageQuery, asyncio.Task[Findings | LookupFailed]] = {}
        self._found: set[str] = set()  # by this request: a client can put any URL in a replayed result
        self._reads_pages = settings.web_search.read_pages

        wish = exchange.wish
        self.tools: list[Tool] = []
        if SEARCH in wish.tools:
            self.tools.append(search_tool(settings.web_search.tool_description))
        if FETCH in wish.tools and FETCH not in exchange.client_tools and (self._reads_pages or FETCH in wish.named):
            self.tools.append(FETCH_TOOL)

    def start(self, call: Call) -> Lookup:
        lookup = Lookup(call)
        try:
            lookup.query = query = self._read(call)
            if query not in self._tasks:  # a repeated query gets the first one's results
                self._admit(call.name)
                self.ran.append(call.name)
                self._tasks[query] = asyncio.create_task(self._run(query))
        except LookupFailed as error:
            lookup.error = _bare(error)
        return lookup

    async def finish(self, lookups: Sequence[Lookup]) -> None:
        """Waits for them in the order of the calls, which is the order of the sources' numbers."""
        sources = self._exchange.sources
        for lookup in lookups:
            if lookup.query and not lookup.error:
                found = await self._tasks[lookup.query]
                if isinstance(found, LookupFailed):
                    lookup.error = found
                else:
                    self._found.update(result.url for result in found.results)
                    lookup.listing = sources.add(found, self._settings.web_search.evidence_chars)

    def cancel(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _read(self, call: Call) -> Query | PageQuery:
        if all(tool.name != call.name for tool in self.tools):
            raise LookupFailed("bad_call", "There is no tool of that name")
        scope = self._exchange.wish.tools[call.name].scope
        if call.name == SEARCH:
            return replace(read_query(call.arguments, scope), max_results=self._exchange.wish.max_results)
        if not self._reads_pages:
            raise LookupFailed("off", "Page reading is switched off")
        query = read_page_query(call.arguments, scope)
        return replace(query, url=self._given(query.url))

    def _admit(self, tool: str) -> None:
        wish = self._exchange.wish
        most = self._settings.web_search.max_searches_per_request if tool == SEARCH else MAX_PAGES
        if (wanted := wish.tools[tool].max_uses) is not None:
            most = min(most, wanted)
        if self.ran.count(tool) >= most or (wish.max_lookups is not None and len(self.ran) >= wish.max_lookups):
            raise LookupFailed(
                "limit",
                f"The limit of {'searches' if tool == SEARCH else 'pages'} for this request was reached",
            )

    def _given(self, url: str) -> str:
        """The URL as a result or the user spelt it. What the model adds to one is data that it could send out."""
        source = self._exchange.sources.find(url)
        if source and source.url in self._found:
            return source.url
        if any(link.url == url for _, text in self._exchange.texts("user") if url in text for link in find_urls(text)):
            return url
        raise LookupFailed("not_given", "Only a URL from the search results or from the user can be opened")

    async def _run(self, query: Query | PageQuery) -> Findings | LookupFailed:
        try:
            self._caller = self._caller or await self._identify()
            budget = self._settings.web_search.evidence_chars
            return await self._services.retriever.retrieve(query, self._caller, self._settings, budget)
        except LookupFailed as error:
            return _bare(error)
        except Exception:  # not even a bug in a search may break the request
            log.exception("lookup_crashed")
            return LookupFailed("failed", "The search failed")


def _bare(error: LookupFailed) -> LookupFailed:
    """A copy to keep. A traceback would hold on to the whole request."""
    return LookupFailed(error.trouble, str(error))
