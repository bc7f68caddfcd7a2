"""The fast path: recognising "one more token" without decoding it.

Nearly every frame of a stream equals the one before it, but for its text and a counter or a clock. Once a
dialect has decoded such a frame and found nothing in it but text, the frame's *shape* becomes a regular
expression. Frames that match it are passed on unread, and their text is kept, still escaped, to be decoded in
one batch. Any other frame fails to match and is decoded, so no server's format needs to be known here.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from sidecar.jsonio import dumps, loads

_CHARS = rb'[^"\\\x00-\x1f]*+(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})[^"\\\x00-\x1f]*+)*+'
_FIELD = re.compile(rb'"(\w+)": ?("%s"|\d[\d.]*)' % _CHARS)
# These values say what a frame is and where it belongs, so they are part of its shape.
_MEANINGFUL = frozenset(b"type role name index output_index content_index summary_index".split())
# Control bytes cannot stand in JSON, so they can mark the holes.
_TEXT, _ID, _STRING, _NUMBER = b"\x01", b"\x02", b"\x03", b"\x04"
_HOLES = {
    _TEXT: rb'"(?P<text>%s)"' % _CHARS,
    _ID: rb'"(?P<id>[^"]*+)"',
    _STRING: rb'"[^"]*+"',
    _NUMBER: rb"[\d.]++",
}
# Stands for the text in a frame that serves as a pattern for rewritten ones.
PLACEHOLDER = "\x00text\x00"

Rewrite = Callable[[bytes], bytes]


class Text:
    """Text that is gathered as JSON escapes, and decoded when somebody needs it."""

    __slots__ = ("escaped",)

    def __init__(self) -> None:
        self.escaped = bytearray()

    def add(self, text: str) -> None:
        self.escaped += dumps(text)[1:-1]

    def __bool__(self) -> bool:
        return bool(self.escaped)

    def __str__(self) -> str:
        return self.since(0) if self.escaped else ""

    def since(self, start: int) -> str:
        """What was added after `escaped` had that length."""
        return str(loads(f'"{self.escaped[start:].decode(errors="replace")}"'))


@dataclass(slots=True)
class Run:
    """A series of frames of one shape."""

    match: Callable[[bytes], re.Match[bytes] | None]
    id: bytes
    escaped: bytearray  # where their text goes
    rewrite: Rewrite | None  # from escaped text to the client's frame; None forwards the frame itself


def start_run(frame: bytes, key: str, text: Text, rewrite: Rewrite | None) -> Run | None:
    """A run of frames like this one, whose text is under `key`."""
    text_key = key.encode()

    def punch(field: re.Match[bytes]) -> bytes:
        name, value = field.groups()
        if name == text_key:
            hole = _TEXT
        elif name in _MEANINGFUL or value == b'""':  # an empty field may hold text next time
            return field[0]
        elif value.startswith(b'"'):
            hole = _ID if name in (b"id", b"item_id") else _STRING
        else:
            hole = _NUMBER
        return field[0][: -len(value)] + hole

    shape = _compile(_FIELD.sub(punch, frame))
    match = shape.fullmatch(frame) if shape else None
    return Run(match.re.fullmatch, match["id"], text.escaped, rewrite) if match else None


def filling(frame: bytes) -> Rewrite:
    """Makes frames like this one, with other text where it has the PLACEHOLDER."""
    head, _, tail = frame.partition(dumps(PLACEHOLDER)[1:-1])
    return lambda escaped: head + escaped + tail


@lru_cache(maxsize=256)
def _compile(skeleton: bytes) -> re.Pattern[bytes] | None:
    if skeleton.count(_TEXT) != 1 or skeleton.count(_ID) > 1 or len(skeleton) > 2000:
        return None
    pattern = re.escape(skeleton if _ID in skeleton else skeleton + b"\x00").replace(b"\x00", b"(?P<id>)")
    for hole, expression in _HOLES.items():
        pattern = pattern.replace(hole, expression)
    return re.compile(pattern)
