"""A Responses request."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps
from sidecar.protocols.exchanges import Exchange, lookups_in
from sidecar.protocols.request import (
    ClientRequest,
    RequestFormat,
    RoundPlan,
    Search,
    SearchOptions,
    ToolLimits,
    scope_of,
    take,
    take_tools,
    with_preferences,
)
from sidecar.protocols.responses import ids, items
from sidecar.toolcalls.definitions import FETCH, SEARCH, declared
from sidecar.types import ThinkingSwitch

_LOST = "The results of this search are no longer at hand; search again if you need them."


class ResponsesFormat(RequestFormat):
    name = "responses"
    history_key = "input"
    text_part = "input_text"
    limit_keys = ("max_output_tokens",)

    def history(self, body: Json) -> list[Any]:
        given = body.get("input")
        return [{"role": "user", "content": given}] if isinstance(given, str) else as_list(given)

    def take_ours(self, body: Json, online: bool) -> tuple[SearchOptions, frozenset[str], tuple[Exchange, ...]]:
        replayed = items.replayed_exchanges(as_list(body.get("input")))
        take(body, "input", items.is_search)
        choice = body.get("tool_choice")
        hosted = take_tools(body, _is_hosted)
        if (hosted or replayed) and (include := as_list(body.get("include"))):  # vLLM refuses ours
            body["include"] = [entry for entry in include if not as_str(entry).startswith(items.SEARCH_ITEM)]
        tool = hosted[0] if hosted else {}
        search = _take_choice(body, choice, bool(hosted))
        if search == "offered":
            search = "asked" if online else "offered" if hosted else "undeclared"
        # Codex sends `external_web_access: false` by default. It means cached content: search, but open no page.
        live = tool.get("external_web_access") is not False
        options = SearchOptions(
            search if self.history(body) and not body.get("background") and not body.get("conversation") else "never",
            dict.fromkeys([SEARCH, FETCH] if live else [SEARCH], ToolLimits(scope_of(as_dict(tool.get("filters"))))),
            declared=frozenset([SEARCH] if hosted else []),
            constrained=as_dict(as_dict(body.get("text")).get("format")).get("type") not in (None, "text"),
            max_lookups=as_int(body.pop("max_tool_calls", None)) if hosted else None,
            read_pages=live,
        )
        client_tools = frozenset(_tool_names([body, *as_dicts(body.get("input"))]))
        return with_preferences(options, tool), client_tools, replayed

    def stored_id(self, request: ClientRequest) -> str | None:
        previous = as_str(request.body.get("previous_response_id"))
        return previous if previous.endswith(ids.SUFFIX) else None

    def resume(self, request: ClientRequest, stored: str | None, kept: Sequence[Exchange]) -> ClientRequest:
        previous, open_calls = ids.unpack(request.body["previous_response_id"], stored)
        body = {**request.body, "previous_response_id": previous}
        if open_calls:
            results = {lookup.call.id: lookup.text for lookup in lookups_in(kept)}
            body["input"] = [*(_output(call, results.get(call, _LOST)) for call in open_calls), *request.history]
        replayed = tuple(replace(exchange, place=exchange.place + len(open_calls)) for exchange in request.replayed)
        return replace(request, body=body, history=self.history(body), replayed=replayed)

    def with_tools(self, request: ClientRequest, body: Json, plan: RoundPlan) -> Json:
        strict = request.options.constrained
        tools = [{"type": "function", "strict": False, **declared(tool, strict)} for tool in plan.tools]
        body = {**body, "tools": [*as_list(body.get("tools")), *tools]}
        if plan.has_searched(request) and body.get("tool_choice") == "required":  # a search has met that demand
            body["tool_choice"] = "auto"
        return body

    def message(self, role: str, text: str) -> Json:
        return items.assistant_message(text) if role == "assistant" else super().message(role, text)

    def tidy(self, history: list[Any]) -> list[Any]:
        return list(items.with_answers_joined(history))

    def _own_fields(self, request: ClientRequest, thinking: ThinkingSwitch) -> Json:
        earlier = {key: request.body[key] for key in ("previous_response_id",) if request.body.get(key)}
        no_thinking = {"reasoning": {"effort": "none"}} if thinking == "api" else super()._own_fields(request, thinking)
        return {"store": False, **earlier, **no_thinking}

    def replay(self, exchange: Exchange) -> list[Json]:
        calls = [
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": dumps(c.arguments).decode()}
            for c in (lookup.call for lookup in exchange.lookups)
        ]
        return [
            *as_list(exchange.message),
            *calls,
            *(_output(lookup.call.id, lookup.text) for lookup in exchange.lookups),
        ]

    def call_keys(self, item: Json) -> list[str]:
        return [as_str(item.get("call_id"))] if as_str(item.get("type")).endswith("_call") else []


def _take_choice(body: Json, choice: Any, hosted: bool) -> Search:
    """What `tool_choice` says of search. What it says of the hosted tool is removed."""
    named = as_dict(choice)
    if not hosted:
        return "offered" if choice in (None, "auto") else "never"
    if _is_hosted(as_str(named.get("type"))) or (choice == "required" and not body.get("tools")):
        body.pop("tool_choice", None)
        return "forced"
    listed = as_dicts(named.get("tools"))
    others = [tool for tool in listed if not _is_hosted(as_str(tool.get("type")))]
    if len(others) == len(listed):
        return "offered" if choice in (None, "auto", "required") else "never"
    # `allowed_tools` with the hosted tool among them: the same as declaring only those.
    body.pop("tool_choice", None)
    allowed = {as_str(tool.get("name")) for tool in others}
    take(body, "tools", lambda tool: as_str(tool.get("name")) not in allowed)
    if others:
        body["tool_choice"] = named.get("mode", "auto")
    else:
        body.pop("tools", None)
    return "forced" if named.get("mode") == "required" and not others else "offered"


def _is_hosted(kind: str) -> bool:
    return kind.startswith(SEARCH)


def _tool_names(holders: list[Json]) -> Iterator[str]:
    """The client's tools may sit in namespaces, and arrive in input items."""
    for holder in holders:
        if tools := as_dicts(holder.get("tools")):
            yield from (as_str(tool.get("name")) or as_str(tool.get("type")) for tool in tools)
            yield from _tool_names(tools)


def _output(call_id: str, text: str) -> Json:
    return {"type": "function_call_output", "call_id": call_id, "output": text}
