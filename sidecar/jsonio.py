"""JSON that survives a round trip with the same values.

msgspec keeps integers of any size, such as a `seed`. It refuses lone surrogates, `NaN` and `1e999`, which
clients and model servers do send, so those rare documents take the standard library's slower road.
"""

import gc
import json
from collections.abc import Iterator
from typing import Any

import msgspec

Json = dict[str, Any]

MAX_DEPTH = 500
MAX_VALUES = 250_000
# A value brings at most three marks: its key, its opening bracket or quote, and a comma. Each takes a byte or more.
_MAX_MARKS = SAFE_BYTES = 3 * MAX_VALUES
_NOT_MARKS = bytes(set(range(256)) - set(b'"[{,'))
_SCAN_BYTES = 2**18

_decode = msgspec.json.Decoder().decode
_decode_shallow = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | Json | str | int | float | bool | None]).decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str) -> Any:
    """Raises ValueError for anything unreadable, too deep a nesting included."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(data, parse_float=msgspec.Raw, parse_constant=msgspec.Raw)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def loads_bounded(data: bytes) -> tuple[Any, int]:
    """As `loads`, with the count of values. Raises ValueError past MAX_DEPTH or MAX_VALUES."""
    value = loads(data)
    level, count = [value], 1
    for _ in range(MAX_DEPTH + 1):
        level = gc.get_referents(*level)  # the items of every list and dict among them, in one call
        count += len(level)
        if count > MAX_VALUES:
            raise ValueError("JSON has too many values")
        if not level:
            return value, count
    raise ValueError("JSON is nested too deeply")


def check_before_loading(data: bytes) -> None:
    """Raises ValueError if `data` is sure to be past MAX_VALUES. Up to SAFE_BYTES there is no need to ask.

    Parsed, `[{},{},...]` takes 24 times its size. This builds no value, and lets other threads run between pieces.
    """
    if b"\0" in data[:4]:
        raise ValueError("JSON is not UTF-8")
    marks, in_string, escape = 0, 0, b""
    for start in range(0, len(data), _SCAN_BYTES):
        piece = (escape + data[start : start + _SCAN_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = piece.translate(None, _NOT_MARKS).split(b'"')  # in turn outside and inside a string
        marks += sum(map(len, parts[in_string::2])) + (len(parts) - in_string) // 2
        in_string = (in_string + len(parts) - 1) % 2
        if marks > _MAX_MARKS:
            raise ValueError("JSON has too many values")


def encoded_items(data: bytes, key: str) -> list[msgspec.Raw]:
    """The items of an object's list, each as its own bytes, which `dumps` copies. Empty for what is no such JSON."""
    try:
        return as_list(_decode_shallow(data).get(key))
    except ValueError:
        return []


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeError:
        return json.dumps(value, separators=(",", ":"), default=lambda raw: json.loads(bytes(raw))).encode()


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
