"""Ollama's own `/api/chat`: one JSON object a line, whole calls, and a last line with the counts."""

from collections.abc import Iterator
from datetime import UTC, datetime

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps
from sidecar.protocols.calls import Draft
from sidecar.protocols.chat_like import ChatLikeExchange
from sidecar.protocols.opening import Passes
from sidecar.protocols.round import Round
from sidecar.protocols.shape import Text
from sidecar.protocols.turns import Turn


class OllamaRound(Round):
    separator = b"\n"

    def __init__(self, exchange: "OllamaExchange", passes: Passes) -> None:
        super().__init__(exchange.out, exchange.client_tools, passes)
        self.exchange = exchange
        self.thinking = Text()
        self.last: Json = {}
        self._event: Json = {}

    def is_document(self) -> bool:
        return not self.exchange.stream

    def payload(self, frame: bytes) -> tuple[bytes, bytes]:
        return b"", frame.strip()

    def tokens(self) -> tuple[int, int]:
        return as_int(self.usage.get("prompt_eval_count")) or 0, as_int(self.usage.get("eval_count")) or 0

    def on_event(self, event: Json) -> None:
        message = as_dict(event.get("message"))
        thinking, content = as_str(message.get("thinking")), as_str(message.get("content"))
        calls = as_dicts(message.get("tool_calls"))
        if event.get("done"):
            self.last, self.done = event, True
            self.usage = {key: value for key, value in event.items() if key.endswith(("_count", "_duration"))}
            self.out_of_tokens = event.get("done_reason") == "length"
        else:
            self._event = event
        if thinking:
            self.exchange.reasoning = self.thinking
            self.hear_reasoning(thinking, self.thinking)
            self._send(thinking=thinking)
        if content:
            self.hear_text(content)
        for call in calls:
            function = as_dict(call.get("function"))
            name, arguments = as_str(function.get("name")), function.get("arguments") or {}
            self.hear_call(len(self.calls.drafts), as_str(call.get("id")), name, arguments, {})
        if not (self.done or calls or event.get("logprobs")):
            if thinking and not content:
                self.expect_more("thinking", self.thinking, None)
            elif content and not thinking and self.answered and self.opening.open:
                self.expect_more("content", self.text, None)

    def entry(self, draft: Draft) -> Json:
        function = {"index": self.calls.clients.index(draft), "name": draft.name, "arguments": draft.value}
        return {"id": draft.id, "function": function}

    def send_text(self, text: str) -> None:
        self._send(content=text)

    def send_call(self, draft: Draft, arguments: str, first: bool) -> None:
        self._send(tool_calls=[self.entry(draft)])

    def _send(self, **message: object) -> None:
        self.exchange.send(message, self._event)
        self._event = {key: value for key, value in self._event.items() if key != "logprobs"}


class OllamaExchange(ChatLikeExchange):
    api = "ollama"
    stream_type = "application/x-ndjson"
    frame_break = b""  # Ollama's clients take an empty line for bad JSON
    limit_keys = ("num_predict",)
    no_text = ""

    def __init__(self, raw: bytes, body: Json) -> None:
        super().__init__(raw, body)
        self.stream = body.get("stream") is not False

    def wants_json(self) -> bool:
        return bool(self.body.get("format"))

    def limits_in(self, body: Json) -> Json:
        return as_dict(body.get("options"))

    def with_limits(self, body: Json, limits: Json) -> Json:
        return {**body, "options": {**body["options"], **limits}}

    def replay(self, turn: Turn, short: bool) -> list[Json]:
        calls, results = [], []
        for lookup in turn.lookups:
            call = lookup.call
            calls.append({"id": call.id, "function": {"name": call.name, "arguments": call.arguments}})
            results.append(
                {"role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": lookup.text(short)}
            )
        return [{**turn.said, "tool_calls": calls}, *results]

    # Ollama's clients drop a call's id, so its name and arguments stand for it.

    def calls_in_history(self) -> Iterator[tuple[int, str]]:
        for place, message in enumerate(self.history):
            for call in as_dicts(as_dict(message).get("tool_calls"))[:1]:
                yield place, _key(as_dict(call.get("function")))

    def call_key(self, last: Round) -> str:
        return _key({"name": last.calls.clients[0].name, "arguments": last.calls.clients[0].value})

    def read(self, passes: Passes) -> Round:
        return OllamaRound(self, passes)

    def said(self, last: Round) -> Json:
        assert isinstance(last, OllamaRound)
        thinking = {"thinking": str(last.thinking)} if last.thinking else {}
        return {"role": "assistant", "content": "" if last.hands_over else str(last.text), **thinking}

    def _line(self, message: Json, event: Json) -> Json:
        head = event or {"model": self.model, "created_at": datetime.now(UTC).isoformat().replace("+00:00", "Z")}
        return {**head, "message": {"role": "assistant", "content": "", **message}, "done": False}

    def send(self, message: Json, event: Json) -> None:
        if self.stream:
            self.out.append(dumps(self._line(message, event)) + b"\n")

    def send_marker(self, line: str) -> None:
        self.send({"thinking": line}, {})

    def keep_alive(self) -> None:
        self.send({}, {})

    def finish(self, out_of_tokens: bool) -> bytes:
        last = self.rounds[-1]
        assert isinstance(last, OllamaRound)
        self.cite(last.text)  # this API has no place for citations, but they are counted
        message: Json = {}
        if not self.stream:
            if len(self.rounds) == 1 and (intact := last.intact_body()):
                return intact
            message = {**self.said(last), "content": str(last.text)}
            if last.calls.clients:
                message["tool_calls"] = [last.entry(draft) for draft in last.calls.clients]
        reason = "length" if out_of_tokens else last.last.get("done_reason") or "stop"
        line = {**self._line(message, last.last), **self.total_usage(), "done": True, "done_reason": reason}
        return self.drain() + dumps(line) + b"\n"

    def error_event(self, message: str) -> bytes:
        return dumps(self.error_body(502, message)) + b"\n"

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        return {"error": message}


def _key(function: Json) -> str:
    return str([function.get("name"), sorted(as_dict(function.get("arguments")).items())])
