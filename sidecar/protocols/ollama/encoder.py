"""Writes the client's one reply of `/api/chat`."""

from datetime import UTC, datetime

from sidecar.jsonio import Json, dumps
from sidecar.protocols.call_reader import arguments_object
from sidecar.protocols.chat.message import MessageEncoder
from sidecar.protocols.encoder import FORWARD, Template
from sidecar.protocols.events import CallDelta, Delta, Event, ReasoningDelta


class OllamaEncoder(MessageEncoder):
    content_type = "application/x-ndjson"
    frame_break = b""  # Ollama's clients take an empty line for bad JSON
    stop_words = {"stop": "stop", "length": "length", "tool_calls": "stop"}
    _logged: Json | None = None  # the latest line whose logprobs were sent

    def template(self, delta: Delta) -> Template:
        return FORWARD

    def keep_alive(self) -> None:
        self._send({}, {})

    def fail(self, message: str, usage: Json) -> bytes:
        return self.take() + dumps(self._request.api.error_body(502, message)) + b"\n"

    def _send_marker(self, line: str) -> None:
        self._send({"thinking": line}, {})

    def _send_delta(self, delta: Delta) -> None:
        if isinstance(delta, CallDelta):
            self._send({"tool_calls": [self._whole_call(delta, delta.text)]}, delta.raw)
        elif delta.text or delta.raw.get("logprobs"):
            self._send({"thinking" if isinstance(delta, ReasoningDelta) else "content": delta.text}, delta.raw)

    def _write_other(self, event: Event) -> None:
        """This API has nothing but text, thinking and calls."""

    def _finish(self, reason: str, usage: Json) -> bytes:
        self._cite(self._text)  # this API has no place for annotations, but citations are counted
        message: Json = {}
        if not self._request.stream:
            if intact := self._intact_body():
                return intact
            message = self.answer()[0] | {str(field): str(text) for field, text in self._reasoning.items()}
        last = {**self._line(message, self._ended.raw), **usage, "done": True, "done_reason": reason}
        return self.take() + dumps(last) + b"\n"

    def _send(self, message: Json, event: Json) -> None:
        line = self._line(message, event)
        if event is self._logged:
            line.pop("logprobs", None)
        self._logged = event
        self._out.append(dumps(line) + b"\n")

    def _line(self, message: Json, event: Json) -> Json:
        if not event:
            event = {"model": self._request.model, "created_at": datetime.now(UTC).isoformat().replace("+00:00", "Z")}
        return {**event, "message": {"role": "assistant", "content": "", **message}, "done": False}

    @staticmethod
    def _whole_call(call: CallDelta, arguments: str) -> Json:
        function = {"index": call.number, "name": call.name, "arguments": arguments_object(arguments)}
        return {"id": call.id, "function": function}
