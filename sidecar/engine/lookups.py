"""Which tools one request's model has, which of its calls may run, and what comes of them."""

from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from sidecar.citations.numbering import highest_number
from sidecar.config import WebSearch
from sidecar.engine.events import Outcomes
from sidecar.engine.given_urls import given_url
from sidecar.engine.page_links import is_shown_link
from sidecar.engine.uploads import own_words
from sidecar.evidence.evidence import Evidence, TokenLimits
from sidecar.evidence.sources import Sources
from sidecar.jsonio import as_dict, as_dicts, strings_in
from sidecar.protocols.call_reader import new_id
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Exchange, Lookup, lookups_in
from sidecar.protocols.request import ClientRequest
from sidecar.toolcalls.arguments import named_domains, read_page_query, read_queries, with_url
from sidecar.toolcalls.definitions import FETCH, FETCH_TOOL, NAMES, SEARCH, Tool, search_tool
from sidecar.types import Findings, LookupFailed, PageQuery, Query
from sidecar.urls import anchor_of

MAX_PAGES = 6
MAX_LOOKUPS_A_ROUND = 32
_NOT_GIVEN = "Only a URL from the search results, from the user, or from an opened page of the same site can be opened"
_DROPPED_SITES = "The conversation names no such site, so the whole web was searched."


class LookupPolicy:
    def __init__(
        self,
        request: ClientRequest,
        settings: WebSearch,
        evidence_chars: int,
        earlier: Sequence[Exchange],
        sources: Sources,
    ) -> None:
        self.exchanges: list[Exchange] = []
        self._sources = sources
        self.admitted: dict[Query | PageQuery, str] = {}  # each with its tool's name
        self.evidence_chars = evidence_chars
        self._request = request
        self._settings = settings
        self._earlier = earlier
        self._by_call: list[list[Lookup]] = []  # of the round in hand
        options = request.options
        # A client that brings tools of its own has a model that can handle a few more arguments.
        search = search_tool(settings.tool_description, request.today, with_filters=bool(request.client_tools))
        self.tools: tuple[Tool, ...] = (search,) if SEARCH in options.tools else ()
        fetches = FETCH in options.tools and (settings.read_pages or FETCH in options.declared)
        if fetches and FETCH not in request.client_tools:
            self.tools += (FETCH_TOOL,)
        self.names = tuple(tool.name for tool in self.tools)
        for lookup in lookups_in(earlier):
            if lookup.evidence:
                self._sources.restore(lookup.evidence)

    @property
    def pending(self) -> tuple[Lookup, ...]:
        return tuple(lookup for lookups in self._by_call for lookup in lookups)

    @property
    def fetches(self) -> bool:
        return FETCH in self.names and self._settings.read_pages

    def admit(self, call: ToolCall, by_model: bool = True) -> list[Lookup]:
        """One lookup for each query in the call. One that may not run has its `error`."""
        if len(self.pending) >= MAX_LOOKUPS_A_ROUND:
            return []
        try:
            lookups = [self._within_limits(lookup) for lookup in self._read(call)]
        except LookupFailed as error:
            lookups = [Lookup(new_id(), call, error=error.bare())]
        self._by_call.append([replace(lookup, by_model=by_model) for lookup in lookups])
        return self._by_call[-1]

    def admit_no_query(self) -> Lookup:
        """Where the sidecar was to search first and has no query, a failed search tells the client and the model."""
        error = LookupFailed("failed", "The model wrote no search query")
        self._by_call.append([Lookup(new_id(), ToolCall(SEARCH, {"query": ""}), error=error, by_model=False)])
        return self._by_call[-1][0]

    def show_only(self, earlier: Sequence[Exchange]) -> None:
        if not self.exchanges:
            self._sources.shown_only(lookup.evidence for lookup in lookups_in(earlier) if lookup.evidence)

    def drop_pending(self) -> None:
        self._by_call = []

    def complete(
        self, outcomes: Outcomes, page_tokens: int, calls: Sequence[ToolCall] = (), message: object = None
    ) -> tuple[Lookup, ...]:
        """Makes an exchange of the pending lookups. `calls` are their calls as they ended, with the server's ids.

        `page_tokens` is the room that the context has for each opened page.
        """
        request, lookups = self._request, []
        if not self.exchanges:
            self._sources.start_above(highest_number(self._conversation()))
        used = {"", *(key for item in request.history for key in request.api.call_keys(as_dict(item)))}
        used.update(lookup.call.id for lookup in lookups_in([*self._earlier, *self.exchanges]))
        for number, group in enumerate(self._by_call):
            for lookup in group:
                ended = calls[number] if number < len(calls) else lookup.call
                call = replace(lookup.call, id=new_id() if ended.id in used else ended.id, extra=ended.extra)
                used.add(call.id)
                lookups.append(self._with_outcome(replace(lookup, call=call), outcomes, page_tokens))
        self.exchanges.append(Exchange(len(request.history), message, tuple(lookups)))
        self._by_call = []
        return tuple(lookups)

    def note_shown(self, shown: Sequence[Exchange]) -> None:
        """Where the newest exchange's part of a page was cut to fit, the next part must start at that cut."""
        parts = {lookup.id: lookup.evidence.part for lookup in lookups_in(shown) if lookup.evidence}

        def as_shown(lookup: Lookup) -> Lookup:
            if not lookup.evidence or parts.get(lookup.id) in (None, lookup.evidence.part):
                return lookup
            evidence = replace(lookup.evidence, part=parts[lookup.id])
            self._sources.note_part(evidence)
            return replace(lookup, evidence=evidence)

        if self.exchanges:
            self.exchanges[-1] = replace(self.exchanges[-1], lookups=tuple(map(as_shown, self.exchanges[-1].lookups)))

    def _with_outcome(self, lookup: Lookup, outcomes: Outcomes, page_tokens: int) -> Lookup:
        outcome = outcomes[lookup.query] if lookup.query and not lookup.error else lookup.error
        if not isinstance(outcome, Findings):
            return replace(lookup, error=outcome)
        if lookup.note:
            outcome = replace(outcome, notes=(lookup.note, *outcome.notes))
        limits = TokenLimits(page_tokens, self._request.options.tools[lookup.call.name].max_content_tokens)
        return replace(lookup, evidence=self._sources.add(outcome, self.evidence_chars, limits))

    def _read(self, call: ToolCall) -> list[Lookup]:
        if call.name not in self.names:
            raise LookupFailed("bad_call", "There is no tool of that name")
        scope = self._request.options.tools[call.name].scope
        if call.name == SEARCH:
            queries = read_queries(call.arguments, scope)
            if len(queries) == 1:
                return [self._search(call, queries[0])]
            return [self._search(replace(call, arguments={"query": query.text}), query) for query in queries]
        if not self._settings.read_pages:
            raise LookupFailed("off", "Page reading is switched off")
        call = replace(call, arguments=with_url(call.arguments, self._url_of_source))
        page = read_page_query(call.arguments, scope)
        return [Lookup(new_id(), call, replace(page, url=self._given(page.url), anchor=anchor_of(page.url)))]

    def _url_of_source(self, number: int) -> str:
        return source.url if (source := self._sources.numbered(number)) else ""

    def _search(self, call: ToolCall, query: Query) -> Lookup:
        options, domains = self._request.options, query.domains
        if domains:
            settings = self._settings
            # Without its domain, a search that was meant for a private site would go to the whole web.
            operators = (*settings.allowed_domains, *settings.private_hosts, settings.tool_description)
            known = (*query.scope.allowed, *operators, *(source.url for source in self._sources))
            domains = named_domains(domains, (*self._conversation(), *known))
        note = _DROPPED_SITES if query.domains and not domains else ""
        query = replace(
            query,
            domains=domains,
            country=options.country,
            read_pages=options.read_pages,
            max_results=options.max_results,
        )
        return Lookup(new_id(), call, query, note=note)

    def _within_limits(self, lookup: Lookup) -> Lookup:
        options, tool, used = self._request.options, lookup.call.name, list(self.admitted.values())
        if lookup.query is None or lookup.query in self.admitted:  # a repeated query gets the first one's results
            return lookup
        most = self._settings.max_searches_per_request if tool == SEARCH else MAX_PAGES
        if (wanted := options.tools[tool].max_uses) is not None:
            most = min(most, wanted)
        if used.count(tool) >= most or (options.max_lookups is not None and len(used) >= options.max_lookups):
            kind = "searches" if tool == SEARCH else "pages"
            return replace(lookup, error=LookupFailed("limit", f"The limit of {kind} for this request was reached"))
        self.admitted[lookup.query] = tool
        return lookup

    def _given(self, url: str) -> str:
        """The URL as a result, a page or the user spelt it. What the model adds to one is data that could leave."""
        allowed = self._request.options.url_sources
        if source := self._sources.find(url):
            listed = (other for evidence in self._evidence(allowed.our_tools) for other in evidence.sources)
            if any(other.url == source.url for other in listed):
                return source.url
        messages = (item for item in as_dicts(self._request.history) if item.get("role") == "user")
        typed = map(own_words, messages) if allowed.user else ()
        if spelling := given_url(url, (*typed, *allowed.texts)):
            return spelling
        shown = self._evidence(NAMES)
        if FETCH in allowed.our_tools and is_shown_link(url, shown, self._request, self._settings.private_hosts):
            return url
        raise LookupFailed("not_given", _NOT_GIVEN)

    def _evidence(self, tools: Container[str]) -> list[Evidence]:
        """All that these tools have handed over in this conversation."""
        lookups = lookups_in([*self._earlier, *self.exchanges])
        return [lookup.evidence for lookup in lookups if lookup.evidence and lookup.call.name in tools]

    def _conversation(self) -> Iterator[str]:
        body = self._request.body
        return strings_in([self._request.history, body.get("system"), body.get("instructions")])
