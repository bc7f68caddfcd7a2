"""`NAME:online` on relayed routes: the model lists show it, and the model server never sees it."""

import re
from collections.abc import AsyncIterable, AsyncIterator
from typing import Any

from sidecar.config import Settings
from sidecar.jsonio import as_dict, as_list, dumps, loads
from sidecar.protocols.request import ONLINE
from sidecar.upstream.client import listed_name

_NAME_KEYS = ("id", "name", "model", "display_name")
_IN_URL = re.compile(r"(/models/[^?]+|[?&](?:model|after_id|before_id)=[^&]+)(?::|%3[Aa])online(?=$|[?&])")
# A file's content names no model, and creating `NAME:online` must not overwrite NAME.
_KEPT_AS_SENT = re.compile(r"/(?:api/create$|api/blobs/|(?:files|uploads)(?:/|$))")

_ENDING = ONLINE.encode() + b'"'
_MARK = re.compile(rb'["{}\[\]]')
_STRING_REST = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_STRING_VALUE = re.compile(rb'\s*:\s*"%s"' % _STRING_REST.pattern, re.DOTALL)
_NO_VALUE = re.compile(rb'\s*+(?:[^:]|:\s*+[^"])')
_MAX_FIELD_BYTES = 4096
_MAX_MARKS = 100_000  # strings and brackets before the name. Past them a body only passes, and stalls no one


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
    keys = (b'"model"', b'"name"') if "/api/" in path else (b'"model"',)
    if isinstance(body, bytes):
        remover = _SuffixRemover(keys, b'"')
        return remover.feed(body) + remover.held
    # The length has gone out before the name comes, so spaces after the name make up for the suffix.
    return _streamed(body, _SuffixRemover(keys, b'"'.ljust(len(_ENDING))))


class _SuffixRemover:
    """Finds the top-level `keys` of a JSON object that arrives in pieces, and gives their values a new `ending`."""

    def __init__(self, keys: tuple[bytes, ...], ending: bytes) -> None:
        self.held = b""  # the start of such a field, or half an escape
        self._keys = set(keys)  # those still to come
        self._ending = ending
        self._depth = 0
        self._marks = 0
        self._in_string = False

    def feed(self, piece: bytes) -> bytes:
        data, at = self.held + piece, 0
        if not self._depth and data.lstrip()[:1] not in (b"", b"{"):
            self._keys.clear()
        self.held = b""
        while self._keys and self._marks < _MAX_MARKS:
            if self._in_string:
                at = rest.end() if (rest := _STRING_REST.match(data, at)) else at
                if not data.startswith(b'"', at):
                    return self._hold(data, at)
                at, self._in_string = at + 1, False
            if not (mark := _MARK.search(data, at)):
                break
            start, at = mark.span()
            self._marks += 1
            if mark[0] != b'"':
                self._depth += 1 if mark[0] in b"{[" else -1
                if not self._depth:
                    self._keys.clear()
            elif self._depth > 1 or not (key := self._key_at(data, start)):
                self._in_string = True
            elif value := _STRING_VALUE.match(data, start + len(key), start + _MAX_FIELD_BYTES):
                self._keys.remove(key)
                at = value.end()
                if value[0].endswith(_ENDING):
                    head = data[: at - len(_ENDING)] + self._ending
                    data, at = head + data[at:], len(head)
            elif len(data) - start < _MAX_FIELD_BYTES and not _NO_VALUE.match(data, start + len(key)):
                return self._hold(data, start)
            else:
                self._in_string = True
        return data

    def _key_at(self, data: bytes, start: int) -> bytes | None:
        """A key that stands here, or would if the data went on."""
        return next((key for key in self._keys if key.startswith(data[start : start + len(key)])), None)

    def _hold(self, data: bytes, start: int) -> bytes:
        self.held = data[start:]
        return data[:start]


async def _streamed(body: AsyncIterable[bytes], remover: _SuffixRemover) -> AsyncIterator[bytes]:
    async for piece in body:
        if ready := remover.feed(piece):
            yield ready
    if remover.held:
        yield remover.held
