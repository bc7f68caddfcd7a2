"""A chat completion request."""

from typing import Any

from msgspec.structs import replace

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps
from sidecar.protocols import progress
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import (
    SYSTEM_ROLES,
    ClientRequest,
    RequestFormat,
    RoundPlan,
    SearchOptions,
    ToolLimits,
    scope_of,
    take,
    take_tools,
    with_preferences,
)
from sidecar.toolcalls.definitions import NAMES, declared
from sidecar.types import ThinkingSwitch

_REPLAYED_FIELDS = {"reasoning_content", "reasoning", "thinking", "content", "annotations"}
# Each of these holds the answer to a grammar: on vLLM, on llama.cpp, and on SGLang.
_GRAMMAR_KEYS = {
    *("structured_outputs", "guided_json", "guided_regex", "guided_choice", "guided_grammar", "structural_tag"),
    *("grammar", "json_schema"),
    *("regex", "ebnf"),
}
_ALLOWED = SearchOptions("allowed")


class ChatFormat(RequestFormat):
    name = "chat"
    limit_keys: tuple[str, ...] = ("max_tokens", "max_completion_tokens", "n_predict")

    def take_ours(self, body: Json, online: bool) -> tuple[SearchOptions, frozenset[str], tuple[Exchange, ...]]:
        choice, history = body.get("tool_choice"), self.history(body)
        options = _take_search_fields(body, online)
        if history:
            body["messages"] = [_without_ours(message) for message in history]
        client_tools = frozenset(filter(None, map(_tool_name, as_dicts(body.get("tools")))))
        if (
            not history
            or as_dict(history[-1]).get("role") in (None, "assistant")  # a prefill
            or body.get("continue_final_message")
            or body.get("n") not in (None, 1)
            or choice not in (None, "auto", "required")
            or body.get("functions")
            or not isinstance(body.get("tools") or [], list)
        ):
            options = SearchOptions()
        elif (constrained := self._is_constrained(body)) or body.get("logprobs"):
            options = replace(options, constrained=constrained, only_if_asked=True)
        return options, client_tools, ()

    def _is_constrained(self, body: Json) -> bool:
        has_format = as_dict(body.get("response_format")).get("type") not in (None, "text")
        return has_format or any(body[key] for key in _GRAMMAR_KEYS.intersection(body))

    def with_options(self, body: Json, plan: RoundPlan) -> Json:
        if not plan.ask_usage:
            return body
        return {**body, "stream_options": {**as_dict(body.get("stream_options")), "include_usage": True}}

    def _own_fields(self, request: ClientRequest, thinking: ThinkingSwitch) -> Json:
        return {"reasoning_effort": "none"} if thinking == "api" else super()._own_fields(request, thinking)

    def takes_note(self, request: ClientRequest) -> bool:
        """Qwen's and Gemma's templates refuse a second system message, and one that does not lead cannot be joined."""
        if request.body.get("tools"):
            return False
        return len(request.history) == 1 or request.has_system_message or not any(request.texts(*SYSTEM_ROLES))

    def with_tools(self, request: ClientRequest, body: Json, plan: RoundPlan) -> Json:
        tools = [{"type": "function", "function": declared(tool, request.options.constrained)} for tool in plan.tools]
        body = {**body, "tools": [*as_list(body.get("tools")), *tools]}
        if body.get("tool_choice") is None:  # vLLM 0.33 takes null to mean that no call is to be parsed
            body.pop("tool_choice", None)
        return body

    def replay(self, exchange: Exchange) -> list[Json]:
        calls, results = [], []
        for lookup in exchange.lookups:
            call = lookup.call
            function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
            calls.append({**call.extra, "id": call.id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": lookup.text})
        return [{"role": "assistant", "content": None, **as_dict(exchange.message), "tool_calls": calls}, *results]

    def to_keep(self, exchange: Exchange, request: ClientRequest) -> Exchange:
        if not request.stream:
            return exchange
        return replace(
            exchange, message={key: value for key, value in as_dict(exchange.message).items() if key != "content"}
        )

    def call_keys(self, item: Json) -> list[str]:
        calls = item.get("tool_calls")
        return [as_str(call.get("id")) for call in as_dicts(calls)] if calls else []


def _tool_name(tool: Json) -> str:
    return as_str(as_dict(tool.get("function") or tool.get("custom") or tool).get("name"))


def _take_search_fields(body: Json, online: bool) -> SearchOptions:
    """Removes each way of asking for search."""
    options = _take_open_router(body) if "plugins" in body or "tools" in body else _ALLOWED
    if (given := body.pop("web_search_options", None)) is None and not online:
        return options
    return with_preferences(replace(options, search="asked"), as_dict(given))


def _take_open_router(body: Json) -> SearchOptions:
    """Its plugin asks for a search. Its tool leaves that to the model."""
    plugins = take(body, "plugins", lambda plugin: plugin.get("id") == "web")
    if plugins and not body["plugins"]:
        del body["plugins"]
    plugins = [plugin for plugin in plugins if plugin.get("enabled") is not False]
    tools = take_tools(body, lambda kind: kind == "openrouter:web_search")
    if not (plugins or tools):
        return _ALLOWED
    given = {
        key: value for entry in (*plugins, *tools) for key, value in (as_dict(entry.get("parameters")) or entry).items()
    }
    options = SearchOptions(
        "asked" if plugins else "offered",
        dict.fromkeys(NAMES, ToolLimits(scope_of(given), as_int(given.get("max_uses")))),
        max_results=as_int(given.get("max_results")),
    )
    return with_preferences(options, given)


def _without_ours(message: Any) -> Any:
    """Clients replay our markers and citations, and Groq and Mistral refuse fields that they did not send."""
    if not isinstance(message, dict) or message.get("role") != "assistant":
        return message
    for key in _REPLAYED_FIELDS.intersection(message):
        value = message[key]
        kept = progress.strip(value) if type(value) is str else _parts_without_ours(value)
        if kept is not value and kept != value:
            message = {**message, key: kept}
            if key != "content" and not (kept and str(kept).strip()):
                del message[key]
    return message


def _parts_without_ours(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [
        {**part, "text": progress.strip(part["text"])} if as_str(as_dict(part).get("text")) else part
        for part in value
        if as_dict(part).get("type") != "url_citation"
    ]
