"""Joins one round's decoder to the request's encoder. Tokens go this way, and never through the engine.

Only this file uses the fast path. It lets frames skip the decoder and the encoder while no text filter needs them, and
hands both the skipped text before the next frame that has to be read.
"""

from collections.abc import Callable

from msgspec.structs import replace

from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import Encoder
from sidecar.protocols.events import Delta, Event, TextDelta, ToolCall
from sidecar.protocols.streaming.fastpath import FastPath, shape_of
from sidecar.protocols.streaming.filters import TextFilter
from sidecar.protocols.streaming.framing import Framer

MAX_DOCUMENT_BYTES = 128 * 2**20


class Transcoder:
    def __init__(self, decoder: Decoder, encoder: Encoder, on_call: Callable[[ToolCall], None]) -> None:
        """`on_call` hears of each call of ours as soon as it is whole."""
        self.reads = 0  # those that took the slow path
        self._decoder = decoder
        self._encoder = encoder
        self._on_call = on_call
        self._framer = Framer(decoder.separator)
        self._fast_path: FastPath | None = None  # for the shape of the latest frame
        self._may_skip = False  # every filter is idle
        self._started = False
        self._document: bytearray | None = None

    def feed(self, data: bytes) -> bytes:
        """Takes bytes of the server's reply, and gives those that the client is to get now."""
        fast_path = self._fast_path
        if fast_path and self._may_skip and not self._framer.pending and (frame := fast_path.take(data)):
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
        return b"".join([self._skip(frame) or self._read(frame) for frame in self._framer.feed(data)])

    def close(self) -> bytes:
        if self._document is not None and not self._decoder.done:
            self._write(self._decoder.read_document(bytes(self._document)))
        last = self._read(rest) if (rest := self._framer.close()) else b""
        self._catch_up()
        self._write(self._decoder.close())
        return last + self._encoder.take()

    def _skip(self, frame: bytes) -> bytes | None:
        return self._fast_path.take(frame) if self._fast_path and self._may_skip else None

    def _read(self, frame: bytes) -> bytes:
        self._catch_up()
        known = self._fast_path
        if known and isinstance(known.sample, TextDelta) and (text := known.text_in(frame)) is not None:
            self._write(self._decoder.read_text(known.sample, text, frame))
        else:
            events = self._decoder.read_frame(frame)
            self._write(events)
            self._fast_path = self._fast_path_after(events[-1]) if events and not self._decoder.done else None
        if self._fast_path:
            self._may_skip = all(text_filter.idle for text_filter in self._filters(self._fast_path.sample))
        return self._encoder.take()

    def _write(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, ToolCall):
                self._on_call(event)
            else:
                self._encoder.write(event)

    def _filters(self, delta: Delta) -> tuple[TextFilter, ...]:
        return self._decoder.filters + self._encoder.filters if isinstance(delta, TextDelta) else ()

    def _fast_path_after(self, event: Event) -> FastPath | None:
        if not isinstance(event, Delta) or not event.text_key:
            return None
        template = self._encoder.template(event)
        shape = shape_of(event.frame, event.text_key)
        if not template or not shape:
            return None
        triggers = tuple(text_filter.trigger for text_filter in self._filters(event) if text_filter.trigger)
        return FastPath(event, shape, template, triggers)

    def _catch_up(self) -> None:
        """Tells the decoder and the encoder of the frames that have skipped them."""
        if self._fast_path and (passed := self._fast_path.flush()):
            delta = replace(self._fast_path.sample, text=passed.text, frame=passed.last_frame, sent=True)
            self._decoder.record(delta, passed.pieces)
            self._encoder.write(delta)
