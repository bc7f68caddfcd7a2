"""The byte relay: whatever is not for us passes as it is."""

import asyncio
from collections.abc import AsyncIterable, Callable, Collection, Mapping
from contextlib import suppress

import aiohttp
from aiohttp import WSMsgType, web
from multidict import CIMultiDict, CIMultiDictProxy

from sidecar.jsonio import dumps
from sidecar.protocols.apis import CHAT, OLLAMA, Api
from sidecar.protocols.responses import ids
from sidecar.server import model_names
from sidecar.services import SERVICES, Services
from sidecar.upstream import UpstreamError, is_loopback

_HOP_BY_HOP = {"connection", "expect", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
_HOP_BY_HOP |= {"proxy-authenticate", "proxy-authorization", "proxy-connection"}
BODY_HEADERS = ("Content-Length", "Content-Encoding")  # untrue once a body is decoded or rewritten
_WEBSOCKET = tuple(f"Sec-WebSocket-{name}" for name in ("Key", "Version", "Extensions", "Protocol"))
_CONDITIONS = ("If-None-Match", "If-Modified-Since", "If-Range", "Range")
_VALIDATORS = ("ETag", "Last-Modified", "Content-MD5", "Digest", "Content-Digest", "Repr-Digest")
_PASSING_FRAMES = (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.PING, WSMsgType.PONG)
_SMALL_BODY = 2**16  # read whole, so that it can be sent again if a pooled connection is dead
_OUR_COOKIES = "sidecar_"  # how the names of the pages' session cookies begin

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


def passed_on(headers: CIMultiDictProxy[str], also_drop: Collection[str] = ()) -> CIMultiDict[str]:
    kept = headers.copy()
    named = ",".join(headers.getall("Connection", ())).replace(",", " ").split()
    for name in (*_HOP_BY_HOP.intersection(map(str.lower, headers)), *also_drop, *named):
        kept.popall(name, None)
    return kept


def upstream_headers(request: web.Request, services: Services, also_drop: Collection[str] = ()) -> CIMultiDict[str]:
    headers = passed_on(request.headers, also_drop)
    if not services.standalone and "Content-Encoding" in headers:  # the application's server has decompressed it
        for name in BODY_HEADERS:
            headers.popall(name, None)
    if _OUR_COOKIES in (
        cookies := ";".join(headers.getall("Cookie", ()))
    ):  # browsers send them to every port of the host
        del headers["Cookie"]
        if others := [cookie for cookie in cookies.split(";") if not cookie.lstrip().startswith(_OUR_COOKIES)]:
            headers["Cookie"] = ";".join(others).lstrip()
    # From loopback to loopback the client's Host passes, for Ollama's guard against DNS rebinding.
    address = request.get_extra_info("sockname")
    local = services.loopback_listener and isinstance(address, tuple) and is_loopback(address[0])
    if not (local and services.upstream.on_loopback):
        headers.popall("Host", None)
    return headers


def error_response(api: Api, status: int, message: str) -> web.Response:
    body, headers = dumps(api.format.error_body(status, message)), {"Retry-After": "5"} if status == 503 else None
    return web.Response(status=status, body=body, headers=headers, content_type="application/json")


async def relay(request: web.Request) -> web.StreamResponse:
    services = request.config_dict[SERVICES]
    try:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await _relay_websocket(request, services)
        body: bytes | AsyncIterable[bytes] | None = None
        if request.body_exists:
            small = (request.content_length or _SMALL_BODY) < _SMALL_BODY and "Content-Encoding" not in request.headers
            body = await request.read() if small or not request.can_read_body else request.content.iter_any()
        headers, path = upstream_headers(request, services), request.rel_url.raw_path_qs
        if our_id := ids.in_path(path):
            path = path.replace(our_id, ids.unpack(our_id, await services.recall(our_id))[0])
        if request.method in ("GET", "HEAD", "POST"):  # deleting `NAME:online` must not delete NAME
            path = model_names.plain_url(path)
            body = body and model_names.plain_body(request.path, body)
            if isinstance(body, bytes) and "Content-Length" in headers:
                headers["Content-Length"] = str(len(body))
        if request.method == "GET" and model_names.lists_online(request.path, services.live.current):
            return await _relay_model_list(services, path, headers)
        reply = await services.upstream.send(request.method, path, headers, body)
    except UpstreamError as error:
        return error_response(OLLAMA if request.path.startswith("/api/") else CHAT, 502, str(error))
    return await relay_reply(request, reply)


async def _relay_model_list(services: Services, path: str, headers: CIMultiDict[str]) -> web.Response:
    """Asks for the whole list, since the server cannot know whether the client's copy of ours is fresh."""
    for name in (*_CONDITIONS, *BODY_HEADERS):
        headers.popall(name, None)
    headers["Accept-Encoding"] = "identity"
    async with await services.upstream.send("GET", path, headers, None, decompress=True) as reply:
        try:
            listed = await reply.read()
        except aiohttp.ClientError as error:
            raise UpstreamError("The model server's list of models cannot be read.") from error
    body = model_names.with_online(listed, services.live.current) if reply.status == 200 else listed
    stale = BODY_HEADERS if body is listed else (*BODY_HEADERS, *_VALIDATORS)
    return web.Response(status=reply.status, reason=reply.reason, headers=passed_on(reply.headers, stale), body=body)


async def relay_reply(
    request: web.Request,
    reply: aiohttp.ClientResponse,
    decoded: bool = False,
    on_cut: Callable[[], bytes] = bytes,
    extra: Mapping[str, str] = {},
) -> web.StreamResponse:
    """`on_cut` is called if either side goes away, and may give an error event to end the body with."""
    async with reply:
        stale = BODY_HEADERS if decoded and "Content-Encoding" in reply.headers else ()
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
            if (event := on_cut()) and response.content_length is None:
                await response.write_eof(event)
            elif request.transport:  # a body that was cut must not end as if it were whole
                request.transport.close()
        return response


class _NoUpgrade(Exception):
    def __init__(self, reply: aiohttp.ClientResponse) -> None:
        self.reply = reply


async def _only_upgrades(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """Left alone, `ws_connect` follows a redirect, key and all, and drops a refusal's body."""
    reply = await send(request)
    if reply.status != 101:
        raise _NoUpgrade(reply)
    return reply


async def _relay_websocket(request: web.Request, services: Services) -> web.StreamResponse:
    shared, limit = services.upstream.session, services.live.current.max_body_mb * 2**20
    offered = request.headers.get("Sec-WebSocket-Protocol", "")
    async with aiohttp.ClientSession(
        connector=shared.connector,
        connector_owner=False,
        timeout=shared.timeout,
        skip_auto_headers=shared.skip_auto_headers,
        auto_decompress=False,
        middlewares=[_only_upgrades],
    ) as session:
        try:
            server = await session.ws_connect(
                await services.upstream.locate(model_names.plain_url(request.rel_url.raw_path_qs), request.headers),
                headers=upstream_headers(request, services, _WEBSOCKET),
                protocols=[name.strip() for name in offered.split(",") if name],
                autoping=False,
                max_msg_size=limit,
            )
        except _NoUpgrade as refused:
            return await relay_reply(request, refused.reply)
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError("The model server cannot be reached.") from error
        async with server:
            # No autoclose: a client that has its answer hangs up, which would cancel us before its close is passed on.
            protocols = [server.protocol] if server.protocol else []
            client = web.WebSocketResponse(protocols=protocols, autoping=False, autoclose=False, max_msg_size=limit)
            await client.prepare(request)
            code, reason = await _pump_both_ways(client, server)
            await server.close(code=code, message=reason.encode())
            await client.close(code=code, message=reason.encode())
            return client


async def _pump_both_ways(client: _Socket, server: _Socket) -> tuple[int, str]:
    """Gives the close code and reason of the side that ends first."""
    pumps = [asyncio.create_task(_pump(client, server)), asyncio.create_task(_pump(server, client))]
    try:
        return await next(asyncio.as_completed(pumps))
    finally:
        for pump in pumps:
            pump.cancel()
        await asyncio.wait(pumps)


async def _pump(source: _Socket, sink: _Socket) -> tuple[int, str]:
    with suppress(ConnectionError):
        while (message := await source.receive()).type in _PASSING_FRAMES:
            data = message.data.encode() if message.type is WSMsgType.TEXT else message.data
            await sink.send_frame(data, message.type)
        if message.type is WSMsgType.CLOSE:
            return message.data or aiohttp.WSCloseCode.OK, message.extra or ""
    return aiohttp.WSCloseCode.INTERNAL_ERROR, ""
