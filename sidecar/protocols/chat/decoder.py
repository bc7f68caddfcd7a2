"""Reads one chat completion."""

from collections.abc import Collection

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str
from sidecar.protocols.decoder import Decoder
from sidecar.protocols.events import Other, Started
from sidecar.protocols.request import ClientRequest
from sidecar.toolcalls.text_calls import IsQuoted

REASONING_FIELDS = ("reasoning_content", "reasoning")
_CALL_FIELDS = ("index", "id", "type", "function")
_NOT_TEXT = ("role", "tool_calls", "function_call")


class ChatDecoder(Decoder):
    length_reason = "length"

    def __init__(self, request: ClientRequest, tools: Collection[str], is_quoted: IsQuoted) -> None:
        super().__init__(request, tools, is_quoted)
        self._started = False
        self._details: list[Json] = []  # OpenRouter's signed reasoning, which must go back merged

    def _tokens(self) -> tuple[int, int]:
        return as_int(self._usage.get("prompt_tokens")) or 0, as_int(self._usage.get("completion_tokens")) or 0

    def _message(self, with_text: bool) -> Json:
        message: Json = {"content": (with_text and str(self._text)) or None}
        message.update((str(field), str(text)) for (field, _), text in self._reasoning.items())
        return {**message, "reasoning_details": self._details} if self._details else message

    def _read(self, event: Json) -> None:
        if not self._started and event.get("id"):  # Azure's first chunk has an empty one
            self._started = True
            self._emit(Started(event))
        choices = as_dicts(event.get("choices"))
        if usage := as_dict(event.get("usage")):
            self._usage = usage
            if not choices:  # llama.cpp puts its timings here
                self._ending = {**event, **self._ending}
        if not choices:
            return
        choice = choices[0]
        streamed = not self._document and "delta" in choice  # some gateways end with the whole message again
        delta = as_dict(choice["delta"] if streamed else choice.get("message") or choice.get("delta"))
        if (reason := as_str(choice.get("finish_reason"))) or self._document:
            self._reason, self._ending = "tool_calls" if reason == "function_call" else reason, event
            if reason == "error":  # OpenRouter
                self.fail(choice.get("error") or "The model server ended its reply with an error.")

        pieces = {key: value for key, value in delta.items() if value and key not in _NOT_TEXT}
        entries = delta.get("tool_calls") or delta.get("function_call")
        entries = as_dicts([entries] if isinstance(entries, dict) else entries) if entries else []
        if self._document and len(choices) > 1:  # some gateways put the text in one choice and the calls in the next
            entries += (
                call for other in choices[1:] for call in as_dicts(as_dict(other.get("message")).get("tool_calls"))
            )
        if delta.get("reasoning_content") == "":
            self._reasoning["reasoning_content", None].add("")  # DeepSeek wants it back even when empty
        alone = len(pieces) + len(entries) == 1 and not self._document and _is_plain(event, choice)
        if pieces:
            self._read_pieces(pieces, event, alone)
        for entry in entries:
            self._read_call(entry, event, alone)

    def _read_pieces(self, pieces: Json, event: Json, alone: bool) -> None:
        """Reasoning and content go on in separate deltas, since LibreChat drops the content of a mixed one."""
        content = pieces.pop("content", None)
        if pieces:
            self._read_others(pieces, event, alone)
        if isinstance(content, str):
            self._on_text(content, event, "content" if alone else "")
            return
        for part in as_dicts(content):  # Mistral's form
            if part.get("type") == "text":
                self._on_text(as_str(part.get("text")), event)
            else:
                self.reasoned = True
                self.answered |= part.get("type") != "thinking"
                self._emit(Other({"content": [part]}, event))

    def _read_others(self, pieces: Json, event: Json, alone: bool) -> None:
        if all(key in pieces for key in REASONING_FIELDS):  # some releases of vLLM send both
            self._reasoning["reasoning", None].add(as_str(pieces.pop("reasoning")))
        for detail in as_dicts(pieces.get("reasoning_details")):
            self._merge_detail(detail)
        for key in REASONING_FIELDS:
            if isinstance(pieces.get(key), str):
                self._on_reasoning(pieces.pop(key), event, key, text_key=key if alone else "")
        if pieces:
            self.answered |= any(key in pieces for key in ("refusal", "audio", "images"))
            self._emit(Other(pieces, event))

    def _merge_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        if not last or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            last[key] = as_str(last.get(key)) + as_str(value) if key in ("text", "summary") else value or last.get(key)

    def _read_call(self, entry: Json, event: Json, alone: bool) -> None:
        function = as_dict(entry.get("function")) or entry
        name, arguments = as_str(function.get("name")), function.get("arguments")
        extra = {key: value for key, value in entry.items() if key not in _CALL_FIELDS and value is not None}
        if custom := as_dict(entry.get("custom")):
            name, arguments = as_str(custom.get("name")), custom.get("input")
        if function is entry:
            extra = {key: value for key, value in extra.items() if key not in ("name", "arguments")}
        # A whole reply holds whole calls, whatever their indexes say.
        index = len(self._calls.partial) if self._document else as_int(entry.get("index"))
        text_key = "arguments" if alone and not (name or extra or entry.get("id")) else ""
        self._on_call(index, as_str(entry.get("id")), name, arguments, extra, event, text_key)


def _is_plain(event: Json, choice: Json) -> bool:
    """Whether a chunk has no data of its own, such as logprobs, beside its delta."""
    for key, value in choice.items():
        if value and key != "delta":
            return False
    return all(
        not value or type(value) not in (dict, list) or key in ("choices", "usage") for key, value in event.items()
    )
