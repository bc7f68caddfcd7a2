"""Cuts a reply into frames, however the network cut it into reads."""

import re
from codecs import BOM_UTF8

MAX_FRAME_BYTES = 16 * 2**20
_LINE_END = re.compile(rb"\r\n?")


class FrameTooLong(Exception):
    def __init__(self) -> None:
        super().__init__(f"The model server sent an event of over {MAX_FRAME_BYTES // 2**20} MB.")


class Framer:
    """Gives each frame with its separator: a blank line for server-sent events, a line end for NDJSON."""

    def __init__(self, separator: bytes) -> None:
        self.pending = bytearray()
        self._separator = separator
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr:
            data = data.removeprefix(b"\n")  # the rest of a CRLF
        self._after_cr = data.endswith(b"\r")
        if b"\r" in data:
            data = _LINE_END.sub(b"\n", data)

        separator = self._separator
        unseen = max(len(self.pending) - 1, 0)
        self.pending += data
        if self.pending.find(separator, unseen) < 0:
            if len(self.pending) > MAX_FRAME_BYTES:
                raise FrameTooLong
            return []
        *frames, rest = bytes(self.pending).split(separator)
        self.pending = bytearray(rest)
        return [frame + separator for frame in frames]

    def close(self) -> bytes:
        """The last frame, with the separator that the server left out, so that another can follow it."""
        rest = bytes(self.pending).rstrip(b"\n")
        self.pending.clear()
        return rest and rest + self._separator


def read_event(frame: bytes) -> tuple[bytes, bytes]:
    """A server-sent event's name and data."""
    if frame.startswith(b"data: ") and frame.count(b"\n") == 2:  # the usual form
        return b"", frame[6:].strip()
    name, lines = b"", []
    for line in frame.removeprefix(BOM_UTF8).split(b"\n"):
        field, _, value = line.partition(b":")
        if field in (b"event", b"error"):  # older llama.cpp has an `error:` field of its own
            name = value.strip() if field == b"event" else field
        if field in (b"data", b"error"):
            lines.append(value)
    return name, b"\n".join(lines).strip()
