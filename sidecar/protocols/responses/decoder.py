"""Reads one reply of the Responses API.

Messages and function calls are written anew, which also mends llama.cpp's sparse events. Any other item, such as
reasoning, passes with its events.
"""

from collections.abc import Collection, Hashable

from msgspec import Struct

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str
from sidecar.protocols.blocks import BlockDecoder
from sidecar.protocols.events import Event, Other, Started
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.responses.items import assistant_message
from sidecar.toolcalls.text_calls import IsQuoted

TEXT_DELTA = "response.output_text.delta"
ARGUMENTS_DELTA = "response.function_call_arguments.delta"
OPEN_CALLS = (
    "sidecar_open_calls"  # in `Ended.raw`: the ids of our calls, which the server's stored response leaves open
)
_CALL_FIELDS = ("type", "call_id", "name", "arguments", "status")


class _ReasoningKind(Struct, frozen=True):
    """The API's words for one kind of reasoning."""

    opener: str  # the event that must come before its deltas
    index_key: str
    item_key: str
    part_type: str


_CONTENT = _ReasoningKind("response.content_part.added", "content_index", "content", "reasoning_text")
_SUMMARY = _ReasoningKind("response.reasoning_summary_part.added", "summary_index", "summary", "summary_text")
_REASONING = {
    event: kind
    for kind, text in ((_CONTENT, "response.reasoning_text"), (_SUMMARY, "response.reasoning_summary_text"))
    for event in (kind.opener, f"{text}.delta", f"{text}.done")
}


class ResponsesDecoder(BlockDecoder):
    length_reason = "max_output_tokens"

    def __init__(self, request: ClientRequest, tools: Collection[str], is_quoted: IsQuoted) -> None:
        super().__init__(request, tools, is_quoted)
        self._item_count = 0
        self._numbers: dict[object, int] = {}  # each name that the server has for an item
        self._streamed_calls: set[int] = set()
        self._streamed_text = False
        self._message_head: Json = {}
        self._parts: dict[Hashable, list[tuple[_ReasoningKind, int | None]]] = {}  # of each reasoning item

    def close(self) -> list[Event]:
        ours = [call.id for call in self._calls.partial if call.owner != "client" and call.id]
        self._ending = {**self._ending, OPEN_CALLS: ours}
        return super().close()

    def _calls_client_tool(self) -> bool:
        """Clients have tools that are not functions, too."""
        return super()._calls_client_tool() or any("call_id" in item for item in self._blocks.values())

    def _tokens(self) -> tuple[int, int]:
        return as_int(self._usage.get("input_tokens")) or 0, as_int(self._usage.get("output_tokens")) or 0

    def _message(self, with_text: bool) -> list[Json]:
        """llama.cpp refuses a reasoning item that is empty."""
        items = [item for item in self._thoughts() if any(map(item.get, ("content", "summary", "encrypted_content")))]
        return [*items, assistant_message(str(self._text))] if self._text else items

    def _filled(self, key: Hashable) -> Json:
        fields: Json = {}
        for kind, index in self._parts.get(key, ()):
            part = {"type": kind.part_type, "text": str(self._reasoning[key, (kind, index)])}
            fields.setdefault(kind.item_key, []).append(part)
        return {**self._blocks[key], **fields, **({"status": "completed"} if "status" in self._blocks[key] else {})}

    def _read(self, event: Json) -> None:
        kind = as_str(event.get("type"))
        if self._document:
            self._end(event)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end({"status": kind.removeprefix("response."), **as_dict(event.get("response"))})
        elif "response" in event:
            self._emit(Started(as_dict(event["response"])))
        elif kind == "response.output_item.added":
            self._add_item(as_dict(event.get("item")), event)
        elif kind == "response.output_item.done":
            item = as_dict(event.get("item"))
            number = self._number(item, event)
            self._finish_item(item, self._add_item(item, event) if number is None else number)
        else:
            self._read_delta(kind, event)

    def _end(self, response: Json) -> None:
        self._emit(Started(response))
        self._ending, self._usage, self.done = response, as_dict(response.get("usage")), True
        if response.get("status") == "failed":
            self.fail(response.get("error") or "The model server's response failed.", by_server=True)
            return
        if as_dict(response.get("incomplete_details")).get("reason") == self.filter_reason:
            self._reason = self.filter_reason
        elif response.get("status") == "incomplete":
            self._reason = self.length_reason
        if not self._item_count and not self._streamed_text:
            for item in as_dicts(response.get("output")):
                self._finish_item(item, self._add_item(item, {}))

    def _number(self, item: Json, event: Json) -> int | None:
        """Which item an event is about. llama.cpp leaves out its index, and a call's id."""
        return next((self._numbers[name] for name in _names(item, event) if name in self._numbers), None)

    def _add_item(self, item: Json, event: Json) -> int:
        number = self._item_count = self._item_count + 1
        self._numbers.update(dict.fromkeys(_names(item, event), number))
        self._end_reasoning()
        if item.get("type") == "message":
            self._message_head = item
        elif item.get("type") == "function_call":
            extra = {key: value for key, value in item.items() if key not in _CALL_FIELDS and value is not None}
            self._on_call(number, as_str(item.get("call_id")), as_str(item.get("name")), None, extra, {})
        else:
            self._start_block(number, item)
            self.answered |= item.get("type") != "reasoning"
        return number

    def _finish_item(self, item: Json, number: int) -> None:
        if number in self._blocks:
            self._blocks[number] = {**self._filled(number), **item}
            self._parts.pop(number, None)
            self._end_block(number)
        elif item.get("type") == "function_call":
            if number not in self._streamed_calls:
                self._on_call(number, "", "", item.get("arguments"), {}, {})
        elif not self._streamed_text:
            for part in as_dicts(item.get("content")):
                raw = {"item": self._message_head, "logprobs": as_list(part.get("logprobs"))}
                self._on_text(as_str(part.get("text") or part.get("refusal")), raw)

    def _read_delta(self, kind: str, event: Json) -> None:
        number, text = self._number({}, event) or self._item_count, as_str(event.get("delta"))
        if kind in (TEXT_DELTA, "response.refusal.delta"):
            self._streamed_text = True
            logprobs = as_list(event.get("logprobs"))
            self._on_text(text, {"item": self._message_head, "logprobs": logprobs}, "" if logprobs else "delta")
        elif kind == ARGUMENTS_DELTA and text:
            self._streamed_calls.add(number)
            self._on_call(number, "", "", text, {}, {}, "delta")
        elif number in self._open:
            self._pass(kind, {key: value for key, value in event.items() if key != "sequence_number"}, number)

    def _pass(self, kind: str, event: Json, number: int) -> None:
        part = None
        if reasoning := _REASONING.get(kind):
            part = reasoning, as_int(event.setdefault(reasoning.index_key, 0))
            if part not in (parts := self._parts.setdefault(number, [])):
                parts.append(part)
                if kind != reasoning.opener:  # llama.cpp leaves it out, and openai-node throws without it
                    empty = {"type": reasoning.part_type, "text": ""}
                    opener = {"type": reasoning.opener, reasoning.index_key: part[1], "part": empty}
                    self._emit(Other(opener, block=number))
        if isinstance(event.get("delta"), str):  # the input of a custom tool grows as reasoning does
            self._on_reasoning(event["delta"], {**event, "type": kind}, number, part, "delta")
        else:
            self._emit(Other({**event, "type": kind}, block=number))


def _names(item: Json, event: Json) -> list[object]:
    ids = [name for name in (item.get("id"), item.get("call_id"), event.get("item_id")) if as_str(name)]
    index = as_int(event.get("output_index"))
    return ids if index is None else [*ids, index]
