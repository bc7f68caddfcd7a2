"""Joins one round's decoder to the request's encoder. Tokens go this way, and never through the engine."""

from collections.abc import Callable

from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import Encoder
from sidecar.protocols.events import Delta, Ended, Event, TextDelta, ToolCall
from sidecar.protocols.streaming.fastpath import FastPath, shape_of
from sidecar.protocols.streaming.framing import Framer

MAX_DOCUMENT_BYTES = 128 * 2**20


class Transcoder:
    def __init__(self, decoder: Decoder, encoder: Encoder, on_call: Callable[[ToolCall], None]) -> None:
        """`on_call` hears of each call of ours as soon as it is whole."""
        self._fast_path: FastPath | None = None  # the series, unless text is being held back
        self.reads = 0  # those that took the slow path
        self._decoder = decoder
        self._encoder = encoder
        self._on_call = on_call
        self._framer = Framer(decoder.separator)
        self._series: FastPath | None = None
        self._started = False
        self._document: bytearray | None = None

    def feed(self, data: bytes) -> bytes:
        """Takes bytes of the server's reply, and gives those that the client is to get now."""
        if (fast_path := self._fast_path) and not self._framer.pending and (frame := fast_path.take(data)):
            return frame  # most reads are one token, and get no further
        self.reads += 1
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
            (self._fast_path and self._fast_path.take(frame)) or self._read(frame) for frame in self._framer.feed(data)
        ]
        return b"".join(frames)

    def close(self) -> bytes:
        if self._document is not None and not self._decoder.done:
            document = bytes(self._document)
            if self._encoder.may_pass_body and self._decoder.skim(document):
                self._encoder.write(Ended("", {}, document))
                return b""
            self._write(self._decoder.read_document(document))
        last = self._read(rest) if (rest := self._framer.close()) else b""
        self._flush_series()
        self._write(self._decoder.close())
        return last + self._encoder.take()

    def _read(self, frame: bytes) -> bytes:
        self._flush_series()
        series = self._series
        if series and isinstance(series.like, TextDelta) and (text := series.text_in(frame)) is not None:
            self._write(self._decoder.read_text(series.like, text, frame))
        else:
            events = self._decoder.read_frame(frame)
            self._write(events)
            series = self._series = self._series_after(events[-1]) if events and not self._decoder.done else None
        # While a filter holds text back, it has to see each token.
        holds = series and isinstance(series.like, TextDelta) and not (self._decoder.idle and self._encoder.idle)
        self._fast_path = None if holds else series
        return self._encoder.take()

    def _write(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, ToolCall):
                self._on_call(event)
            else:
                self._encoder.write(event)

    def _series_after(self, like: Event) -> FastPath | None:
        if not (isinstance(like, Delta) and like.text_key and (template := self._encoder.template(like))):
            return None
        triggers = self._decoder.triggers + self._encoder.triggers if isinstance(like, TextDelta) else ()
        shape = shape_of(like.frame, like.text_key)
        return FastPath(like, shape, template, triggers) if shape else None

    def _flush_series(self) -> None:
        if self._series and (repeated := self._series.flush()):
            self._decoder.repeat(repeated)
            self._encoder.write(repeated)
