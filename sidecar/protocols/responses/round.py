"""Reading one round of the Responses API.

Messages and function calls are written anew, which also mends llama.cpp's sparse events. Any other item, such as
reasoning, passes with its events renumbered.
"""

from collections.abc import Collection

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str
from sidecar.protocols.calls import Draft, new_id
from sidecar.protocols.opening import Passes
from sidecar.protocols.responses.writer import Item, Reasoning, Writer
from sidecar.protocols.round import Round
from sidecar.protocols.shape import Text

_TEXT_DELTA = "response.output_text.delta"
_ARGUMENTS_DELTA = "response.function_call_arguments.delta"
_CALL_FIELDS = ("type", "id", "call_id", "name", "arguments", "status")
_CONTENT = Reasoning("response.content_part.added", "content_index", "content", "reasoning_text")
_SUMMARY = Reasoning("response.reasoning_summary_part.added", "summary_index", "summary", "summary_text")
_REASONING = {
    event: kind
    for kind, text in ((_CONTENT, "response.reasoning_text"), (_SUMMARY, "response.reasoning_summary_text"))
    for event in (kind.opener, f"{text}.delta", f"{text}.done")
}


class ResponsesRound(Round):
    def __init__(self, writer: Writer, out: list[bytes], client_tools: Collection[str], passes: Passes) -> None:
        super().__init__(out, client_tools, passes)
        self.first_item = len(writer.items)
        self.response: Json = {}
        self._writer = writer
        self._heads: list[Json] = []  # the server's items, as it announced them
        self._numbers: dict[object, int] = {}  # each name that the server has for one of those
        self._streamed: set[int] = set()  # the calls whose arguments came as deltas
        self._text_streamed = False
        self._others: dict[int, Item] = {}
        self._calls: dict[Draft, Item] = {}
        self._message: Item | None = None
        self._message_head: Json = {}
        self._logprobs: list[object] = []

    @property
    def hands_over(self) -> bool:
        """Clients have tools that are not functions, too."""
        return bool(self.calls.clients) or any("call_id" in item.value for item in self._others.values())

    def tokens(self) -> tuple[int, int]:
        return as_int(self.usage.get("input_tokens")) or 0, as_int(self.usage.get("output_tokens")) or 0

    def on_event(self, event: Json) -> None:
        kind = as_str(event.get("type"))
        if self.body is not None:
            self._end(event)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end({"status": kind.removeprefix("response."), **as_dict(event.get("response"))})
        elif "response" in event:
            self._writer.first = self._writer.first or as_dict(event["response"])
        elif kind == "response.output_item.added":
            self._add(as_dict(event.get("item")), event)
        elif kind == "response.output_item.done":
            self._finish_item(as_dict(event.get("item")), event)
        else:
            self._pass(kind, event)

    def _end(self, response: Json) -> None:
        self._writer.first = self._writer.first or response
        self.response, self.usage, self.done = response, as_dict(response.get("usage")), True
        if response.get("status") == "failed":
            self.refused = True
            self.fail(response.get("error") or "The model server's response failed.")
            return
        self.filtered = as_dict(response.get("incomplete_details")).get("reason") == "content_filter"
        self.out_of_tokens = response.get("status") == "incomplete" and not self.filtered
        if not self._heads and not self._text_streamed:
            for item in as_dicts(response.get("output")):
                self._finish_item(item, {}, self._add(item, {}))

    def _number(self, item: Json, event: Json) -> int | None:
        """Which item an event is about. Servers leave out any of its names."""
        return next((self._numbers[name] for name in _names(item, event) if name in self._numbers), None)

    def _add(self, item: Json, event: Json) -> int:
        number = len(self._heads)
        self._heads.append(item)
        self._numbers.update(dict.fromkeys(_names(item, event), number))
        if item.get("type") == "message":
            self._message, self._message_head = None, item
        elif item.get("type") == "function_call":
            extra = {key: value for key, value in item.items() if key not in _CALL_FIELDS and value is not None}
            self.hear_call(number, as_str(item.get("call_id")), as_str(item.get("name")), None, extra)
        else:
            self._others[number] = self._writer.open(item)
            self.reasoned = True
            self.answered |= item.get("type") != "reasoning"
        return number

    def _finish_item(self, item: Json, event: Json, number: int | None = None) -> None:
        number = self._number(item, event) if number is None else number
        number = self._add(item, event) if number is None else number
        if other := self._others.get(number):
            self._writer.close(other, {**item, "id": other.value["id"]})
        elif item.get("type") == "function_call":
            if number not in self._streamed:
                self.hear_call(number, "", "", item.get("arguments"), {})
        elif not self._text_streamed:
            for part in as_dicts(item.get("content")):
                self._logprobs += as_list(part.get("logprobs"))
                self.hear_text(as_str(part.get("text") or part.get("refusal")))

    def _pass(self, kind: str, event: Json) -> None:
        number = self._number({}, event)
        number = len(self._heads) - 1 if number is None else number
        delta = as_str(event.get("delta"))
        if kind in (_TEXT_DELTA, "response.refusal.delta"):
            self._text_streamed = True
            logprobs = as_list(event.get("logprobs"))
            self._logprobs += logprobs
            self.hear_text(delta)
            if self.answered and self._message and self._message.open and not logprobs:
                self._expect(_TEXT_DELTA, _text_place(self._message), self.text)
        elif kind == _ARGUMENTS_DELTA and delta:
            self._streamed.add(number)
            draft = self.hear_call(number, "", "", delta, {})
            if draft in self._calls:
                self._expect(kind, self._calls[draft].place, draft.arguments)
        elif (item := self._others.get(number)) and item.open:
            fields = {key: value for key, value in event.items() if key not in ("type", "sequence_number")} | item.place
            self._pass_other(kind, item, fields)

    def _pass_other(self, kind: str, item: Item, fields: Json) -> None:
        text = item.text
        if reasoning := _REASONING.get(kind):
            index = as_int(fields.setdefault(reasoning.index_key, 0))
            if (reasoning, index) not in item.parts and kind != reasoning.opener:
                empty = {"type": reasoning.part_type, "text": ""}
                self._writer.emit(reasoning.opener, {**item.place, reasoning.index_key: index, "part": empty})
            text = item.parts.setdefault((reasoning, index), Text())
        self._writer.emit(kind, fields)
        if isinstance(fields.get("delta"), str):
            self.hear_reasoning(fields["delta"], text)
            self._expect(kind, fields, text)

    def _expect(self, kind: str, place: Json, text: Text) -> None:
        self.expect_more("delta", text, self._writer.repeating(kind, place))

    def send_text(self, text: str) -> None:
        if not (self._message and self._message.open):
            self._message = self._writer.open_message(self._message_head, self.text)
        logprobs, self._logprobs = self._logprobs, []
        self._message.logprobs += logprobs
        self._writer.emit(_TEXT_DELTA, {**_text_place(self._message), "delta": text, "logprobs": logprobs})

    def send_call(self, draft: Draft, arguments: str, first: bool) -> None:
        if first:
            head = self._heads[draft.index] if isinstance(draft.index, int) and self._heads else {}
            ids = {"id": head.get("id") or f"fc_{new_id()}", "call_id": draft.id}
            call = {"type": "function_call", **ids, "name": draft.name, "arguments": "", "status": "in_progress"}
            self._calls[draft] = self._writer.open({**draft.extra, **call}, draft.arguments)
        if arguments:
            self._writer.emit(_ARGUMENTS_DELTA, {**self._calls[draft].place, "delta": arguments})


def _names(item: Json, event: Json) -> list[object]:
    ids = [name for name in (item.get("id"), item.get("call_id"), event.get("item_id")) if as_str(name)]
    index = as_int(event.get("output_index"))
    return ids if index is None else [*ids, index]


def _text_place(item: Item) -> Json:
    return {**item.place, "content_index": 0, "logprobs": []}
