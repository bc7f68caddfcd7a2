"""A Messages request: what it asks of us, and its one answer."""

from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps
from sidecar.protocols.calls import new_id
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.messages import items
from sidecar.protocols.messages.round import MessagesRound
from sidecar.protocols.messages.writer import Writer, frame
from sidecar.protocols.opening import Passes
from sidecar.protocols.round import Round
from sidecar.protocols.tools import FETCH, NAMES, SEARCH, Tool
from sidecar.protocols.turns import Lookup, Plan, Terms, Turn, scope_of

_ERROR_TYPES = {400: "invalid_request_error", 413: "request_too_large"}


class MessagesExchange(Exchange):
    api = "messages"
    limit_keys = ("max_tokens",)

    def __init__(self, raw: bytes, body: Json) -> None:
        super().__init__(raw, body)
        self._writer = Writer(self.out, self.stream, self.model, self.cite)
        self._use_ids: dict[Lookup, str] = {}
        if any(map(items.holds_ours, self.history)):
            self._take_blocks()
        choice = as_dict(body.get("tool_choice"))
        hosted = self.take_tools(lambda kind: kind.startswith(tuple(f"{name}_" for name in NAMES)))
        if not hosted:
            return
        self.client_tools = {as_str(tool.get("name")) for tool in as_dicts(body.get("tools"))}
        self.wish.tools = {
            SEARCH if tool["type"].startswith(SEARCH) else FETCH: Terms(scope_of(tool), as_int(tool.get("max_uses")))
            for tool in hosted
        }
        self.wish.named = frozenset(self.wish.tools)
        self.wish.json_only = bool(as_dict(body.get("output_config")).get("format") or body.get("output_format"))

        names_ours = choice.get("name") in [tool.get("name") for tool in hosted] and choice.get("type") == "tool"
        if names_ours:
            body.pop("tool_choice", None)
        demanded = choice.get("name") == SEARCH if names_ours else choice.get("type") == "any" and not self.client_tools
        self.wish.forced = demanded and SEARCH in self.wish.tools
        prefill = not self.history or as_dict(self.history[-1]).get("role") == "assistant"
        if not prefill and (names_ours or choice.get("type") in (None, "auto", "any")):
            self.wish.search = "asked"

    def _take_blocks(self) -> None:
        history: list[Any] = []
        for message in self.history:
            if not items.holds_ours(message):
                history.append(message)
                continue
            turns, rest = items.unfold(as_dicts(message["content"]), self.sources)
            if turns:
                self.restored[len(history)] = [*self.restored.get(len(history), ()), *turns]
            if rest:
                history.append({**message, "content": rest})
        self.body["messages"], self.raw = history, None

    def plain(self) -> bytes:
        """The client sent the earlier results, so they stay even where no tool is on offer."""
        if not self.restored:
            return super().plain()
        history = list(self.history)
        self._splice(history, self.restored, short=False)
        return self._encode({**self._within_budget(self.body), "messages": history})

    def request(self, plan: Plan) -> bytes:
        choice = as_dict(self.body.get("tool_choice"))
        if plan.turns and choice.get("type") == "any":  # a search has met that demand
            choice["type"] = "auto"
        return super().request(plan)

    def declare(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}

    def forcing(self) -> Any:
        return {"type": "tool", "name": SEARCH}

    def replay(self, turn: Turn, short: bool) -> list[Json]:
        return items.tool_turn(turn, short)

    def read(self, passes: Passes) -> Round:
        return MessagesRound(self._writer, self.out, self.client_tools, passes)

    def said(self, last: Round) -> list[Json]:
        assert isinstance(last, MessagesRound)
        self._writer.close_all()
        return [
            items.uncited(block.value)
            for block in self._writer.blocks[last.first_block :]
            if block.value.get("type") in ("text", "thinking", "redacted_thinking")
        ]

    def discard(self, failed: Round) -> None:
        assert isinstance(failed, MessagesRound)
        self._writer.close_all()
        if not self.stream:
            del self._writer.blocks[failed.first_block :]

    def lookup_started(self, lookup: Lookup) -> None:
        if lookup.call.name in self.wish.tools:
            use = items.use_block(lookup, self._use_ids.setdefault(lookup, f"srvtoolu_{new_id()}"))
            block = self._writer.open({**use, "input": {}})
            self._writer.emit("content_block_delta", **self._writer.delta(block, dumps(use["input"]).decode()))
            block.value = use
            self._writer.close(block)

    def lookup_ended(self, lookup: Lookup) -> None:
        if lookup in self._use_ids:
            self._writer.close(self._writer.open(items.result_block(lookup, self._use_ids[lookup])))

    def keep_alive(self) -> None:
        self._writer.emit("ping")

    def finish(self, out_of_tokens: bool) -> bytes:
        last = self.rounds[-1]
        assert isinstance(last, MessagesRound)
        self._writer.close_all()
        if out_of_tokens:
            reason = "max_tokens"
        elif last.hands_over:
            reason = "tool_use"
        else:
            reason = "end_turn" if last.finish in ("", "tool_use") else last.finish
        ending = {"stop_sequence": None, **last.ending, "stop_reason": reason}
        ran = [lookup.call.name for lookup in self._use_ids if lookup.listing]
        counts = {f"{name}_requests": ran.count(name) for name in NAMES}
        usage = {"input_tokens": 0, "output_tokens": 0, **self.total_usage(), "server_tool_use": counts}
        if not self.stream:
            content = [block.value for block in self._writer.blocks]
            return dumps({**self._writer.envelope(), **ending, "content": content, "usage": usage})
        self._writer.emit("message_delta", delta=ending, usage=usage)
        self._writer.emit("message_stop")
        return self.drain()

    def error_event(self, message: str) -> bytes:
        return frame("error", error=self.error_body(502, message)["error"])

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}


class CountExchange(MessagesExchange):
    """`count_tokens`: the first round's request, counted and not answered."""

    generates = False
