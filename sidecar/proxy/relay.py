"""The byte relay: whatever is not for us passes as it is."""

import asyncio
from collections.abc import AsyncIterable, Callable, Collection, Mapping
from contextlib import suppress

import aiohttp
from aiohttp import WSMsgType, web
from multidict import CIMultiDict, CIMultiDictProxy

from sidecar.apis.chat import ChatExchange
from sidecar.apis.exchange import Exchange
from sidecar.apis.responses import ids
from sidecar.jsonio import dumps
from sidecar.proxy.parts import PARTS, Parts
from sidecar.upstream import UpstreamError, is_loopback

_HOP_BY_HOP = (
    *("Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection"),
    *("TE", "Trailer", "Transfer-Encoding", "Upgrade", "Expect"),
)
OF_THE_BYTES = ("Content-Length", "Content-Encoding")  # untrue once a body is decoded or rewritten
_WEBSOCKET = tuple(f"Sec-WebSocket-{name}" for name in ("Key", "Version", "Extensions", "Protocol"))
_SMALL_BODY = 2**16  # read whole, so that it can be sent again if a pooled connection is dead


def passed_on(headers: CIMultiDictProxy[str], also_drop: Collection[str] = ()) -> CIMultiDict[str]:
    kept = headers.copy()
    for name in (*_HOP_BY_HOP, *also_drop, *headers.get("Connection", "").split(",")):
        kept.popall(name.strip(), None)
    return kept


def upstream_headers(request: web.Request, parts: Parts, also_drop: Collection[str] = ()) -> CIMultiDict[str]:
    headers = passed_on(request.headers, also_drop)
    if not parts.standalone and "Content-Encoding" in headers:  # the application's server has decompressed it
        for name in OF_THE_BYTES:
            headers.popall(name, None)
    # From loopback to loopback the client's Host passes, for Ollama's guard against DNS rebinding.
    address = request.get_extra_info("sockname")
    local = parts.loopback_listener and isinstance(address, tuple) and is_loopback(address[0])
    if not (local and parts.upstream.on_loopback):
        headers.popall("Host", None)
    return headers


def refusal(dialect: type[Exchange], status: int, message: str) -> web.Response:
    return web.Response(status=status, body=dumps(dialect.error_body(status, message)), content_type="application/json")


async def relay(request: web.Request) -> web.StreamResponse:
    parts = request.config_dict[PARTS]
    try:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await _relay_websocket(request, parts)
        body: bytes | AsyncIterable[bytes] | None = None
        if request.body_exists:
            small = (request.content_length or _SMALL_BODY) < _SMALL_BODY and "Content-Encoding" not in request.headers
            body = await request.read() if small or not request.can_read_body else request.content.iter_any()
        headers, path = upstream_headers(request, parts), request.rel_url.raw_path_qs
        if our_id := ids.in_path(path):
            path = path.replace(our_id, ids.unpack(our_id, await parts.recall(our_id))[0])
        reply = await parts.upstream.send(request.method, path, headers, body)
    except UpstreamError as error:
        return refusal(ChatExchange, 502, str(error))
    return await relay_reply(request, reply)


async def relay_reply(
    request: web.Request,
    reply: aiohttp.ClientResponse,
    decoded: bool = False,
    on_cut: Callable[[], None] = lambda: None,
    extra: Mapping[str, str] = {},
) -> web.StreamResponse:
    async with reply:
        stale = OF_THE_BYTES if decoded and "Content-Encoding" in reply.headers else ()
        headers = passed_on(reply.headers, stale)
        headers.update(extra)
        response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
        try:
            if reply.content.is_eof() and request.method != "HEAD":  # all here: head and body go in one write
                return web.Response(status=reply.status, reason=reply.reason, headers=headers, body=await reply.read())
            await response.prepare(request)
            read, write = reply.content.readany, request.writer.write
            while data := await read():
                await write(data)
        except (aiohttp.ClientError, ConnectionError):
            # One side has gone. A body that was cut must not end as if it were whole.
            on_cut()
            if request.transport:
                request.transport.close()
        return response


async def _relay_websocket(request: web.Request, parts: Parts) -> web.StreamResponse:
    offered = request.headers.get("Sec-WebSocket-Protocol", "")
    try:
        server = await parts.upstream.session.ws_connect(
            parts.upstream.url(request.rel_url.raw_path_qs),
            headers=upstream_headers(request, parts, _WEBSOCKET),
            protocols=[name.strip() for name in offered.split(",") if name],
            autoping=False,
            max_msg_size=parts.live.current.max_body_mb * 2**20,
        )
    except aiohttp.WSServerHandshakeError as error:
        return refusal(ChatExchange, error.status, "The model server refused the WebSocket.")
    except (aiohttp.ClientError, OSError) as error:
        raise UpstreamError("The model server cannot be reached.") from error
    async with server:
        client = web.WebSocketResponse(
            protocols=[server.protocol] if server.protocol else (),
            autoping=False,
            max_msg_size=parts.live.current.max_body_mb * 2**20,
        )
        await client.prepare(request)
        await asyncio.gather(_pump(client, server), _pump(server, client))
        return client


_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def _pump(source: _Socket, sink: _Socket) -> None:
    code, reason = int(aiohttp.WSCloseCode.INTERNAL_ERROR), ""
    with suppress(ConnectionError):
        while (message := await source.receive()).type in (
            WSMsgType.TEXT,
            WSMsgType.BINARY,
            WSMsgType.PING,
            WSMsgType.PONG,
        ):
            data = message.data.encode() if message.type is WSMsgType.TEXT else message.data
            await sink.send_frame(data, message.type)
        if message.type is WSMsgType.CLOSE:
            code, reason = message.data or aiohttp.WSCloseCode.OK, message.extra or ""
    await sink.close(code=code, message=reason.encode())
