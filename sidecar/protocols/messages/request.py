"""A Messages request."""

from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str
from sidecar.protocols.messages import items
from sidecar.protocols.request import (
    ClientRequest,
    RequestFormat,
    RoundPlan,
    SearchOptions,
    ToolLimits,
    scope_of,
    take_tools,
)
from sidecar.protocols.tools import FETCH, NAMES, SEARCH
from sidecar.protocols.turns import Turn
from sidecar.retrieval.sources import Sources

_ERROR_TYPES = {400: "invalid_request_error", 413: "request_too_large"}
_HOSTED = tuple(f"{name}_" for name in NAMES)


class MessagesFormat(RequestFormat):
    name = "messages"
    limit_keys = ("max_tokens",)

    def take_ours(self, body: Json) -> tuple[SearchOptions, frozenset[str], tuple[Turn, ...]]:
        replayed = self._take_blocks(body) if any(map(items.holds_ours, self.history(body))) else ()
        choice = as_dict(body.get("tool_choice"))
        hosted = take_tools(body, lambda kind: kind.startswith(_HOSTED))
        client_tools = frozenset(as_str(tool.get("name")) for tool in as_dicts(body.get("tools")))
        names_ours = choice.get("type") == "tool" and choice.get("name") in [tool.get("name") for tool in hosted]
        if names_ours:
            body.pop("tool_choice", None)
        history = self.history(body)
        prefill = not history or as_dict(history[-1]).get("role") == "assistant"
        if not hosted or prefill or not (names_ours or choice.get("type") in (None, "auto", "any")):
            return SearchOptions(), client_tools, replayed

        tools = {
            SEARCH if tool["type"].startswith(SEARCH) else FETCH: ToolLimits(
                scope_of(tool), as_int(tool.get("max_uses"))
            )
            for tool in hosted
        }
        forced = choice.get("name") == SEARCH if names_ours else choice.get("type") == "any" and not client_tools
        options = SearchOptions(
            "forced" if forced and SEARCH in tools else "offered",
            tools,
            declared=frozenset(tools),
            constrained=bool(as_dict(body.get("output_config")).get("format") or body.get("output_format")),
        )
        return options, client_tools, replayed

    def _take_blocks(self, body: Json) -> tuple[Turn, ...]:
        history: list[Any] = []
        turns: list[Turn] = []
        sources = Sources()
        for message in self.history(body):
            if items.holds_ours(message):
                found, rest = items.unfold(as_dicts(message["content"]), len(history), sources)
                turns += found
                history += [{**message, "content": rest}] if rest else []
            else:
                history.append(message)
        body["messages"] = history
        return tuple(turns)

    def with_tools(self, request: ClientRequest, body: Json, plan: RoundPlan) -> Json:
        tools = ({"name": t.name, "description": t.description, "input_schema": t.parameters} for t in plan.tools)
        body = {**body, "tools": [*as_list(body.get("tools")), *tools]}
        choice = as_dict(body.get("tool_choice"))
        if plan.force:
            body["tool_choice"] = {"type": "tool", "name": SEARCH}
        elif plan.has_searched(request) and choice.get("type") == "any":  # a search has met that demand
            body["tool_choice"] = {**choice, "type": "auto"}
        return body

    def replay(self, turn: Turn) -> list[Json]:
        uses, results = [], []
        for lookup in turn.lookups:
            call = lookup.call
            uses.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": lookup.text()})
        said = as_list(turn.message)
        return [{"role": "assistant", "content": [*said, *uses]}, {"role": "user", "content": results}]

    def error_body(self, status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


class CountFormat(MessagesFormat):
    """`count_tokens`: the first round's request, counted and not answered."""

    generates = False
