"""Joins one round's decoder to the request's encoder. Tokens go this way, and never through the engine."""

from collections.abc import Callable

from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import Encoder
from sidecar.protocols.events import Delta, Event, TextDelta, ToolCall
from sidecar.protocols.fastpath import FastPath, Shapes
from sidecar.protocols.sse import Framer

MAX_DOCUMENT_BYTES = 128 * 2**20


class Transcoder:
    def __init__(self, decoder: Decoder, encoder: Encoder, on_call: Callable[[ToolCall], None]) -> None:
        """`on_call` hears of each call of ours as soon as it is whole."""
        self.fast_path: FastPath | None = None  # while set, a read that is one whole frame may go straight to it
        self._decoder = decoder
        self._encoder = encoder
        self._on_call = on_call
        self._framer = Framer(decoder.separator)
        self._shapes = Shapes()
        self._series: FastPath | None = None
        self._started = False
        self._document: bytearray | None = None

    def feed(self, data: bytes) -> bytes:
        """Takes bytes of the server's reply, and gives those that the client is to get now."""
        if not self._started:
            data = data.lstrip()
            self._started = bool(data)
            if data.startswith((b"{", b"[")) and self._decoder.is_document():
                self._document = bytearray()
        if self._document is not None:
            self._document += data
            if len(self._document) > MAX_DOCUMENT_BYTES:
                self._decoder.fail("The model server's reply is too large.")
            return b""
        frames = [
            (self._series and self._series.take(frame)) or self._decode(frame) for frame in self._framer.feed(data)
        ]
        self.fast_path = None if self._framer.pending else self._series
        return b"".join(frames)

    def close(self) -> bytes:
        if self._document is not None and not self._decoder.done:
            self._write(self._decoder.read_document(bytes(self._document)))
        last = self._decode(self._framer.close())
        self._end_series()
        self._write(self._decoder.close())
        return last + self._encoder.take()

    def _decode(self, frame: bytes) -> bytes:
        self._end_series()
        events = self._decoder.read_frame(frame)
        self._write(events)
        if events and isinstance(last := events[-1], Delta) and last.text_key and not self._decoder.done:
            self._start_series(last)
        return self._encoder.take()

    def _write(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, ToolCall):
                self._on_call(event)
            else:
                self._encoder.write(event)

    def _start_series(self, like: Delta) -> None:
        calls, marks = (self._decoder.triggers, self._encoder.triggers) if isinstance(like, TextDelta) else ((), ())
        if calls is None or marks is None or not (template := self._encoder.template(like)):
            return
        if shape := self._shapes.match(like.frame, like.text_key):
            self._series = FastPath(like, shape, template, calls + marks)

    def _end_series(self) -> None:
        if self._series and (repeated := self._series.close()):
            self._decoder.repeat(repeated)
            self._encoder.write(repeated)
        self._series = self.fast_path = None
