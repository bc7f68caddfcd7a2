"""The client's one response: its items, numbered across rounds, and their events, numbered too."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sidecar.jsonio import Json, as_str, dumps
from sidecar.protocols.calls import new_id
from sidecar.protocols.responses.ids import SUFFIX
from sidecar.protocols.shape import PLACEHOLDER, Rewrite, Text, filling
from sidecar.retrieval.citations import Citation

SAID = ("message", "reasoning")


class Reasoning(NamedTuple):
    """The API's words for one kind of reasoning."""

    opener: str  # the event that must come before its deltas
    index_key: str
    item_key: str
    part_type: str


@dataclass(slots=True, eq=False)
class Item:
    index: int
    value: Json  # whole once the item is closed
    text: Text = field(default_factory=Text)
    start: int = 0  # where in `text` this item begins
    logprobs: list[Any] = field(default_factory=list)
    parts: dict[tuple[Reasoning, int | None], Text] = field(default_factory=dict)  # by kind and index
    open: bool = True

    @property
    def place(self) -> Json:
        """The fields by which an event points at this item."""
        return {"item_id": self.value["id"], "output_index": self.index}


class Writer:
    def __init__(self, out: list[bytes], stream: bool, echo: Json, cite: Callable[[str], list[Citation]]) -> None:
        self.items: list[Item] = []
        self.first: Json = {}  # the server's first response object
        self.own_id = False
        self._out = out
        self._stream = stream
        self._echo = echo  # the client's own parameters, where the server would echo our rewritten ones
        self._cite = cite
        self._sequence = itertools.count()
        self._opened = False
        self._created_at = int(time.time())

    @property
    def id(self) -> str:
        if not as_str(self.first.get("id")):
            self.first = {**self.first, "id": f"resp_{new_id()}"}
        return str(self.first["id"]) + (SUFFIX if self.own_id else "")

    def response(self, last: Json, **fields: Any) -> Json:
        defaults = {"object": "response", "parallel_tool_calls": True, "error": None}
        identity = {"id": self.id, "created_at": self.first.get("created_at") or self._created_at}
        return {**defaults, **self.first, **last, **self._echo, **identity, **fields}

    def emit(self, kind: str, fields: Json) -> None:
        if not self._stream:
            return
        if not self._opened and kind != "response.failed":  # that may end a stream that was relayed
            self._opened = True
            opening = {"response": self.response({}, status="in_progress", output=[], usage=None)}
            self.emit("response.created", opening)
            self.emit("response.in_progress", opening)
        self._out.append(b'%s,"sequence_number":%d}\n\n' % (_unfinished(kind, fields), next(self._sequence)))

    def repeating(self, kind: str, fields: Json) -> Rewrite:
        """Makes further delta events like this one, from their text alone."""
        fill, sequence = filling(_unfinished(kind, {**fields, "delta": PLACEHOLDER})), self._sequence
        return lambda escaped: b'%s,"sequence_number":%d}\n\n' % (fill(escaped), next(sequence))

    def open(self, value: Json, text: Text | None = None) -> Item:
        for earlier in self.items:
            if earlier.value.get("type") in SAID:  # llama.cpp ends them all last, and Codex goes by that order
                self.close(earlier)
        if not value.get("id") or any(value["id"] == earlier.value["id"] for earlier in self.items):
            value = {**value, "id": f"item_{new_id()}"}
        text = Text() if text is None else text
        item = Item(len(self.items), value, text, len(text.escaped))
        self.items.append(item)
        self.emit("response.output_item.added", {"output_index": item.index, "item": value})
        return item

    def open_message(self, head: Json, text: Text) -> Item:
        own = {"type": "message", "role": "assistant", "status": "in_progress", "content": []}
        item = self.open({"id": f"msg_{new_id()}", **head, **own}, text)
        part = {"type": "output_text", "text": "", "annotations": [], "logprobs": []}
        self.emit("response.content_part.added", {**item.place, "content_index": 0, "part": part})
        return item

    def close(self, item: Item, final: Json | None = None) -> None:
        if not item.open:
            return
        item.open = False
        status = {"status": "completed"} if "status" in item.value else {}
        item.value = {**item.value, **status, **_reasoning_so_far(item), **(final or {})}
        if item.value.get("type") == "message":
            self._end_message(item)
        elif item.value.get("type") == "function_call":
            arguments = item.value["arguments"] = str(item.text) or "{}"
            done = {**item.place, "name": item.value["name"], "arguments": arguments}
            self.emit("response.function_call_arguments.done", done)
        self.emit("response.output_item.done", {"output_index": item.index, "item": item.value})

    def _end_message(self, item: Item) -> None:
        text, place = item.text.since(item.start), {**item.place, "content_index": 0}
        annotations = [{"type": "url_citation", **cited.span} for cited in self._cite(text)]
        for number, annotation in enumerate(annotations):
            added = {**place, "annotation_index": number, "annotation": annotation}
            self.emit("response.output_text.annotation.added", added)
        part = {"type": "output_text", "text": text, "annotations": annotations, "logprobs": item.logprobs}
        self.emit("response.output_text.done", {**place, "text": text, "logprobs": item.logprobs})
        self.emit("response.content_part.done", {**place, "part": part})
        item.value["content"] = [part]

    def close_all(self, but: str = "") -> None:
        for item in self.items:
            if item.value.get("type") != but:
                self.close(item)


def _reasoning_so_far(item: Item) -> Json:
    fields: Json = {}
    for (kind, _), text in item.parts.items():
        fields.setdefault(kind.item_key, []).append({"type": kind.part_type, "text": str(text)})
    return fields


def _unfinished(kind: str, fields: Json) -> bytes:
    """A frame up to where its sequence number goes."""
    return b"event: %s\ndata: %s" % (kind.encode(), dumps({"type": kind, **fields})[:-1])
