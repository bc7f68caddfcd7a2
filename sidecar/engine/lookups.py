"""Which tools one request's model has, and which of its calls may run."""

from dataclasses import replace

from sidecar.config import WebSearch
from sidecar.protocols.arguments import read_page_query, read_queries
from sidecar.protocols.events import ToolCall
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.tool_calls import new_id
from sidecar.protocols.tools import FETCH, FETCH_TOOL, SEARCH, Tool, search_tool
from sidecar.protocols.turns import Lookup
from sidecar.retrieval.citations import find_urls
from sidecar.retrieval.sources import Sources
from sidecar.types import LookupFailed, PageQuery, Query

MAX_PAGES = 3


class LookupPolicy:
    def __init__(self, request: ClientRequest, settings: WebSearch, sources: Sources) -> None:
        self.admitted: dict[Query | PageQuery, str] = {}  # each with its tool's name
        self.found: set[str] = set()
        self._request = request
        self._settings = settings
        self._sources = sources
        options = request.options
        self.tools: tuple[Tool, ...] = (search_tool(settings.tool_description),) if SEARCH in options.tools else ()
        fetches = FETCH in options.tools and (settings.read_pages or FETCH in options.declared)
        if fetches and FETCH not in request.client_tools:
            self.tools += (FETCH_TOOL,)

    def admit(self, call: ToolCall) -> Lookup:
        query = None
        try:
            query = self._read(call)
            if query not in self.admitted:  # a repeated query gets the first one's results
                self._check_limits(call.name)
                self.admitted[query] = call.name
        except LookupFailed as error:
            return Lookup(new_id(), call, query, error=error.with_traceback(None))
        return Lookup(new_id(), call, query)

    def _read(self, call: ToolCall) -> Query | PageQuery:
        if all(tool.name != call.name for tool in self.tools):
            raise LookupFailed("bad_call", "There is no tool of that name")
        options = self._request.options
        scope = options.tools[call.name].scope
        if call.name == SEARCH:
            query = read_queries(call.arguments, scope)[0]
            return replace(query, max_results=options.max_results, read_pages=options.read_pages)
        if not self._settings.read_pages:
            raise LookupFailed("off", "Page reading is switched off")
        page = read_page_query(call.arguments, scope)
        return replace(page, url=self._given(page.url))

    def _check_limits(self, tool: str) -> None:
        options, used = self._request.options, list(self.admitted.values())
        most = self._settings.max_searches_per_request if tool == SEARCH else MAX_PAGES
        if (wanted := options.tools[tool].max_uses) is not None:
            most = min(most, wanted)
        if used.count(tool) >= most or (options.max_lookups is not None and len(used) >= options.max_lookups):
            kind = "searches" if tool == SEARCH else "pages"
            raise LookupFailed("limit", f"The limit of {kind} for this request was reached")

    def _given(self, url: str) -> str:
        """The URL as a result or the user spelt it. What the model adds to one is data that it could send out."""
        if (source := self._sources.find(url)) and source.url in self.found:
            return source.url
        if any(link.url == url for _, text in self._request.texts("user") if url in text for link in find_urls(text)):
            return url
        raise LookupFailed("not_given", "Only a URL from the search results or from the user can be opened")
