"""Writes the client's one message."""

from collections import Counter
from typing import Any

from sidecar.evidence.sources import Sources
from sidecar.jsonio import Json, as_dict, dumps
from sidecar.protocols.blocks import Block, BlockEncoder
from sidecar.protocols.call_reader import arguments_object, is_whole, new_id
from sidecar.protocols.encoder import AnswerStyle, Template
from sidecar.protocols.events import CallDelta, Delta, TextDelta
from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.messages import items
from sidecar.protocols.request import ClientRequest
from sidecar.toolcalls.definitions import NAMES

# For each kind of block that grows: its delta's type and field.
_DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
    "server_tool_use": ("input_json_delta", "partial_json"),
}


class MessagesEncoder(BlockEncoder):
    stop_words = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}

    def __init__(self, request: ClientRequest, sources: Sources, style: AnswerStyle) -> None:
        super().__init__(request, sources, style)
        self._opened = False
        self._served: Counter[str] = Counter()

    def _write_lookup(self, lookup: Lookup, subject: str) -> None:
        if lookup.call.name in self._request.options.tools:
            use = items.use_block(lookup, subject)
            block = self._open({**use, "input": {}})
            self._emit("content_block_delta", **_delta(block, dumps(use["input"]).decode()))
            self._close(block, use)

    def lookup_ended(self, lookup: Lookup) -> None:
        if lookup.call.name in self._request.options.tools:
            self._served[lookup.call.name] += bool(lookup.evidence)
            self._close(self._open(items.result_block(lookup)))

    def answer(self) -> list[Json]:
        return [{"role": "assistant", "content": super().answer()}]

    def keep_alive(self) -> None:
        self._emit("ping")

    def fail(self, message: str, usage: Json) -> bytes:
        return self.take() + _frame("error", error=self._request.api.error_body(502, message)["error"])

    def _finish(self, reason: str, usage: Json) -> bytes:
        self._close_all()
        ending = {"stop_sequence": None, **self._ended.raw, "stop_reason": reason}
        counts = {f"{name}_requests": self._served[name] for name in NAMES}
        usage = {"input_tokens": 0, "output_tokens": 0, **usage, "server_tool_use": counts}
        if not self._request.stream:
            content = [block.value for block in self._blocks]
            return dumps({**self._message(), **ending, "content": content, "usage": usage})
        self._emit("message_delta", delta=ending, usage=usage)
        self._emit("message_stop")
        return self.take()

    def _message(self) -> Json:
        own = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "model": self._request.model}
        usage = {"input_tokens": 0, "output_tokens": 0, **as_dict(self._envelope.get("usage"))}
        return {**own, **self._envelope, "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}

    def _emit(self, kind: str, **fields: Any) -> None:
        if self._request.stream:
            if not self._opened:
                self._opened = True
                self._out.append(_frame("message_start", message=self._message()))
            self._out.append(_frame(kind, **fields))

    def _ends_at_next(self, block: Block) -> bool:
        """The pieces of two calls may be interleaved."""
        return block.value.get("type") != "tool_use" or is_whole(str(block.text))

    def _open_text(self, delta: TextDelta) -> Block:
        return self._open({"type": "text", "text": ""})

    def _open_call(self, delta: CallDelta) -> Block:
        return self._open({"type": "tool_use", "id": delta.id, "name": delta.name, "input": {}})

    def _send_start(self, block: Block) -> None:
        self._emit("content_block_start", index=block.index, content_block=block.value)

    def _send_delta(self, block: Block, delta: Delta) -> None:
        self._emit("content_block_delta", **_delta(block, delta.text))

    def _template(self, block: Block, delta: Delta, text: str) -> Template:
        return Template(_frame("content_block_delta", **_delta(block, text)))

    def _pass(self, block: Block, value: Json) -> None:
        if value.get("type") == "citations_delta":
            block.value.setdefault("citations", []).append(value.get("citation"))
        self._emit("content_block_delta", index=block.index, delta=value)

    def _send_end(self, block: Block, final: Json) -> None:
        block.value |= final
        kind = block.value.get("type")
        if kind == "tool_use":
            block.value["input"] = arguments_object(str(block.text))
        elif kind in ("text", "thinking"):
            block.value[kind] = str(block.text)
        if kind == "text":
            distinct = {(cited.source.number, cited.quote): cited for cited in self._cite(block.text)}
            for cited in distinct.values():
                self._pass(block, {"type": "citations_delta", "citation": items.citation(cited)})
        self._emit("content_block_stop", index=block.index)


def _frame(kind: str, **fields: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), dumps({"type": kind, **fields}))


def _delta(block: Block, text: str) -> Json:
    kind, key = _DELTAS[block.value["type"]]
    return {"index": block.index, "delta": {"type": kind, key: text}}
