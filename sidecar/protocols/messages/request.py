"""A Messages request."""

from collections.abc import Iterable
from typing import Any

from sidecar.evidence.sources import Sources
from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, strings_in
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.messages import items
from sidecar.protocols.request import (
    ClientRequest,
    RequestFormat,
    RoundPlan,
    SearchOptions,
    ToolLimits,
    UrlSources,
    scope_of,
    take_tools,
    with_preferences,
)
from sidecar.toolcalls.definitions import FETCH, NAMES, SEARCH
from sidecar.types import ThinkingSwitch

_ERROR_TYPES = {400: "invalid_request_error", 413: "request_too_large"}
_CLAUDE_CODE = "Perform a web search for the query:"  # it then takes the whole answer for the results
_HOSTED = tuple(f"{name}_" for name in NAMES)


class MessagesFormat(RequestFormat):
    name = "messages"
    limit_keys = ("max_tokens",)

    def take_ours(self, body: Json, online: bool) -> tuple[SearchOptions, frozenset[str], tuple[Exchange, ...]]:
        replayed = self._take_blocks(body) if any(map(items.holds_ours, self.history(body))) else ()
        choice = as_dict(body.get("tool_choice"))
        hosted = take_tools(body, lambda kind: kind.startswith(_HOSTED))
        client_tools = frozenset(as_str(tool.get("name")) for tool in as_dicts(body.get("tools")))
        names_ours = choice.get("type") == "tool" and choice.get("name") in [tool.get("name") for tool in hosted]
        if names_ours:
            body.pop("tool_choice", None)
        history = self.history(body)
        prefill = not history or as_dict(history[-1]).get("role") == "assistant"
        if prefill or not (names_ours or choice.get("type") in (None, "auto", "any")):
            return SearchOptions(), client_tools, replayed

        given = {SEARCH if tool["type"].startswith(SEARCH) else FETCH: tool for tool in hosted}
        declared = frozenset(given)
        given = given or {SEARCH: {}, FETCH: {}}
        query = _claude_code_query(history) if hosted else ""
        forced = (
            choice.get("name") == SEARCH
            if names_ours
            else choice.get("type") == "any" and not client_tools and bool(hosted)
        )
        options = SearchOptions(
            "forced"
            if (forced or query) and SEARCH in given
            else "asked"
            if online
            else "offered"
            if hosted
            else "undeclared",
            {name: _limits(tool) for name, tool in given.items()},
            declared,
            constrained=bool(as_dict(body.get("output_config")).get("format") or body.get("output_format")),
            query=query,
            url_sources=_url_sources(as_dict(given.get(FETCH, {}).get("url_sources")), history),
        )
        return with_preferences(options, given.get(SEARCH, {})), client_tools, replayed

    def _take_blocks(self, body: Json) -> tuple[Exchange, ...]:
        history: list[Any] = []
        exchanges: list[Exchange] = []
        sources = Sources()
        for message in self.history(body):
            if items.holds_ours(message):
                found, rest = items.unfold(as_dicts(message["content"]), len(history), sources)
                exchanges += found
                history += [{**message, "content": rest}] if rest else []
            else:
                history.append(message)
        body["messages"] = history
        return tuple(exchanges)

    def with_tools(self, request: ClientRequest, body: Json, plan: RoundPlan) -> Json:
        tools = ({"name": t.name, "description": t.description, "input_schema": t.parameters} for t in plan.tools)
        body = {**body, "tools": [*as_list(body.get("tools")), *tools]}
        choice = as_dict(body.get("tool_choice"))
        if plan.has_searched(request) and choice.get("type") == "any":  # a search has met that demand
            body["tool_choice"] = {**choice, "type": "auto"}
        return body

    def replay(self, exchange: Exchange) -> list[Json]:
        uses, results = [], []
        for lookup in exchange.lookups:
            call = lookup.call
            uses.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": lookup.text})
        said = as_list(exchange.message)
        return [{"role": "assistant", "content": [*said, *uses]}, {"role": "user", "content": results}]

    def call_keys(self, item: Json) -> list[str]:
        return [as_str(block.get("id")) for block in as_dicts(item.get("content")) if block.get("type") == "tool_use"]

    def _own_fields(self, request: ClientRequest, thinking: ThinkingSwitch) -> Json:
        return {"thinking": {"type": "disabled"}} if thinking == "api" else super()._own_fields(request, thinking)

    def error_body(self, status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


def _claude_code_query(history: list[Any]) -> str:
    """Its one message may have a reminder before it, and a system message after it."""
    spoken = [message for message in as_dicts(history[:3]) if message.get("role") != "system"]
    content = spoken[0].get("content") if len(spoken) == 1 and len(history) < 3 else None
    texts = [as_str(content), *(as_str(part.get("text")) for part in as_dicts(content))]
    return next((text.removeprefix(_CLAUDE_CODE).strip() for text in texts if text.startswith(_CLAUDE_CODE)), "")


def _limits(tool: Json) -> ToolLimits:
    content_tokens = max(as_int(tool.get("max_content_tokens")) or 0, 0)
    return ToolLimits(scope_of(tool), as_int(tool.get("max_uses")), content_tokens or None)


def _url_sources(given: Json, history: list[Any]) -> UrlSources:
    """A client's tools count only where it says so: their results may be anybody's text."""

    def admitted(source: str, tools: Iterable[str], default: str) -> set[str]:
        choice, known = as_dict(given.get(source)), set(tools)
        named = {as_str(entry.get("name")) for entry in as_dicts(choice.get("tools"))}
        return {"all": known, "only": known & named, "except": known - named}.get(
            as_str(choice.get("type")) or default, set()
        )

    if not given:
        return UrlSources()
    blocks = [block for message in history for block in as_dicts(as_dict(message).get("content"))]
    names = {as_str(b.get("id")): as_str(b.get("name")) for b in blocks if b.get("type") == "tool_use"}
    tools = admitted("client_tool_results", names.values(), "none")
    results = [
        b.get("content")
        for b in blocks
        if b.get("type") == "tool_result" and names.get(as_str(b.get("tool_use_id"))) in tools
    ]
    ours = tuple(admitted("server_tool_results", NAMES, "all"))
    return UrlSources(bool(admitted("user_input", ["user"], "all")), ours, tuple(strings_in(results)))


class CountFormat(MessagesFormat):
    """`count_tokens`: the first round's request, counted and not answered."""

    generates = False
