"""The client's side of a streamed answer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from sidecar.apis.exchange import Exchange

KEEP_ALIVE_S = 5.0


class Stream:
    """Its headers wait for the first frame, so that until then a failure can still be an HTTP status."""

    def __init__(self, request: web.Request, exchange: Exchange) -> None:
        self.response: web.StreamResponse | None = None
        self.send: Callable[[bytes], Awaitable[None]] = self._start  # then the writer's own method
        self._request = request
        self._exchange = exchange
        self._headers: CIMultiDict[str] = CIMultiDict()
        self._beat: asyncio.Task[None] | None = None

    def accepted(self, headers: CIMultiDict[str]) -> None:
        """The upstream has begun to answer, so from now on the client must not be left in silence."""
        self._headers = headers
        self._beat = self._beat or asyncio.create_task(self._keep_alive())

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
        self.send = self._request.writer.write
        return self.response

    async def _start(self, data: bytes) -> None:
        await self._prepare()
        await self.send(data)

    async def _keep_alive(self) -> None:
        writer = self._request.writer
        with suppress(ConnectionError):
            while True:
                written = writer.output_size
                await asyncio.sleep(KEEP_ALIVE_S)
                if writer.output_size == written:
                    self._exchange.keep_alive()
                    await self.send(self._exchange.drain())
