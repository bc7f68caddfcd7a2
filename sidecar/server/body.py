"""Reading a request's body, within limits on its size, the memory that it takes and the time that it takes."""

import asyncio
import io
import zlib
from collections.abc import Iterator
from time import monotonic
from typing import Self

import structlog
from aiohttp import web

from sidecar import jsonio
from sidecar.protocols.blobs import MIN_BYTES, Blobs
from sidecar.server.threads import LARGE_BYTES
from sidecar.services import Services

MB = 2**20
ROOM_WAIT_S = 3
STALL_S = 30
STALL_WHILE_STOPPING_S = 2
PROGRESS_BYTES = 1000  # a body that brings less than this has stalled

_COPIES = 4  # of a text: as it came, parsed, CPython's UTF-8 cache of that, and encoded again
_COPIES_WITH_EMOJI = 7  # one emoji makes a parsed string take four bytes a character
_BLOB_COPIES = 2  # an image or file is held as it came, and in the request that we send
_EMOJI_SIGNS = (b"\xf0", b"\\ud8", b"\\uD8")
_LARGE_TEXT = 750_000
_ALWAYS_FITS = MB // 4  # no more than a connection's own buffers, so large bodies never keep short requests out
_VALUE_BYTES = 150
_CHECK_EVERY_S = 0.5

log = structlog.get_logger()


class BadBody(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class RequestBody:
    """A body and its share of `max_buffered_mb`, which is held until the `with` block ends.

    Where `json` stays None the body is not JSON, or too odd to read: relay `sent`, for the model server to judge.
    """

    def __init__(self, request: web.Request, services: Services) -> None:
        self.sent = b""  # as it came
        self.raw = b""  # decompressed
        self.json: jsonio.Json | None = None
        self.blobs: Blobs | None = None  # the images and files that were lifted out of `json`
        self._request = request
        self._services = services
        settings = services.live.current
        self._max_mb = settings.max_body_mb
        self._budget = max(settings.max_buffered_mb, _COPIES * settings.max_body_mb) * MB
        self._held = 0
        self._wait_left: float = ROOM_WAIT_S

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forget_parse()
        self.sent = b""
        self._hold(0)

    async def read(self) -> None:
        """Raises BadBody."""
        self.sent = await self._receive()
        encoding = self._request.headers.get("Content-Encoding", "identity").lower()
        try:
            # Inside an application, its server has decompressed the body.
            compressed = self._services.standalone and encoding != "identity"
            self.raw = await self._inflate(encoding) if compressed else self.sent
            await self._parse()
        except (ValueError, zlib.error):
            self._forget_parse()
            self._hold(len(self.sent))

    async def _receive(self) -> bytes:
        request = self._request
        self._check_size(request.content_length or 0)
        if not request.can_read_body:  # an earlier middleware has read it
            return await request.read()
        body = io.BytesIO()  # it grows in place, where joining chunks would hold the body twice
        # Only what has arrived is held, or a client could fill the budget by announcing a length. Yet reading goes on
        # only while there is room to finish, or half-read bodies would fill it and all wait for each other.
        to_finish = min(_COPIES * (request.content_length or 0), self._budget // 2)
        try:
            while chunk := await request.content.readany():
                self._check_size(size := body.tell() + len(chunk))
                await self._reserve(max(size, to_finish))
                self._hold(size)
                body.write(chunk)
        except web.RequestPayloadError:
            raise BadBody(400, "The request's body cannot be read.") from None
        return body.getvalue()

    async def _inflate(self, encoding: str) -> bytes:
        if encoding not in ("gzip", "deflate"):
            raise ValueError("unknown encoding")
        body = io.BytesIO()
        for piece in _inflated(self.sent):
            self._check_size(size := body.tell() + len(piece))
            await self._reserve(len(self.sent) + size)
            body.write(piece)
            await asyncio.sleep(0)  # other streams go on meanwhile
        return body.getvalue()

    async def _parse(self) -> None:
        if len(self.raw) > MIN_BYTES:
            self.blobs, cost = await asyncio.to_thread(_lift_blobs_and_price, self.raw)
        else:
            cost = _price(self.raw, self.raw)
        if self.raw is not self.sent:
            cost += len(self.sent)
        await self._reserve(cost)
        text = self.blobs.slim if self.blobs else self.raw
        parsed = await asyncio.to_thread(jsonio.loads_in_steps, text) if len(text) > LARGE_BYTES else jsonio.loads(text)
        jsonio.check_depth(parsed)
        if not isinstance(parsed, dict):
            raise ValueError("not an object")
        self.json = parsed

    def _forget_parse(self) -> None:
        self.raw, self.json, self.blobs = b"", None, None

    def _check_size(self, size: int) -> None:
        if size > self._max_mb * MB:
            raise BadBody(413, f"The request's body is over the sidecar's limit of {self._max_mb} MB (max_body_mb).")

    async def _reserve(self, size: int) -> None:
        """Polls, so that a request that gives up has made room before the next one decides."""
        if size > self._budget:
            raise ValueError("it could never fit")
        while not self._fits(size):
            if self._wait_left <= 0:
                raise BadBody(503, "The sidecar holds too many large requests (max_buffered_mb). Try again shortly.")
            began = monotonic()
            await asyncio.sleep(0.02)
            self._wait_left -= monotonic() - began
        self._hold(size)

    def _fits(self, size: int) -> bool:
        return size <= _ALWAYS_FITS or self._services.buffered - self._held + size <= self._budget

    def _hold(self, size: int) -> None:
        self._services.buffered += size - self._held
        self._held = size


def _lift_blobs_and_price(raw: bytes) -> tuple[Blobs, int]:
    blobs = Blobs(raw)
    return blobs, _price(raw, blobs.slim)


def _price(raw: bytes, text: bytes) -> int:
    """The memory that a body will take. `text` is the body less its blobs. Raises ValueError for too many values."""
    values = jsonio.count_values(text)
    blob_bytes = len(raw) - len(text)
    copies = _COPIES_WITH_EMOJI if len(text) > _LARGE_TEXT and _has_emoji(text) else _COPIES
    return copies * len(text) + _BLOB_COPIES * blob_bytes + _VALUE_BYTES * values


def _has_emoji(text: bytes) -> bool:
    """Looks a piece at a time, so that the event loop's thread can run in between."""
    for start in range(0, len(text), MB):
        if any(text.find(sign, start, start + MB + len(sign)) >= 0 for sign in _EMOJI_SIGNS):
            return True
    return False


def _inflated(packed: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    for start in range(0, len(packed), MB):
        rest = packed[start : start + MB]
        while piece := inflater.decompress(rest, MB):
            yield piece
            rest = inflater.unconsumed_tail
        if inflater.unused_data:
            break
    if not inflater.eof or inflater.unused_data:
        raise ValueError("not one whole stream")


class StallGuard:
    """Hangs up on a client whose body stops coming, whoever reads that body. Cancel it when the request ends."""

    def __init__(self, request: web.Request, services: Services) -> None:
        self._request = request
        self._services = services
        self._check_later(request.content.total_bytes, monotonic())

    def cancel(self) -> None:
        self._timer.cancel()

    def _check_later(self, received: int, since: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(_CHECK_EVERY_S, self._check, received, since)

    def _check(self, received: int, since: float) -> None:
        content, transport = self._request.content, self._request.transport
        if content.is_eof() or not transport:
            return
        # While reading is paused, it is we or the model server who keep the client waiting.
        if content.total_bytes >= received + PROGRESS_BYTES or not transport.is_reading():
            self._check_later(content.total_bytes, monotonic())
        elif monotonic() - since < (STALL_WHILE_STOPPING_S if self._services.draining else STALL_S):
            self._check_later(received, since)
        else:
            log.info("dropped a client whose request body stopped coming", received_bytes=content.total_bytes)
            transport.abort()
