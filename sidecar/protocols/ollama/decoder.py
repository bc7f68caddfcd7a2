"""Reads one reply of `/api/chat`."""

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str
from sidecar.protocols.decoder import Decoder


class OllamaDecoder(Decoder):
    separator = b"\n"
    length_reason = "length"

    def is_document(self) -> bool:
        return not self._request.stream

    def _payload(self, frame: bytes) -> tuple[bytes, bytes]:
        return b"", frame.strip()

    def _tokens(self) -> tuple[int, int]:
        return as_int(self._usage.get("prompt_eval_count")) or 0, as_int(self._usage.get("eval_count")) or 0

    def _message(self, with_text: bool) -> Json:
        thinking = {str(field): str(text) for (field, _), text in self._reasoning.items()}
        return {"content": str(self._text) if with_text else "", **thinking}

    def _read(self, event: Json) -> None:
        message = as_dict(event.get("message"))
        thinking, content = as_str(message.get("thinking")), as_str(message.get("content"))
        calls = as_dicts(message.get("tool_calls"))
        if event.get("done"):
            self.done, self._reason, self._ending = True, as_str(event.get("done_reason")), event
            self._usage = {key: value for key, value in event.items() if key.endswith(("_count", "_duration"))}
            event = {}
        alone = not (self.done or calls or event.get("logprobs") or (thinking and content))
        if thinking:
            self._on_reasoning(thinking, event, "thinking", text_key="thinking" if alone else "")
        if content:
            self._on_text(content, event, "content" if alone else "")
        for call in calls:
            function = as_dict(call.get("function"))
            name, arguments = as_str(function.get("name")), function.get("arguments") or {}
            self._on_call(len(self._calls.partial), as_str(call.get("id")), name, arguments, {}, event)
