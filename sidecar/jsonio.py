"""JSON that survives a round trip with the same values.

msgspec keeps integers of any size, such as a `seed`. It refuses lone surrogates, `NaN` and `1e999`, which
clients and model servers do send, so those rare documents take the standard library's slower road.
"""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_decode_shallow = msgspec.json.Decoder(dict[str, list[msgspec.Raw] | Json | str | int | float | bool | None]).decode
_encode = msgspec.json.Encoder().encode


def loads(data: bytes | str | msgspec.Raw) -> Any:
    """Raises ValueError for anything unreadable, too deep a nesting included."""
    try:
        try:
            return _decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(
                bytes(data) if isinstance(data, msgspec.Raw) else data,
                parse_float=msgspec.Raw,
                parse_constant=msgspec.Raw,
            )
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def loads_sparing(data: bytes, key: str) -> Any:
    """As `loads`, but the items under `key` may stay encoded. `as_dict` opens one, and `dumps` copies it."""
    try:
        fields = _decode_shallow(data)
    except (ValueError, RecursionError):
        return loads(data)
    for name, value in fields.items():
        if name != key and isinstance(value, list):
            fields[name] = [loads(item) for item in value]
    return fields


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeError:
        return json.dumps(value, separators=(",", ":"), default=lambda raw: json.loads(bytes(raw))).encode()


# JSON from outside may hold anything anywhere. These read a wrong type as absent.


def as_dict(value: Any) -> Json:
    if type(value) is msgspec.Raw:
        value = loads(value)
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dicts(value: Any) -> list[Json]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_str(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: Any) -> int | None:
    return value if type(value) is int else None
