"""The client's one message: its blocks, numbered across rounds, and their events."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sidecar.jsonio import Json, as_dict, dumps
from sidecar.protocols.calls import Draft, new_id
from sidecar.protocols.messages.items import citation
from sidecar.protocols.shape import Text
from sidecar.retrieval.citations import Citation

# For each kind of block that grows: its delta's type and field.
DELTAS = {
    "text": ("text_delta", "text"),
    "thinking": ("thinking_delta", "thinking"),
    "tool_use": ("input_json_delta", "partial_json"),
    "server_tool_use": ("input_json_delta", "partial_json"),
}


@dataclass(slots=True, eq=False)
class Block:
    index: int
    value: Json  # whole once the block is closed
    text: Text = field(default_factory=Text)
    start: int = 0  # where in `text` this block begins
    draft: Draft | None = None
    open: bool = True


def frame(kind: str, **fields: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), dumps({"type": kind, **fields}))


class Writer:
    def __init__(self, out: list[bytes], stream: bool, model: str, cite: Callable[[str], list[Citation]]) -> None:
        self.blocks: list[Block] = []
        self.message: Json = {}  # the server's first, for the id
        self._out = out
        self._stream = stream
        self._model = model
        self._cite = cite
        self._opened = False

    def envelope(self) -> Json:
        own = {"id": f"msg_{new_id()}", "type": "message", "role": "assistant", "model": self._model}
        usage = {"input_tokens": 0, "output_tokens": 0, **as_dict(self.message.get("usage"))}
        return {**own, **self.message, "content": [], "stop_reason": None, "stop_sequence": None, "usage": usage}

    def emit(self, kind: str, **fields: Any) -> None:
        if self._stream:
            if not self._opened:
                self._opened = True
                self._out.append(frame("message_start", message=self.envelope()))
            self._out.append(frame(kind, **fields))

    def open(self, value: Json, text: Text | None = None, draft: Draft | None = None) -> Block:
        for earlier in self.blocks:
            if earlier.open and not (earlier.draft and not earlier.draft.whole):  # calls may be interleaved
                self.close(earlier)
        text = Text() if text is None else text
        block = Block(len(self.blocks), dict(value), text, len(text.escaped), draft)
        self.blocks.append(block)
        self.emit("content_block_start", index=block.index, content_block=value)
        return block

    def delta(self, block: Block, text: str) -> Json:
        kind, key = DELTAS[block.value["type"]]
        return {"index": block.index, "delta": {"type": kind, key: text}}

    def close(self, block: Block) -> None:
        if not block.open:
            return
        block.open = False
        kind = block.value.get("type")
        if block.draft:
            block.value["input"] = block.draft.value
        elif kind in ("text", "thinking"):
            block.value[kind] = block.text.since(block.start)
        if kind == "text":
            for source in dict.fromkeys(cited.source for cited in self._cite(block.value["text"])):
                self.add_citation(block, citation(source))
        self.emit("content_block_stop", index=block.index)

    def add_citation(self, block: Block, cited: Json) -> None:
        block.value.setdefault("citations", []).append(cited)
        self.emit("content_block_delta", index=block.index, delta={"type": "citations_delta", "citation": cited})

    def close_all(self) -> None:
        for block in self.blocks:
            self.close(block)
