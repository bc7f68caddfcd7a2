"""OpenAI's chat completions."""

import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps
from sidecar.protocols.calls import Draft, new_id
from sidecar.protocols.chat_like import ChatLikeExchange
from sidecar.protocols.opening import Passes
from sidecar.protocols.round import Round
from sidecar.protocols.shape import PLACEHOLDER, Text, filling
from sidecar.protocols.turns import Turn

CHUNK = "chat.completion.chunk"
_REASONING = ("reasoning_content", "reasoning")
_CALL_FIELDS = ("index", "id", "type", "function")
_NOT_TEXT = ("role", "tool_calls", "function_call", "annotations")


class ChatRound(Round):
    def __init__(self, exchange: "ChatExchange", passes: Passes) -> None:
        super().__init__(exchange.out, exchange.client_tools, passes)
        self.exchange = exchange
        self.fields: defaultdict[str, Text] = defaultdict(Text)  # reasoning, refusal: each under its own name
        self.details: list[Json] = []  # signed reasoning, which must go back merged
        self.annotations: list[Json] = []
        self.last: Json = {}  # the event and the choice that ended the round, for their other fields
        self.last_choice: Json = {}
        self.usage_event: Json = {}
        self._event: Json = {}
        self._choice: Json = {}

    def tokens(self) -> tuple[int, int]:
        return as_int(self.usage.get("prompt_tokens")) or 0, as_int(self.usage.get("completion_tokens")) or 0

    def on_event(self, event: Json) -> None:
        self.exchange.adopt(event)
        if usage := as_dict(event.get("usage")):
            self.usage, self.usage_event = usage, event
        choices = as_dicts(event.get("choices"))
        if not choices:
            return
        self._event, self._choice = event, choices[0]
        streamed = self.body is None and "delta" in self._choice  # some streams end with the whole message again
        delta = as_dict(self._choice["delta"] if streamed else self._choice.get("message") or self._choice.get("delta"))
        if (finish := as_str(self._choice.get("finish_reason"))) or self.body is not None:
            self.finish, self.last, self.last_choice = finish, event, self._choice
            self.out_of_tokens, self.filtered = finish == "length", finish == "content_filter"
            if finish == "error":
                self.fail(self._choice.get("error") or "The model server ended its reply with an error.")

        pieces = {key: value for key, value in delta.items() if value and key not in _NOT_TEXT}
        entries = delta.get("tool_calls")
        entries = as_dicts([entries] if isinstance(entries, dict) else entries or [delta.get("function_call") or None])
        self.annotations += as_dicts(delta.get("annotations"))
        if delta.get("reasoning_content") == "":
            self.fields["reasoning_content"].add("")  # some servers want it back even when empty
        if len(pieces) == 1 and not entries and self._forward_text(delta, *next(iter(pieces.items()))):
            return
        if pieces:
            self._read_pieces(dict(pieces))
        for entry in entries:
            self._read_call(entry, alone=len(entries) == 1 and not pieces)

    def _forward_text(self, delta: Json, key: str, value: Any) -> bool:
        """Handles the common frame, which holds one piece of text, and sets up the fast path for its like."""
        passing = self.answered and self.opening.open if key == "content" else key in _REASONING
        if not passing or not isinstance(value, str) or self.body is not None:
            return False
        if key == "content":
            self.frames += 1
            self.text.add(value)
        else:
            self._reason(key, value)
        text = self.text if key == "content" else self.fields[key]
        event, choice = self._event, self._choice
        unchanged = (
            self.exchange.opened
            and all(event.get(name) == self.exchange.envelope[name] for name in ("id", "object"))
            and "created" in event
            and "model" in event
            and not event.get("usage")
            and choice.get("index") == 0
            and choice.get("finish_reason") is None
            and all(other is None for name, other in delta.items() if name != key)
            and self._frame.startswith(b"data: {")
        )
        if unchanged:
            self.exchange.out.append(self._frame)
        else:
            self._send({key: value})
        if self._is_plain():
            self.expect_more(key, text, None if unchanged else filling(self._chunk({key: PLACEHOLDER})))
        return True

    def _is_plain(self) -> bool:
        """Whether the frame has no data of its own, such as logprobs, beside its delta."""
        return (
            self.body is None
            and not any(value for key, value in self._choice.items() if key != "delta")
            and not any(
                value and isinstance(value, dict | list)
                for key, value in self._event.items()
                if key not in ("choices", "usage")
            )
        )

    def _reason(self, key: str, text: str) -> None:
        self.exchange.reasoning = self.fields[key]
        self.hear_reasoning(text, self.fields[key])

    def _read_pieces(self, pieces: Json) -> None:
        """Reasoning and content go in separate deltas, and one reasoning field is enough."""
        content = pieces.pop("content", None)
        if all(key in pieces for key in _REASONING):
            self.fields["reasoning"].add(as_str(pieces.pop("reasoning")))
        for key, value in pieces.items():
            if isinstance(value, str) and key in _REASONING:
                self._reason(key, value)
            elif isinstance(value, str):
                self.fields[key].add(value)
            self.answered |= key in ("refusal", "audio", "images")
        for detail in as_dicts(pieces.get("reasoning_details")):
            self._merge_detail(detail)
        if pieces:
            self._send(pieces)
        if isinstance(content, str):
            self.hear_text(content)
        else:
            for part in as_dicts(content):  # Mistral's form
                if part.get("type") == "text":
                    self.hear_text(as_str(part.get("text")))
                else:
                    self.reasoned = True
                    self.answered |= part.get("type") != "thinking"
                    self._send({"content": [part]})

    def _merge_detail(self, detail: Json) -> None:
        last = self.details[-1] if self.details else {}
        if not last or "data" in detail or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self.details.append(dict(detail))
            return
        for key, value in detail.items():
            last[key] = as_str(last.get(key)) + as_str(value) if key in ("text", "summary") else value or last.get(key)

    def _read_call(self, entry: Json, alone: bool) -> None:
        function = as_dict(entry.get("function")) or entry
        name, arguments = as_str(function.get("name")), function.get("arguments")
        extra = {key: value for key, value in entry.items() if key not in _CALL_FIELDS and value is not None}
        if custom := as_dict(entry.get("custom")):
            name, arguments = as_str(custom.get("name")), custom.get("input")
        if function is entry:
            extra = {key: value for key, value in extra.items() if key not in ("name", "arguments")}
        # A whole reply holds whole calls, whatever their indexes say.
        index = len(self.calls.drafts) if self.body is not None else as_int(entry.get("index"))
        draft = self.hear_call(index, as_str(entry.get("id")), name, arguments, extra)
        if draft.owner == "client" and alone and not (name or extra or entry.get("id")) and self._is_plain():
            piece = {"tool_calls": [self.entry(draft, PLACEHOLDER, first=False)]}
            self.expect_more("arguments", draft.arguments, filling(self._chunk(piece)))

    def entry(self, draft: Draft, arguments: str, first: bool) -> Json:
        number = self.calls.clients.index(draft)
        # Of parallel calls only the first is signed, and that one may have been a search.
        extra = {**self.calls.drafts[0].extra, **draft.extra} if number == 0 else draft.extra
        kind, key = ("custom", "input") if "custom" in draft.extra else ("function", "arguments")
        if not first:
            return {"index": number, kind: {key: arguments}}
        return {
            **extra,
            "index": number,
            "id": draft.id,
            "type": kind,
            kind: {"name": draft.name, key: arguments},
        }

    def send_call(self, draft: Draft, arguments: str, first: bool) -> None:
        entry = self.entry(draft, arguments, first)
        self._send({"tool_calls": [entry if first or arguments else {**draft.extra, **entry}]})

    def send_text(self, text: str) -> None:
        self._send({"content": text})

    def _send(self, delta: Json) -> None:
        if self.exchange.stream:
            self.exchange.send(self._chunk(delta))
            self._choice = {**self._choice, "logprobs": None} if self._choice.get("logprobs") else self._choice

    def _chunk(self, delta: Json) -> bytes:
        return self.exchange.chunk(delta, None, self._event, self._choice)

    def message(self) -> Json:
        message: Json = {"role": "assistant", "content": str(self.text) or None}
        message.update((key, str(text)) for key, text in self.fields.items())
        if self.details:
            message["reasoning_details"] = self.details
        return message


class ChatExchange(ChatLikeExchange):
    api = "chat"
    limit_keys = ("max_tokens", "max_completion_tokens", "n_predict")

    def __init__(self, raw: bytes, body: Json) -> None:
        super().__init__(raw, body)
        self.envelope: Json = {}
        self.opened = False  # the role has been sent

    def wants_json(self) -> bool:
        return as_dict(self.body.get("response_format")).get("type") not in (None, "text")

    def replay(self, turn: Turn, short: bool) -> list[Json]:
        calls, results = [], []
        for lookup in turn.lookups:
            call = lookup.call
            function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
            calls.append({**call.extra, "id": call.id, "type": "function", "function": function})
            results.append({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": lookup.text(short)})
        return [{**turn.said, "tool_calls": calls}, *results]

    def calls_in_history(self) -> Iterator[tuple[int, str]]:
        for place, message in enumerate(self.history):
            for call in as_dicts(as_dict(message).get("tool_calls")):
                yield place, as_str(call.get("id"))

    def read(self, passes: Passes) -> Round:
        return ChatRound(self, passes)

    def said(self, last: Round) -> Json:
        assert isinstance(last, ChatRound)
        # Beside a call of the client's, the text comes back with that call.
        return {**last.message(), "content": None} if last.calls.clients else last.message()

    def adopt(self, event: Json) -> None:
        """The first id that the server gives is the completion's id."""
        if not self.envelope and event.get("id"):
            self._set_envelope(event)

    def _set_envelope(self, event: Json) -> None:
        self.envelope = {
            "id": event.get("id") or f"chatcmpl-{new_id()}",
            "object": CHUNK,
            "created": event.get("created") or int(time.time()),
            "model": event.get("model") or self.model,
        }

    def _wrapped(self, event: Json, choices: list[Json]) -> Json:
        if not self.envelope:
            self._set_envelope(event)
        wrapped = {**self.envelope, **event, **self.envelope, "choices": choices}
        wrapped.pop("usage", None)
        return wrapped

    def chunk(self, delta: Json, finish: str | None = None, event: Json = {}, choice: Json = {}) -> bytes:  # noqa: B006
        """A frame of our completion. What else the server's `event` and `choice` held is kept."""
        choice = {**choice, "index": 0, "delta": delta, "finish_reason": finish}
        choice.pop("message", None)
        return b"data: %s\n\n" % dumps(self._wrapped(event, [choice]))

    def send(self, frame: bytes) -> None:
        if not self.opened:
            self.opened = True
            self.out.append(self.chunk({"role": "assistant", "content": ""}))
        self.out.append(frame)

    def send_marker(self, line: str) -> None:
        if self.stream:
            self.send(self.chunk({"reasoning_content": line}))

    def keep_alive(self) -> None:
        self.send(self.chunk({}))

    def finish(self, out_of_tokens: bool) -> bytes:
        last = self.rounds[-1]
        assert isinstance(last, ChatRound)
        if out_of_tokens:
            reason = "length"
        elif last.calls.clients:
            reason = "tool_calls"
        else:
            reason = "stop" if last.finish in ("", "tool_calls", "function_call") else last.finish
        return self._end_stream(last, reason) if self.stream else self._whole(last, reason)

    def _annotations(self, last: ChatRound, rounds: list[Round]) -> list[Json]:
        text = Text()
        text.escaped = bytearray().join(past.text.escaped for past in rounds)
        return [*last.annotations, *({"type": "url_citation", "url_citation": c.span} for c in self.cite(text))]

    def _end_stream(self, last: ChatRound, reason: str) -> bytes:
        if annotations := self._annotations(last, self.rounds):
            self.send(self.chunk({"annotations": annotations}))
        choice = {key: value for key, value in last.last_choice.items() if key != "logprobs"}
        self.send(self.chunk({}, reason, last.last, choice))
        if as_dict(self.body.get("stream_options")).get("include_usage") and (usage := self.total_usage()):
            self.send(b"data: %s\n\n" % dumps({**self._wrapped(last.usage_event, []), "usage": usage}))
        self.send(b"data: [DONE]\n\n")
        return self.drain()

    def _whole(self, last: ChatRound, reason: str) -> bytes:
        if len(self.rounds) == 1 and not self.restored and (intact := last.intact_body()):
            return intact
        own = as_dict(last.last_choice.get("message"))
        message = {**own, **last.message(), "content": str(last.text)}
        if isinstance(own.get("content"), list) and not last.opening.is_call:
            message["content"] = own["content"]
        message.pop("tool_calls", None)
        message.pop("function_call", None)
        if last.calls.clients:
            entries = [last.entry(draft, str(draft.arguments), first=True) for draft in last.calls.clients]
            message["tool_calls"] = [{key: v for key, v in entry.items() if key != "index"} for entry in entries]
            message["content"] = message["content"] or None
        if annotations := self._annotations(last, [last]):
            message["annotations"] = annotations
        choice = {**last.last_choice, "index": 0, "message": message, "finish_reason": reason}
        choice.pop("delta", None)
        body = {**self._wrapped(last.last, [choice]), "object": "chat.completion"}
        return dumps({**body, "usage": usage} if (usage := self.total_usage()) else body)

    def error_event(self, message: str) -> bytes:
        return b"data: %s\n\n" % dumps(self.error_body(502, message))
