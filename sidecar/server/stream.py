"""The client's side of a streamed answer."""

import asyncio
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from sidecar.protocols.exchange import Exchange

KEEP_ALIVE_S = 5.0
_HIGH_WATER = 2**16


class Stream:
    """Its headers wait for the first frame, so that until then a failure can still be an HTTP status."""

    def __init__(self, request: web.Request, exchange: Exchange, own_server: bool) -> None:
        self.response: web.StreamResponse | None = None
        self._request = request
        self._exchange = exchange
        self._own_server = own_server
        self._headers: CIMultiDict[str] = CIMultiDict()
        self._transport: asyncio.Transport | None = None
        self._beat: asyncio.Task[None] | None = None
        self._silent = True

    def accepted(self, headers: CIMultiDict[str]) -> None:
        """The upstream has begun to answer, so from now on the client must not be left in silence."""
        self._headers = headers
        self._beat = self._beat or asyncio.create_task(self._keep_alive())

    def try_send(self, data: bytes) -> bool:
        """A short cut for tokens: one HTTP chunk, straight to the socket. False where `send` is needed."""
        transport = self._transport
        if transport is None or transport.is_closing() or transport.get_write_buffer_size() > _HIGH_WATER:
            return False
        self._silent = False
        transport.write(b"%x\r\n%s\r\n" % (len(data), data))
        return True

    async def send(self, data: bytes) -> None:
        """Waits for a slow client, and raises ConnectionError for one that has left."""
        self._silent = False
        response = self.response or await self._prepare()
        await response.write(data)
        # Someone else's server may compress or count what is written.
        if self._own_server and response.headers.get("Transfer-Encoding") == "chunked":
            self._transport = self._request.transport

    def stop(self) -> None:
        if self._beat:
            self._beat.cancel()
            self._beat = None

    async def end(self, data: bytes) -> web.StreamResponse:
        self.stop()
        response = self.response or await self._prepare()
        await response.write_eof(data)
        return response

    async def _prepare(self) -> web.StreamResponse:
        self.response = web.StreamResponse(headers=self._headers)
        self.response.headers["Content-Type"] = self._exchange.stream_type
        self.response.headers.setdefault("Cache-Control", "no-cache")
        self.response.headers["X-Accel-Buffering"] = "no"  # keeps it live through nginx
        await self.response.prepare(self._request)
        return self.response

    async def _keep_alive(self) -> None:
        with suppress(ConnectionError):
            while True:
                self._silent = True
                await asyncio.sleep(KEEP_ALIVE_S)
                if self._silent:
                    self._exchange.keep_alive()
                    await self.send(self._exchange.drain())
