"""Reads one reply of the model server into events, and says how the round ended. Each API adds what its JSON means."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Hashable
from typing import Any, ClassVar

from sidecar.jsonio import Json, as_dict, as_int, as_str, loads
from sidecar.protocols.call_reader import CallReader, PartialToolCall
from sidecar.protocols.events import CallDelta, Delta, Ended, Event, ReasoningDelta, TextDelta
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.results import (
    Answered,
    CallsClientTool,
    CutOff,
    Empty,
    ModelOutput,
    Rejected,
    RoundResult,
    ServerTiming,
    WantsLookups,
)
from sidecar.protocols.streaming.filters import TextFilter
from sidecar.protocols.streaming.framing import read_event
from sidecar.protocols.text import Text
from sidecar.toolcalls import text_calls
from sidecar.toolcalls.text_calls import IsQuoted

MAX_CALLS = 256
CUT_SHORT = "The model server's reply ended before it was complete."


class Decoder(ABC):
    separator: ClassVar[bytes] = b"\n\n"
    length_reason: ClassVar[str]  # the API's words for why the model stopped
    filter_reason: ClassVar[str] = "content_filter"

    def __init__(self, request: ClientRequest, tools: Collection[str], is_quoted: IsQuoted) -> None:
        """`tools` are the names of ours that the model may call, also by writing the call as text."""
        self.done = False  # nothing more is to come
        self.answered = False
        self.reasoned = False
        self._request = request
        self._detector = text_calls.TextToolCallDetector(tools, is_quoted)
        self.filters: tuple[TextFilter, ...] = (self._detector,)
        self._tools, self._is_quoted = tools, is_quoted
        self._events: list[Event] = []
        self._frame = b""  # the one being read
        self._document = b""  # the reply, where it is no stream
        self._text = Text()
        self._first_char = ""
        self._held: list[str] | None = []  # the text's opening, until it may go on
        self._reasoning: defaultdict[tuple[Hashable, Hashable], Text] = defaultdict(Text)  # by block and part
        self._calls = CallReader(request.client_tools)
        self._ours_reported = self._clients_reported = 0
        self._deltas = 0
        self._native_call = False
        self._usage: Json = {}
        self._timings: Json = {}
        self._reason = ""
        self._ending: Json = {}  # the JSON that held the reason
        self._error: tuple[str, bool] | None = None  # with whether it is the server's own

    def is_document(self) -> bool:
        """Whether a reply that starts as JSON is one document. Servers get the content type wrong."""
        return True

    def read_frame(self, frame: bytes) -> list[Event]:
        if not self.done:
            self._frame = frame
            self._read_json(*self._payload(frame))
        return self._take_events()

    def read_document(self, document: bytes) -> list[Event]:
        self._document, self.done = document, True
        self._read_json(b"", document)
        return self._take_events()

    def read_text(self, earlier: TextDelta, text: str, frame: bytes) -> list[Event]:
        """Reads a frame that differs from an earlier delta's only in its text."""
        self._frame = frame
        self._on_text(text, earlier.raw, earlier.text_key)
        self._read_running_total(frame)
        return self._take_events()

    def record(self, sent: Delta, pieces: int) -> None:
        """Keeps the text of several pieces that the client has already."""
        self._deltas += pieces
        if isinstance(sent, ReasoningDelta):
            self._reasoning[sent.block, sent.part].add(sent.text)
        elif isinstance(sent, CallDelta):
            self._calls.clients[sent.number].arguments.add(sent.text)
        else:
            self._text.add(self._detector.feed(sent.text))
        self._read_running_total(sent.frame)

    def fail(self, error: Any, by_server: bool = False) -> None:
        self.done = True
        self._error = self._error or (as_str(as_dict(error).get("message")) or str(error), by_server)

    def close(self) -> list[Event]:
        if not (self.done or self._reason):
            self.fail(CUT_SHORT)
        rest = self._detector.close()
        found = self._detector.found
        calls = found.calls or ([] if self._calls.partial else self._detector.announced_calls)
        if self.reasoned and not (calls or self._first_char or rest.strip() or self._calls.partial):
            # vLLM's reasoning parser takes in a call that the model wrote before it closed its thinking.
            thought = str(next(reversed(self._reasoning.values()), ""))
            calls = text_calls.calls_at_end(thought, self._tools, self._is_quoted)
        for number, (name, arguments) in enumerate(calls):
            self._calls.add(("text", number), "", name, arguments, {})
        out_of_tokens = self._out_of_tokens
        self._calls.close(out_of_tokens, found.cut_off or (out_of_tokens and bool(found.wrapper)))
        if not self._error:
            # A server's parser may leave a call's opening tag in the text.
            self._write(rest.removesuffix(found.wrapper) if self._calls.has_ours else rest, {})
            if self._held and self._first_char and not self._calls.has_ours:
                self._open_text({})
            self._report_calls({})
        self._events.append(Ended(self._reason, self._ending, b"" if self._calls.has_ours else self._document))
        return self._take_events()

    def result(self) -> RoundResult:
        out_of_tokens, calls = self._out_of_tokens, tuple(self._calls.ours)
        reply = ModelOutput(
            self._text,
            self._usage,
            *self._tokens(),
            self._deltas,
            self.answered,
            self.reasoned,
            out_of_tokens,
            self._native_call,
            self._dropped_share(),
            self._server_timing(),
        )
        # Whole calls are worth running after an error too, unless the client has seen a broken text.
        if self._error and not (calls and not (self._request.stream and (self.answered or self.reasoned))):
            return Rejected(reply, self._error[0], by_server=self._error[1])
        if self._calls_client_tool():
            return CallsClientTool(reply, calls, self._message(with_text=False) if calls else None)
        if calls:
            return WantsLookups(reply, calls, self._message(with_text=True))
        if self._calls.cut_off:
            return CutOff(reply)
        if self.answered or self._reason == self.filter_reason or (self.reasoned and out_of_tokens):
            return Answered(reply)
        return Empty(reply, lost_call=self._reason in ("tool_calls", "tool_use"))

    @property
    def _out_of_tokens(self) -> bool:
        return self._reason == self.length_reason and not self._detector.ended

    def _dropped_share(self) -> float:
        if not (dropped := self._detector.dropped):
            return 0.0
        kept = sum(len(str(text)) for text in (self._text, *self._reasoning.values()))
        return dropped / (dropped + kept + len(str(self._detector.found.calls)))

    def _server_timing(self) -> ServerTiming | None:
        """llama.cpp sends `timings` with the end of a reply, and Ollama's own API a duration in nanoseconds."""
        tokens, milliseconds = as_int(self._timings.get("prompt_n")), self._timings.get("prompt_ms")
        if tokens and isinstance(milliseconds, int | float) and milliseconds > 0:
            return ServerTiming(milliseconds / 1e3, tokens)
        nanoseconds = as_int(self._usage.get("prompt_eval_duration")) or 0
        return ServerTiming(nanoseconds / 1e9) if nanoseconds > 0 else None

    # What an API says.

    @abstractmethod
    def _read(self, event: Json) -> None:
        """Reads one frame's JSON, or the whole document."""

    @abstractmethod
    def _tokens(self) -> tuple[int, int]:
        """Prompt and completion tokens, as reported."""

    @abstractmethod
    def _message(self, with_text: bool) -> Any:
        """The round's reasoning and text as history. Beside a call of the client's, the text comes back with that."""

    def _calls_client_tool(self) -> bool:
        return bool(self._calls.clients)

    def _payload(self, frame: bytes) -> tuple[bytes, bytes]:
        return read_event(frame)

    # What an API may call. `text_key` is given for a frame that holds this piece and nothing of note beside it.

    def _on_text(self, text: str, raw: Json, text_key: str = "") -> None:
        self._deltas += bool(text)
        released = self._detector.feed(text)
        self.done |= self._detector.ended
        self._write(released, raw, text_key if released == text else "")

    def _on_reasoning(self, text: str, raw: Json, block: Hashable, part: Hashable = None, text_key: str = "") -> None:
        self._deltas += bool(text)
        self.reasoned = True
        self._reasoning[block, part].add(text)
        self._emit(ReasoningDelta(text, raw, self._frame if text_key else b"", text_key, block=block, part=part))

    def _on_call(
        self, index: object, call_id: str, name: str, arguments: Any, extra: Json, raw: Json, text_key: str = ""
    ) -> None:
        self._native_call = True
        call, text = self._calls.add(index, call_id, name, arguments, extra)
        self._deltas += bool(name or text)
        if call in self._calls.clients[: self._clients_reported]:
            self._emit_call(call, text, raw, first=False, text_key=text_key)
        self._report_calls(raw)
        if len(self._calls.partial) >= MAX_CALLS and not self._calls.clients:
            self.done = True  # Gemini can repeat one call for ever

    def _emit(self, event: Event) -> None:
        self._events.append(event)

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def _read_running_total(self, frame: bytes) -> None:
        """Gemini, and vLLM on request, put the usage so far in every frame."""
        if b"usage" in frame:
            latest = as_dict(loads(self._payload(frame)[1].decode(errors="replace")))
            self._usage = as_dict(latest.get("usage")) or self._usage

    def _read_json(self, name: bytes, data: bytes) -> None:
        if data == b"[DONE]":
            self.done = True
        elif name == b"error" or data.startswith((b"{", b"[")):  # anything else is a keep-alive
            try:
                event = loads(data.decode(errors="replace"))
            except ValueError:
                event = None
            if not isinstance(event, dict):
                self.fail("The model server sent something that is not a JSON object.")
            elif name == b"error" or event.get("error") or "error" in (event.get("object"), event.get("type")):
                self.fail(event.get("error") or event, by_server=True)
            else:
                self._timings = as_dict(event.get("timings")) or self._timings
                self._read(event)

    def _write(self, text: str, raw: Json, text_key: str = "") -> None:
        if self._held is None:
            self._text.add(text)
            self._emit(TextDelta(text, raw, self._frame if text_key else b"", text_key))
            return
        # White space alone is no answer, and a preamble would spoil a JSON one.
        self._held.append(text)
        self._first_char = self._first_char or text.lstrip()[:1]
        if self._first_char and (self._first_char in "{[" or not self._request.options.constrained):
            self._open_text(raw, text_key if len(self._held) == 1 else "")

    def _open_text(self, raw: Json, text_key: str = "") -> None:
        text, self._held, self.answered = "".join(self._held or ()), None, True
        self._write(text, raw, text_key)

    def _report_calls(self, raw: Json) -> None:
        for whole in self._calls.ours[self._ours_reported :]:
            self._ours_reported += 1
            self._emit(whole)
        for call in self._calls.clients[self._clients_reported :]:
            self._clients_reported += 1
            self.answered = True
            self._emit_call(call, str(call.arguments), raw, first=True)

    def _emit_call(self, call: PartialToolCall, text: str, raw: Json, first: bool, text_key: str = "") -> None:
        number = self._calls.clients.index(call)
        # Of parallel calls Gemini signs only the first, and that one may have been a search.
        extra = {**self._calls.partial[0].extra, **call.extra} if number == 0 else dict(call.extra)
        frame = self._frame if text_key else b""
        self._emit(
            CallDelta(text, raw, frame, text_key, number=number, id=call.id, name=call.name, first=first, extra=extra)
        )
