"""`NAME:online` on relayed routes: the model lists show it, and the model server never sees it."""

import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from sidecar.config import Settings
from sidecar.jsonio import MAX_VALUES, Scanner, as_dict, as_list, dumps, loads
from sidecar.protocols.request import ONLINE
from sidecar.upstream.client import listed_name

_NAME_KEYS = ("id", "name", "model", "display_name")
_IN_URL = re.compile(r"(/models/[^?]+|[?&](?:model|after_id|before_id)=[^&]+)(?::|%3[Aa])online(?=$|[?&])")
# A file's content names no model, and creating `NAME:online` must not overwrite NAME.
_KEPT_AS_SENT = re.compile(r"/(?:api/create$|api/blobs/|(?:files|uploads)(?:/|$))")

_ENDING = ONLINE.encode() + b'"'
_NAME_FIELD = re.compile(rb'"(model|name)"\s*+:\s*+"(?:[^"\\]|\\.){0,1000}+"')
_MAX_FIELD_BYTES = 4096


def lists_online(path: str, settings: Settings) -> bool:
    """Whether this is a model list that may gain a name."""
    return (
        path.endswith(("/models", "/api/tags"))
        and any(grant.web_search == "on_request" for grant in settings.models.values())
        and settings.can_search
    )


def with_online(body: bytes, settings: Settings) -> bytes:
    """The list with `NAME:online` after each `on_request` model. With none, or in any other body, `body` itself."""
    try:
        listing = loads(body)
    except ValueError:
        return body
    changed = False
    # llama.cpp gives both lists in one reply.
    for entries in map(as_list, (listing, as_dict(listing).get("data"), as_dict(listing).get("models"))):
        listed, longer = set(map(listed_name, entries)), []
        for entry in entries:
            longer.append(entry)
            name = listed_name(entry)
            is_new = name and not name.endswith(ONLINE) and name + ONLINE not in listed
            if is_new and settings.grant(name).web_search == "on_request":
                longer.append(_online(entry))
                changed = True
        entries[:] = longer
    return dumps(listing) if changed else body


def _online(entry: Any) -> Any:
    if isinstance(entry, str):
        return entry + ONLINE
    names: dict[str, Any] = {key: entry[key] + ONLINE for key in _NAME_KEYS if isinstance(entry.get(key), str)}
    if aliases := as_list(entry.get("aliases")):
        names["aliases"] = [f"{alias}{ONLINE}" for alias in aliases]
    return entry | names


def plain_url(path: str) -> str:
    return _IN_URL.sub(r"\1", path) if "online" in path else path


def plain_body(path: str, body: bytes | AsyncIterable[bytes]) -> bytes | AsyncIterable[bytes]:
    """The body less the suffix of its model. Every other byte stays, and a stream stays a stream of the same length."""
    if (isinstance(body, bytes) and _ENDING not in body) or _KEPT_AS_SENT.search(path):
        return body
    keys = {b"model", b"name"} if "/api/" in path else {b"model"}
    if isinstance(body, bytes):
        remover = _SuffixRemover(keys, b'"')
        return remover.feed(body) + remover.held
    # The length has gone out before the name comes, so spaces after the name make up for the suffix.
    return _streamed(body, _SuffixRemover(keys, b'"'.ljust(len(_ENDING))))


class _SuffixRemover:
    """Finds the top-level `keys` of a JSON object that arrives in pieces, and gives their values a new `ending`."""

    def __init__(self, keys: set[bytes], ending: bytes) -> None:
        self.held = b""  # the last bytes so far, in which a field may have begun
        self._keys = keys  # those still to come
        self._ending = ending
        self._scanner = Scanner()

    def feed(self, piece: bytes) -> bytes:
        data = self.held + piece
        self.held = b""
        is_no_object = self._scanner.depth == 0 and data.lstrip()[:1] not in (b"", b"{")
        if is_no_object or self._scanner.values > MAX_VALUES:
            self._keys.clear()
        if not self._keys:
            return data

        ready = []
        scanned = 0
        for field in _NAME_FIELD.finditer(data):
            before = data[scanned : field.start()]
            self._scanner.feed(before)
            ready += [before, self._edited(field)]
            self._scanner.feed(field[0])
            scanned = field.end()

        held_from = max(scanned, len(data) - _MAX_FIELD_BYTES)
        rest = data[scanned:held_from]
        self._scanner.feed(rest)
        self.held = data[held_from:]
        return b"".join([*ready, rest])

    def _edited(self, field: re.Match[bytes]) -> bytes:
        text, key = field[0], field[1]
        if key not in self._keys or self._scanner.depth != 1 or self._scanner.in_string:
            return text
        self._keys.remove(key)
        return text.removesuffix(_ENDING) + self._ending if text.endswith(_ENDING) else text


async def _streamed(body: AsyncIterable[bytes], remover: _SuffixRemover) -> AsyncIterator[bytes]:
    async for piece in body:
        if ready := remover.feed(piece):
            yield ready
    if remover.held:
        yield remover.held
