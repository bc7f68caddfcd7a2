"""Reading one round of the Messages API."""

from collections.abc import Collection
from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str
from sidecar.protocols.calls import Draft
from sidecar.protocols.messages.writer import DELTAS, Block, Writer, frame
from sidecar.protocols.opening import Passes
from sidecar.protocols.round import Round
from sidecar.protocols.shape import PLACEHOLDER, Text, filling

_INPUT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class MessagesRound(Round):
    def __init__(self, writer: Writer, out: list[bytes], client_tools: Collection[str], passes: Passes) -> None:
        super().__init__(out, client_tools, passes)
        self.first_block = len(writer.blocks)
        self.ending: Json = {}
        self._writer = writer
        self._others: dict[int | None, Block] = {}  # neither text nor calls, by the server's index
        self._calls: dict[Draft, Block] = {}
        self._text: Block | None = None

    def tokens(self) -> tuple[int, int]:
        prompt = sum(as_int(self.usage.get(key)) or 0 for key in _INPUT_TOKENS)
        return prompt, as_int(self.usage.get("output_tokens")) or 0

    def on_event(self, event: Json) -> None:
        kind, index = event.get("type"), as_int(event.get("index"))
        if kind == "content_block_delta":
            self._delta(index, as_dict(event.get("delta")))
        elif kind == "content_block_start":
            self._start(index, as_dict(event.get("content_block")))
        elif kind == "content_block_stop" and index in self._others:
            self._writer.close(self._others[index])
        elif kind == "message_start":
            self._begin(as_dict(event.get("message")))
        elif kind == "message_delta":
            self._end(as_dict(event.get("delta")), event.get("usage"))
        elif kind == "message_stop":
            self.done = True
        elif self.body is not None:
            self._begin(event)
            for index, block in enumerate(as_dicts(event.get("content"))):
                self._start(index, block)
            self._end({key: value for key, value in event.items() if key.startswith("stop_")}, None)

    def _begin(self, message: Json) -> None:
        self._writer.message = self._writer.message or message
        self.usage = as_dict(message.get("usage"))

    def _end(self, ending: Json, usage: Any) -> None:
        self.ending, self.finish = ending, as_str(ending.get("stop_reason"))
        self.out_of_tokens, self.filtered = self.finish == "max_tokens", self.finish == "refusal"
        self.usage = {**self.usage, **{key: value for key, value in as_dict(usage).items() if value is not None}}

    def _start(self, index: int | None, block: Json) -> None:
        kind = block.get("type")
        if kind == "text":
            self._text = None
            if text := as_str(block.get("text")):
                self.hear_text(text)
            for cited in as_dicts(block.get("citations")):
                self._delta(index, {"type": "citations_delta", "citation": cited})
        elif kind == "tool_use":
            self.hear_call(index, as_str(block.get("id")), as_str(block.get("name")), block.get("input") or None, {})
        elif kind == "thinking":
            self._others[index] = self._writer.open({**block, "thinking": "", "signature": ""})
            self._delta(index, {"type": "thinking_delta", "thinking": block.get("thinking")})
            self._delta(index, {"type": "signature_delta", "signature": block.get("signature")})
        else:
            self.reasoned = True
            self._others[index] = self._writer.open(block)

    def _delta(self, index: int | None, delta: Json) -> None:
        kind, block = delta.get("type"), self._others.get(index)
        if kind == "text_delta":
            self.hear_text(as_str(delta.get("text")))
            if self.answered and self._text:
                self._expect(self._text, self.text)
        elif kind == "citations_delta" and self._text and self._text.open:
            self._writer.add_citation(self._text, as_dict(delta.get("citation")))
        elif kind == "input_json_delta" and not block:
            draft = self.hear_call(index, "", "", delta.get("partial_json"), {})
            if draft in self._calls:
                self._expect(self._calls[draft], draft.arguments)
        elif block and kind == "thinking_delta" and block.value.get("type") == "thinking":
            if text := as_str(delta.get("thinking")):
                self.hear_reasoning(text, block.text)
                self._send(block, text)
                self._expect(block, block.text)
        elif block and delta.get("signature", True):
            if kind == "signature_delta":
                block.value["signature"] = delta.get("signature")
            if block.open:
                self._writer.emit("content_block_delta", index=block.index, delta=delta)

    def _expect(self, block: Block, text: Text) -> None:
        if block.open:
            pattern = frame("content_block_delta", **self._writer.delta(block, PLACEHOLDER))
            self.expect_more(DELTAS[block.value["type"]][1], text, filling(pattern))

    def _send(self, block: Block, text: str) -> None:
        if text and block.open:
            self._writer.emit("content_block_delta", **self._writer.delta(block, text))

    def send_text(self, text: str) -> None:
        if not (self._text and self._text.open):
            self._text = self._writer.open({"type": "text", "text": ""}, self.text)
        self._send(self._text, text)

    def send_call(self, draft: Draft, arguments: str, first: bool) -> None:
        if first:
            head = {"type": "tool_use", "id": draft.id, "name": draft.name, "input": {}}
            self._calls[draft] = self._writer.open(head, draft=draft)
        self._send(self._calls[draft], arguments)
