"""A request to `/api/chat`. Its messages and tools are those of chat completions."""

from collections.abc import Sequence
from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list
from sidecar.protocols.chat.request import ChatFormat
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.types import ThinkingSwitch


class OllamaFormat(ChatFormat):
    name = "ollama"
    limit_keys = ("num_predict",)
    can_forbid_truncation = True
    counts_cached_tokens = False

    def streams(self, body: Json) -> bool:
        return body.get("stream") is not False

    def _is_constrained(self, body: Json) -> bool:
        return bool(body.get("format"))

    def limits(self, body: Json) -> dict[str, int]:
        return super().limits(as_dict(body.get("options")))

    def with_limits(self, body: Json, limits: dict[str, int]) -> Json:
        return {**body, "options": {**as_dict(body.get("options")), **limits}}

    def context_tokens(self, body: Json) -> int | None:
        return size if (size := as_int(as_dict(body.get("options")).get("num_ctx")) or 0) > 0 else None

    def with_options(self, body: Json, plan: RoundPlan) -> Json:
        if plan.no_shift:
            body = {"shift": False, **body}
        return {"truncate": False, **body} if plan.strict_context else body

    def pictures(self, message: Json) -> list[Any]:
        return as_list(message.get("images"))

    def _with_pictures(self, text: str, pictures: Sequence[Any]) -> Json:
        return {"role": "user", "content": text, "images": list(pictures)}

    def _own_fields(self, request: ClientRequest, thinking: ThinkingSwitch) -> Json:
        """With other options, Ollama would load the model anew."""
        same: Json = {key: request.body[key] for key in ("options", "keep_alive", "shift") if key in request.body}
        return {"think": False, **same}

    def replay(self, exchange: Exchange) -> list[Json]:
        calls, results = [], []
        for lookup in exchange.lookups:
            call = lookup.call
            calls.append({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}})
            results.append({"role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": lookup.text})
        return [{"role": "assistant", "content": "", **as_dict(exchange.message), "tool_calls": calls}, *results]

    def call_keys(self, item: Json) -> list[str]:
        """Ollama's clients drop a call's id, so its name and arguments stand for it."""
        functions = (as_dict(call.get("function")) for call in as_dicts(item.get("tool_calls")))
        return [str([call.get("name"), sorted(as_dict(call.get("arguments")).items())]) for call in functions]

    def error_body(self, status: int, message: str) -> Json:
        return {"error": message}
