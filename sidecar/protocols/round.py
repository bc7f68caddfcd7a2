"""Reading one reply of the model server. A dialect adds what its events mean."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Any, ClassVar

from sidecar.jsonio import Json, as_dict, as_str, loads
from sidecar.protocols.calls import Call, CallReader, Draft
from sidecar.protocols.frames import Framer, read_event
from sidecar.protocols.opening import Opening, Passes
from sidecar.protocols.shape import Rewrite, Run, Text, start_run
from sidecar.protocols.tools import SEARCH

MAX_BODY_BYTES = 128 * 2**20
MAX_CALLS = 256
CUT_SHORT = "The model server's reply ended before it was complete."


class Round(ABC):
    """Bytes go in through `feed` and `close`; frames for the client gather in `out`."""

    separator: ClassVar[bytes] = b"\n\n"

    def __init__(self, out: list[bytes], client_tools: Collection[str], passes: Passes) -> None:
        self.calls = CallReader(client_tools)
        self.on_call: Callable[[Call], None] = lambda call: None  # hears of each call of ours once it is whole
        self.opening = Opening(passes)
        self.text = Text()
        self.usage: Json = {}
        self.frames = 0  # those that held a token: the count to go by where the server reports no usage
        self.answered = False  # it holds text or a call for the client
        self.reasoned = False
        self.finish = ""  # the dialect's own word for why the model stopped
        self.out_of_tokens = False
        self.overruled = False  # the model answered where it had to search, and that answer was dropped
        self.done = False  # nothing more is to come
        self.filtered = False  # the server withheld the answer on purpose
        self.error = ""
        self.refused = False  # the error is the server's own word
        self.changed = False  # the last feed held more than further tokens
        self.body: bytearray | None = None  # the reply, where it is one JSON document and no stream
        self._out = out
        self._framer = Framer(self.separator)
        self._started = False
        self._frame = b""
        self._run: Run | None = None
        self._unread = b""  # the run's latest frame
        self._reported = self._announced = 0

    def feed(self, data: bytes) -> bytes:
        """Gives what the client is to get now. Most tokens get no further than the first `return`."""
        run = self._run
        if run and (match := run.match(data)) and match["id"] == run.id and not self._framer.pending:
            self._unread, text = data, match["text"]
            self.frames += text != b""
            run.escaped += text
            return run.rewrite(text) if run.rewrite else data

        if not self._started:
            data = data.lstrip()
            self._started = bool(data)
            if data.startswith((b"{", b"[")) and self.is_document():
                self.body = bytearray()
        if self.body is None:
            for frame in self._framer.feed(data):
                self._take(frame)
        else:
            self.body += data
            if len(self.body) > MAX_BODY_BYTES:
                self.fail("The model server's reply is too large.")
        return drained(self._out)

    def close(self, used_ids: set[str], default_query: str | None) -> bytes:
        """With a `default_query`, a round that made no call of ours has searched for that."""
        if self.body is None:
            self._take(self._framer.close())
        elif not self.error:
            self._decode(b"", bytes(self.body))
        if not (self.done or self.finish or (default_query and self.opening.is_prose)):
            self.fail(CUT_SHORT)
        if self._unread and b"usage" in self._unread:  # some servers keep a running total in every frame
            latest = as_dict(loads(self.payload(self._unread)[1].decode(errors="replace")))
            self.usage = as_dict(latest.get("usage")) or self.usage

        if self.opening.is_call:
            leaked = self.opening.calls()
            self.calls.cut_off = not leaked
            for number, (name, arguments) in enumerate(leaked):
                self.calls.add(("text", number), "", name, arguments, {})
        if default_query and not self.error and not self.calls.ours:
            self.calls.add(("default",), "", SEARCH, {"query": default_query}, {})
            self.overruled, self.out_of_tokens = True, False
        self.calls.close(self.out_of_tokens, used_ids)
        self._report()
        if not self.error:
            held = "" if self.opening.open or self.calls.ours or self.calls.cut_off else self.opening.release()
            if held.strip():
                self._say(held)
            self._announce()
        return drained(self._out)

    @property
    def hands_over(self) -> bool:
        """Whether it calls a tool of the client's, which ends the exchange."""
        return bool(self.calls.clients)

    def intact_body(self) -> bytes | None:
        """The server's own document, if nothing in it is ours."""
        ours = self.calls.ours or self.calls.cut_off or len(self.calls.drafts) > len(self.calls.clients)
        return None if self.body is None or ours else bytes(self.body)

    # What a dialect says.

    def is_document(self) -> bool:
        """Whether a reply that starts as JSON is one document. The content type is not asked."""
        return True

    @abstractmethod
    def on_event(self, event: Json) -> None:
        """Reads one decoded frame, or the whole reply."""

    @abstractmethod
    def send_text(self, text: str) -> None: ...

    @abstractmethod
    def send_call(self, draft: Draft, arguments: str, first: bool) -> None:
        """Passes on a piece of a call of the client's."""

    @abstractmethod
    def tokens(self) -> tuple[int, int]:
        """Prompt and completion tokens, as reported."""

    # What a dialect may call.

    def fail(self, error: Any) -> None:
        self.done = self.changed = True
        self.error = self.error or as_str(as_dict(error).get("message")) or str(error)

    def hear_reasoning(self, text: str, sink: Text) -> None:
        self.frames += bool(text)
        self.reasoned = True
        sink.add(text)

    def hear_text(self, text: str) -> None:
        self.frames += bool(text)
        if released := self.opening.admit(text):
            self._say(released)

    def hear_call(self, index: object, call_id: str, name: str, arguments: Any, extra: Json) -> Draft:
        draft, text = self.calls.add(index, call_id, name, arguments, extra)
        self.frames += bool(name or text)
        self._report()
        if draft in self.calls.clients[: self._announced]:
            self.send_call(draft, text, first=False)
        self._announce()
        if len(self.calls.drafts) >= MAX_CALLS and not self.calls.clients:
            self.done = True  # a model that repeats one call for ever
        return draft

    def expect_more(self, key: str, text: Text, rewrite: Rewrite | None) -> None:
        """The frame in hand held nothing but a piece of `text`, under `key`. Its like need no decoding."""
        if self.body is None:
            self._run = start_run(self._frame, key, text, rewrite)

    def payload(self, frame: bytes) -> tuple[bytes, bytes]:
        event = read_event(frame)
        return event.name, event.data

    def _take(self, frame: bytes) -> None:
        run = self._run
        if run and (match := run.match(frame)) and match["id"] == run.id:
            self._unread, text = frame, match["text"]
            self.frames += text != b""
            run.escaped += text
            self._out.append(run.rewrite(text) if run.rewrite else frame)
        elif not self.done:
            self._frame = frame
            self._decode(*self.payload(frame))

    def _decode(self, name: bytes, data: bytes) -> None:
        if data == b"[DONE]":
            self.done = self.changed = True
            self._run = None
        elif name == b"error" or data.startswith((b"{", b"[")):  # anything else is a keep-alive
            self.changed, self._run = True, None
            try:
                event = loads(data.decode(errors="replace"))
            except ValueError:
                event = None
            if not isinstance(event, dict):
                self.fail("The model server sent something that is not a JSON object.")
            elif name == b"error" or event.get("error") or "error" in (event.get("object"), event.get("type")):
                self.refused = True
                self.fail(event.get("error") or event)
            else:
                self.done = self.body is not None
                usage = self.usage
                self.on_event(event)
                if self.usage is not usage:
                    self._unread = b""

    def _say(self, text: str) -> None:
        self.answered = self.answered or not text.isspace()
        self.send_text(text)
        self.text.add(text)

    def _report(self) -> None:
        for call in self.calls.ours[self._reported :]:
            self._reported += 1
            self.on_call(call)

    def _announce(self) -> None:
        for draft in self.calls.clients[self._announced :]:
            self._announced += 1
            self.answered = True
            self.send_call(draft, str(draft.arguments), first=True)


def drained(frames: list[bytes]) -> bytes:
    data = b"".join(frames)
    frames.clear()
    return data
