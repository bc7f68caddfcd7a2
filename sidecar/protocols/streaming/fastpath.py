"""The fast path: passing on "one more token" without decoding it.

Nearly every frame of a stream equals the one before it, except for its text and a counter or a clock. Once a decoder
has found nothing but text in a frame, that frame's *shape* becomes a regular expression. Frames that match it are
passed on unread. Their text is kept, still escaped, and is decoded later, as one piece. Any other frame fails
to match and is decoded, so no server's format needs to be known here.
"""

import re
from functools import lru_cache

from msgspec import Struct

from sidecar.jsonio import dumps, loads
from sidecar.protocols.encoder import PLACEHOLDER, Template
from sidecar.protocols.events import Delta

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
_last_shapes: dict[str, re.Pattern[bytes]] = {}  # by the text's key
_ESCAPED_PLACEHOLDER = dumps(PLACEHOLDER)[1:-1]


class Passed(Struct, frozen=True):
    """Frames that the client has, and that the decoder and the encoder have not seen."""

    text: str
    pieces: int
    last_frame: bytes


class FastPath:
    """The frames that have the shape of one sample delta's."""

    __slots__ = ("_count", "_escaped", "_head", "_id", "_last", "_match", "_numbers", "_stops", "_tail", "sample")

    def __init__(self, sample: Delta, shape: re.Match[bytes], template: Template, triggers: tuple[str, ...]) -> None:
        """Text in which one of the `triggers` is found must be read, so `take` leaves it."""
        self.sample = sample
        self._match, self._id = shape.re.fullmatch, shape["id"]
        self._head, _, self._tail = template.frame.partition(_ESCAPED_PLACEHOLDER)
        self._numbers = template.numbers
        self._stops = _compile_triggers(triggers).search
        self._escaped = bytearray()
        self._count = 0
        self._last = b""

    def take(self, frame: bytes) -> bytes | None:
        """The client's frame, or None if this one has to be decoded."""
        match = self._match(frame)
        if match is None or match["id"] != self._id or self._stops(text := match["text"]):
            return None
        self._last = frame
        self._escaped += text
        self._count += text != b""
        if not self._head:
            return frame
        if self._numbers:
            return b"%s%s%s%d}\n\n" % (self._head, text, self._tail, next(self._numbers))
        return self._head + text + self._tail

    def text_in(self, frame: bytes) -> str | None:
        """The text of a frame of this shape, for when it has to be read."""
        match = self._match(frame)
        return _unescaped(match["text"]) if match and match["id"] == self._id else None

    def flush(self) -> Passed | None:
        """All that `take` has passed on since the last flush."""
        if not self._last:
            return None
        passed = Passed(_unescaped(self._escaped), self._count, self._last)
        self._escaped, self._count, self._last = bytearray(), 0, b""
        return passed


def _unescaped(text: bytes | bytearray) -> str:
    return str(loads(f'"{text.decode(errors="replace")}"'))


def shape_of(frame: bytes, text_key: str) -> re.Match[bytes] | None:
    """Most servers use one shape for ever, and trying the last one again is much cheaper than working it out."""
    if (last := _last_shapes.get(text_key)) and (match := last.fullmatch(frame)):
        return match
    if shape := _compile(_skeleton(frame, text_key.encode())):
        _last_shapes[text_key] = shape
    return shape.fullmatch(frame) if shape else None


def _skeleton(frame: bytes, text_key: bytes) -> bytes:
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

    return _FIELD.sub(punch, frame)


@lru_cache(maxsize=256)
def _compile(skeleton: bytes) -> re.Pattern[bytes] | None:
    if skeleton.count(_TEXT) != 1 or skeleton.count(_ID) > 1 or len(skeleton) > 2000:
        return None
    pattern = re.escape(skeleton if _ID in skeleton else skeleton + b"\x00").replace(b"\x00", b"(?P<id>)")
    for hole, expression in _HOLES.items():
        pattern = pattern.replace(hole, expression)
    return re.compile(pattern)


@lru_cache
def _compile_triggers(triggers: tuple[str, ...]) -> re.Pattern[bytes]:
    """Any character may come as an escape: Go's servers write `<` so, and Python's all that is not ASCII."""
    if not triggers:
        return re.compile(b"\x00")
    wide = (rf"\\u(?i:{ord(char):04x})" for char in sorted(set("".join(triggers))) if not char.isascii())
    escaped = (trigger.replace(r"\n", r"\\n|\\u000[aA]") for trigger in triggers)
    return re.compile("|".join([*escaped, r"\\u00[2-7]", *wide]).encode())
