"""Reads one reply of the Messages API."""

from collections.abc import Hashable
from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str
from sidecar.protocols.blocks import BlockDecoder
from sidecar.protocols.events import Other, Started

_INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesDecoder(BlockDecoder):
    length_reason = "max_tokens"
    filter_reason = "refusal"

    def _tokens(self) -> tuple[int, int]:
        prompt = sum(as_int(self._usage.get(key)) or 0 for key in _INPUT_TOKENS)
        return prompt, as_int(self._usage.get("output_tokens")) or 0

    def _message(self, with_text: bool) -> list[Json]:
        """The client never replays a round that it has not seen, so the text always goes."""
        return [*self._thoughts(), *([{"type": "text", "text": str(self._text)}] if self._text else [])]

    def _filled(self, key: Hashable) -> Json:
        block = self._blocks[key]
        return {**block, "thinking": str(self._reasoning[key, None])} if block.get("type") == "thinking" else block

    def _read(self, event: Json) -> None:
        kind, index = event.get("type"), as_int(event.get("index"))
        if kind == "content_block_delta":
            self._read_delta(index, as_dict(event.get("delta")), alone=True)
        elif kind == "content_block_start":
            self._read_block(index, as_dict(event.get("content_block")))
        elif kind == "content_block_stop":
            self._end_block(("block", index))
        elif kind == "message_start":
            self._begin(as_dict(event.get("message")))
        elif kind == "message_delta":
            self._end(as_dict(event.get("delta")), event.get("usage"))
        elif kind == "message_stop":
            self.done = True
        elif self._document:
            self._begin(event)
            for index, block in enumerate(as_dicts(event.get("content"))):
                self._read_block(index, block)
            self._end({key: value for key, value in event.items() if key.startswith("stop_")}, None)

    def _begin(self, message: Json) -> None:
        self._emit(Started(message))
        self._usage = as_dict(message.get("usage"))

    def _end(self, ending: Json, usage: Any) -> None:
        self._ending, self._reason = ending, as_str(ending.get("stop_reason"))
        self._usage = {**self._usage, **{key: value for key, value in as_dict(usage).items() if value is not None}}

    def _read_block(self, index: int | None, block: Json) -> None:
        kind = block.get("type")
        self._end_reasoning()
        if kind == "text":
            self._on_text(as_str(block.get("text")), {})
            for cited in as_dicts(block.get("citations")):
                self._read_delta(index, {"type": "citations_delta", "citation": cited})
        elif kind == "tool_use":
            self._on_call(index, as_str(block.get("id")), as_str(block.get("name")), block.get("input") or None, {}, {})
        elif kind == "thinking":
            self._start_block(("block", index), {**block, "thinking": "", "signature": ""})
            self._read_delta(index, {"type": "thinking_delta", "thinking": block.get("thinking")})
            self._read_delta(index, {"type": "signature_delta", "signature": block.get("signature")})
        else:
            self._start_block(("block", index), block)

    def _read_delta(self, index: int | None, delta: Json, alone: bool = False) -> None:
        kind, key = delta.get("type"), ("block", index)
        block = self._blocks.get(key)
        if kind == "text_delta":
            self._on_text(as_str(delta.get("text")), {}, "text")
        elif kind == "citations_delta":
            self._emit(Other(delta))
        elif kind == "input_json_delta" and not block:
            self._on_call(index, "", "", delta.get("partial_json"), {}, {}, "partial_json")
        elif block and kind == "thinking_delta" and block.get("type") == "thinking":
            if text := as_str(delta.get("thinking")):
                self._on_reasoning(text, {}, key, text_key="thinking" if alone else "")
        elif block and delta.get("signature", True):
            if kind == "signature_delta":
                self._blocks[key] = {**block, "signature": delta.get("signature")}
            self._emit(Other(delta, block=key))
