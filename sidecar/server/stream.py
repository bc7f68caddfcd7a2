"""The client's side of an answer that the sidecar writes."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import web
from multidict import CIMultiDict

from sidecar.protocols.encoder import Encoder
from sidecar.server.driver import Output
from sidecar.server.relay import BODY_HEADERS, passed_on
from sidecar.toolcalls.definitions import SEARCH

KEEP_ALIVE_S = 5.0
_HIGH_WATER = 2**16


class ClientStream(Output):
    """Its headers wait for the first frame, so that until then a failure can still be an HTTP status."""

    def __init__(
        self, request: web.Request, encoder: Encoder, streams: bool, boons_header: str, own_server: bool
    ) -> None:
        self._request = request
        self._encoder = encoder
        self._streams = streams
        self._boons_header = boons_header
        self._own_server = own_server
        self._headers: CIMultiDict[str] = CIMultiDict()
        self._response: web.StreamResponse | None = None
        self._transport: asyncio.Transport | None = None
        self._timer: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._silent = True

    def accepted(self, reply: aiohttp.ClientResponse) -> None:
        self._headers = passed_on(reply.headers, BODY_HEADERS)
        if self._streams and not self._timer:
            self._watch_silence()

    def try_send(self, data: bytes) -> bool:
        """A short cut for tokens: one HTTP chunk, straight to the socket."""
        transport = self._transport
        if transport is None or transport.is_closing() or transport.get_write_buffer_size() > _HIGH_WATER:
            return False
        self._silent = False
        transport.write(b"%x\r\n%s\r\n" % (len(data), data))
        return True

    async def send(self, data: bytes) -> None:
        """Waits for a slow client, and raises ConnectionError for one that has left."""
        self._silent = False
        response = self._response or await self._prepare()
        await response.write(data)
        # Someone else's server may compress or count what is written.
        if self._own_server and response.headers.get("Transfer-Encoding") == "chunked":
            self._transport = self._request.transport

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    async def end(self, data: bytes) -> web.StreamResponse:
        self.stop()
        if not self._streams:
            self._headers.update({"Content-Type": "application/json", self._boons_header: SEARCH})
            return web.Response(body=data, headers=self._headers)
        response = self._response or await self._prepare()
        await response.write_eof(data)
        return response

    async def _prepare(self) -> web.StreamResponse:
        self._response, self.has_begun = web.StreamResponse(headers=self._headers), True
        headers = self._response.headers
        headers["Content-Type"] = self._encoder.content_type
        headers[self._boons_header] = SEARCH
        headers["X-Accel-Buffering"] = "no"  # keeps it live through nginx
        headers.setdefault("Cache-Control", "no-cache")
        await self._response.prepare(self._request)
        return self._response

    def _watch_silence(self) -> None:
        self._silent = True
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_S, self._check_silence)

    def _check_silence(self) -> None:
        if self._silent:
            self._timer = asyncio.create_task(self._keep_alive())
        else:
            self._watch_silence()

    async def _keep_alive(self) -> None:
        self._encoder.keep_alive()
        with suppress(ConnectionError):
            await self.send(self._encoder.take())
            self._watch_silence()
