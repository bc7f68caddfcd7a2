"""Writes the client's one chat completion."""

import time
from collections.abc import Iterable

from sidecar.citations.links import Citation
from sidecar.evidence.sources import Source, Sources
from sidecar.jsonio import Json, as_dict, as_dicts, dumps
from sidecar.protocols.call_reader import new_id
from sidecar.protocols.chat import open_webui
from sidecar.protocols.chat.message import MessageEncoder
from sidecar.protocols.encoder import FORWARD, PLACEHOLDER, AnswerStyle, Template
from sidecar.protocols.events import CallDelta, Delta, Event, Other, ReasoningDelta
from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.request import ClientRequest
from sidecar.toolcalls.definitions import NAMES


class ChatEncoder(MessageEncoder):
    stop_words = {"stop": "stop", "length": "length", "tool_calls": "tool_calls"}

    def __init__(self, request: ClientRequest, sources: Sources, style: AnswerStyle) -> None:
        super().__init__(request, sources, style)
        self._head: Json = {}  # the fields that every chunk repeats
        self._annotations: list[Json] = []  # the server's own
        self._marker_field = style.reasoning_field
        self._subjects: dict[str, str] = {}
        self._results: dict[int, Json] = {}  # this request's, by number
        self._shown: set[int] = set()  # the sources whose passages were sent
        self._logged: Json = {}  # the latest chunk whose logprobs were sent

    def template(self, delta: Delta) -> Template:
        if self._can_forward(delta):
            return FORWARD
        return Template(self._chunk(_fields(delta, PLACEHOLDER), delta.raw))

    def keep_alive(self) -> None:
        self._send({})

    def fail(self, message: str, usage: Json) -> bytes:
        return self.take() + _frame(self._request.api.error_body(502, message))

    @staticmethod
    def _whole_call(call: CallDelta, arguments: str) -> Json:
        kind, key = _call_kind(call)
        return {**call.extra, "id": call.id, "type": kind, kind: {"name": call.name, key: arguments}}

    def _send_marker(self, line: str) -> None:
        """On the model's own field, so that a client which reads only that one shows both."""
        self._send({str(next(reversed(self._reasoning), self._marker_field)): line})

    def _write_lookup(self, lookup: Lookup, subject: str) -> None:
        super()._write_lookup(lookup, subject)
        self._subjects[lookup.id] = subject
        if not lookup.error:
            self._show(open_webui.started(lookup, subject))

    def lookup_ended(self, lookup: Lookup) -> None:
        super().lookup_ended(lookup)
        if lookup.call.name in NAMES:
            self._show(open_webui.ended(lookup, self._subjects[lookup.id]))
        if evidence := lookup.evidence:
            self._results |= {s.number: {"title": s.title, "url": s.url, "date": s.date} for s in evidence.sources}
            self._show_passages(source for source in evidence.sources if source.number not in evidence.repeats)

    def _show(self, event: Json) -> None:
        if self._request.stream:
            self._send({}, {"event": event})

    def _show_passages(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self._shown.add(source.number)
            self._show(open_webui.passages(source))

    def _show_quotes(self) -> None:
        # Sources of earlier turns would otherwise be listed with nothing but a title.
        self._show_passages(cited.source for cited in self.cited if cited.source.number not in self._shown)
        quotes = {(cited.source.number, cited.quote): cited for cited in self.cited if cited.quote}
        for cited in quotes.values():
            self._show(open_webui.quote(cited.source, cited.quote))

    def _send_delta(self, delta: Delta) -> None:
        if self._can_forward(delta):
            self._out.append(delta.frame)
        elif delta.text or isinstance(delta, CallDelta) or _choice(delta.raw).get("logprobs"):
            self._send(_fields(delta, delta.text), delta.raw)

    def _can_forward(self, delta: Delta) -> bool:
        """Whether the server's frame is one that we would write ourselves."""
        event, head = delta.raw, self._head
        if not head or not delta.frame.startswith(b"data: {") or isinstance(delta, CallDelta):
            return False
        choice = event["choices"][0]
        return (
            (event.get("id"), event.get("object")) == (head["id"], head["object"])
            and "created" in event
            and "model" in event
            and not event.get("usage")
            and as_dict(choice).get("index") == 0
            and choice.get("finish_reason") is None
            and all(value is None or key == delta.text_key for key, value in as_dict(choice.get("delta")).items())
        )

    def _write_other(self, event: Event) -> None:
        if isinstance(event, Other):
            self._annotations += as_dicts(event.value.get("annotations"))
            fields = {key: value for key, value in event.value.items() if key != "annotations"}
            if fields and self._request.stream:
                self._send(fields, event.raw)

    def _finish(self, reason: str, usage: Json) -> bytes:
        if not self._request.stream:
            return self._intact_body() or self._body(reason, usage)
        annotations = self._all_annotations()
        self._show_quotes()
        self._logged = {**self._ended.raw, **self._search_results()}
        # LobeChat reads annotations only on the chunk with the finish reason, where OpenAI sends them.
        self._send({"annotations": annotations} if annotations else {}, self._logged, reason)
        if usage and as_dict(self._request.body.get("stream_options")).get("include_usage"):
            self._out.append(_frame({**self._wrapped(self._ended.raw, []), "usage": usage}))
        return self.take() + b"data: [DONE]\n\n"

    def _body(self, reason: str, usage: Json) -> bytes:
        choice = _choice(self._ended.raw)
        own = as_dict(choice.get("message") or choice.get("delta"))
        message = {key: value for key, value in own.items() if key not in ("tool_calls", "function_call")}
        message |= {str(field): str(text) for field, text in self._reasoning.items()}
        message |= self.answer()[0]
        if self._calls and not self._text:
            message["content"] = None
        if thinking := [part for part in as_dicts(own.get("content")) if part.get("type") != "text"]:
            message["content"] = [*thinking, {"type": "text", "text": str(self._text)}]
        if annotations := self._all_annotations():
            message["annotations"] = annotations
        choice = {**choice, "index": 0, "message": message, "finish_reason": reason}
        choice.pop("delta", None)
        body = {**self._wrapped(self._ended.raw, [choice]), "object": "chat.completion", **self._search_results()}
        return dumps({**body, "usage": usage} if usage else body)

    def _search_results(self) -> Json:
        """As Perplexity lists them."""
        return {"search_results": list(self._results.values())} if self._searched else {}

    def _all_annotations(self) -> list[Json]:
        return [*self._annotations, *map(_annotation, self._cite(self._text))]

    def _send(self, delta: Json, event: Json | None = None, finish: str | None = None) -> None:
        if not self._head:
            self._out.append(self._chunk({"role": "assistant", "content": ""}, {}))
        self._out.append(self._chunk(delta, event or {}, finish))
        self._logged = event or {}

    def _chunk(self, delta: Json, event: Json, finish: str | None = None) -> bytes:
        """A frame of our completion. What else the server's `event` held is kept."""
        choice = {**_choice(event), "index": 0, "delta": delta, "finish_reason": finish}
        choice.pop("message", None)
        if event is self._logged and choice.get("logprobs"):
            choice["logprobs"] = None
        return _frame(self._wrapped(event, [choice]))

    def _wrapped(self, event: Json, choices: list[Json]) -> Json:
        self._head = self._head or {
            "id": self._envelope.get("id") or f"chatcmpl-{new_id()}",
            "object": "chat.completion.chunk",
            "created": self._envelope.get("created") or int(time.time()),
            "model": self._envelope.get("model") or self._request.model,
        }
        wrapped = {**self._head, **event, **self._head, "choices": choices}
        wrapped.pop("usage", None)
        return wrapped


def _annotation(cited: Citation) -> Json:
    """`content` is OpenRouter's field for the source's words."""
    content = {"content": cited.quote} if cited.quote else {}
    return {"type": "url_citation", "url_citation": {**cited.span, **content}}


def _frame(event: Json) -> bytes:
    return b"data: %s\n\n" % dumps(event)


def _choice(event: Json) -> Json:
    return next(iter(as_dicts(event.get("choices"))), {})


def _fields(delta: Delta, text: str) -> Json:
    if isinstance(delta, ReasoningDelta):
        return {str(delta.block): text}
    if not isinstance(delta, CallDelta):
        return {"content": text}
    if delta.first:
        return {"tool_calls": [{**ChatEncoder._whole_call(delta, text), "index": delta.number}]}
    kind, key = _call_kind(delta)
    late = {} if text else delta.extra  # a signature may come in a delta of its own
    return {"tool_calls": [{**late, "index": delta.number, kind: {key: text}}]}


def _call_kind(call: CallDelta) -> tuple[str, str]:
    return ("custom", "input") if "custom" in call.extra else ("function", "arguments")
