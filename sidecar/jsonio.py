"""JSON that survives a round trip with the same values.

msgspec keeps integers of any size, such as a `seed`. It refuses lone surrogates, `NaN` and `1e999`, which
clients and model servers do send, so those rare documents take the standard library's slower road.
"""

import gc
import io
import json
from collections.abc import Iterator
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_DEPTH = 500
MAX_VALUES = 250_000
SCAN_BYTES = 2**18  # a piece of this size is scanned in about a millisecond

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_split_list = msgspec.json.Decoder(list[msgspec.Raw]).decode


def loads(data: bytes | str) -> Any:
    """Raises ValueError for anything unreadable, too deep a nesting included."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(data, parse_float=msgspec.Raw, parse_constant=msgspec.Raw)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def loads_in_steps(data: bytes) -> Any:
    """The same as `loads`. An object's lists are parsed an item at a time, so that other threads can run in between."""
    try:
        return {key: _load_field(value) for key, value in _split_object(data).items()}
    except (ValueError, RecursionError):
        return loads(data)


def _load_field(value: msgspec.Raw) -> Any:
    if memoryview(value)[0] == ord("["):
        return [loads(bytes(item)) for item in _split_list(value)]
    return loads(bytes(value))


def check_depth(value: Any) -> None:
    """Raises ValueError past MAX_DEPTH, since a value that deep could not be encoded again."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = gc.get_referents(*level)  # the items of every list and dict among them
        if not level:
            return
    raise ValueError("JSON is nested too deeply")


def count_values(data: bytes) -> int:
    """Counts without parsing, because `[{},{},...]` takes 24 times its size once parsed.

    Raises ValueError past MAX_VALUES. Other threads can run between the pieces.
    """
    if b"\0" in data[:4]:
        raise ValueError("JSON is not UTF-8")
    scanner = Scanner()
    for start in range(0, len(data), SCAN_BYTES):
        scanner.feed(data[start : start + SCAN_BYTES])
        if scanner.values > MAX_VALUES + 1:  # a list that has just opened may turn out to be empty
            break
    if scanner.values > MAX_VALUES:
        raise ValueError("JSON has too many values")
    return scanner.values


class Scanner:
    """Follows JSON text that comes in pieces, and builds none of its values."""

    def __init__(self) -> None:
        self.values = 1
        self.depth = 0
        self.in_string = False
        self._half_escape = b""
        self._last_mark = b""

    def feed(self, piece: bytes) -> None:
        marks = self._outside_strings(piece).translate(None, b" \t\r\n")
        opened = marks.count(b"[") + marks.count(b"{")
        closed = marks.count(b"]") + marks.count(b"}")
        joined = self._last_mark + marks
        empty = joined.count(b"[]") + joined.count(b"{}")
        # Each value but the outermost follows a comma or an opening bracket.
        self.values += marks.count(b",") + opened - empty
        self.depth += opened - closed
        self._last_mark = joined[-1:]

    def _outside_strings(self, piece: bytes) -> bytes:
        """The piece with each string reduced to one quote."""
        text = self._half_escape + piece
        text = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        self._half_escape = b"\\" if text.endswith(b"\\") else b""
        parts = text.split(b'"')
        outside = [b"", *parts[1::2]] if self.in_string else parts[::2]
        if len(parts) % 2 == 0:
            self.in_string = not self.in_string
        return b'"'.join(outside)


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeError:
        return json.dumps(value, separators=(",", ":"), default=_as_builtins).encode()


def dumps_in_steps(document: Json) -> bytes:
    """The same as `dumps`. Lists are encoded an item at a time, so that other threads can run in between."""
    text = io.BytesIO()
    text.write(b"{")
    for number, (key, value) in enumerate(document.items()):
        text.write(b"%s%s:" % (b"," if number else b"", dumps(key)))
        if isinstance(value, list):
            text.write(b"[")
            for place, item in enumerate(value):
                text.write(b"," + dumps(item) if place else dumps(item))
            text.write(b"]")
        else:
            text.write(dumps(value))
    text.write(b"}")
    return text.getvalue()


def _as_builtins(value: Any) -> Any:
    return json.loads(bytes(value)) if isinstance(value, msgspec.Raw) else msgspec.to_builtins(value)


# JSON from outside may hold anything anywhere. These read a wrong type as absent.


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dicts(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_str(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: Any) -> int | None:
    return value if type(value) is int else None


def strings_in(value: Any) -> Iterator[str]:
    """Every string value, however deep."""
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        else:
            waiting += value.values() if isinstance(value, dict) else as_list(value)


def join_pieces(pieces: list[str]) -> str:
    """Joins the strings of several documents. A server may send the halves of a surrogate pair as two tokens."""
    text = "".join(pieces)
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")
