import asyncio

import aiohttp
import pytest
from aiohttp import WSMsgType, web

from sidecar.services import SERVICES
from tests.server.support import until

PATH = "/v1/realtime"


@pytest.fixture
def realtime(model):
    """Echoes, but for two commands. Gives what it saw: each request, then each close."""
    seen = []

    async def handle(request):
        seen.append(request)
        socket = web.WebSocketResponse(protocols=["second"], max_msg_size=0)
        await socket.prepare(request)
        try:
            while (message := await socket.receive()).type in (WSMsgType.TEXT, WSMsgType.BINARY):
                if message.data == "close":
                    await socket.close(code=4001, message=b"enough")
                elif message.data == "die":
                    request.transport.abort()
                else:
                    await (socket.send_str if message.type is WSMsgType.TEXT else socket.send_bytes)(message.data)
            seen.append((message.data, message.extra))
        except asyncio.CancelledError:
            seen.append("cut")
            raise
        return socket

    model.routes[PATH] = handle
    return seen


async def test_messages_the_protocol_and_the_key_pass(sidecar, realtime):
    options = {"protocols": ["first", "second"], "headers": {"Authorization": "Bearer k"}, "max_msg_size": 0}
    async with sidecar.ws_connect(f"{PATH}?model=m", autoping=False, compress=15, **options) as socket:
        assert socket.protocol == "second"
        await socket.send_str("héllo")
        assert await socket.receive_str() == "héllo"
        await socket.send_bytes(b"\xff" * 5 * 2**20)  # over aiohttp's default limit
        assert await socket.receive_bytes() == b"\xff" * 5 * 2**20
        await socket.ping(b"there?")
        assert (await socket.receive())[:2] == (WSMsgType.PONG, b"there?")
    assert (realtime[0].query["model"], realtime[0].headers["Authorization"]) == ("m", "Bearer k")


async def test_a_close_passes_with_its_code_in_either_direction(sidecar, realtime):
    async with sidecar.ws_connect(PATH) as socket:
        await socket.close(code=4002, message=b"bye")
        assert socket.close_code == 4002
    await until(lambda: (4002, "bye") in realtime)
    async with sidecar.ws_connect(PATH) as socket:
        await socket.send_str("close")
        assert tuple(await socket.receive()) == (WSMsgType.CLOSE, 4001, "enough")
    await until(lambda: not sidecar.app[SERVICES].active)


async def test_an_upstream_that_dies_is_no_normal_close(sidecar, realtime):
    async with sidecar.ws_connect(PATH) as socket:
        await socket.send_str("die")
        assert (await socket.receive(timeout=5))[:2] == (WSMsgType.CLOSE, 1011)
    await until(lambda: not sidecar.app[SERVICES].active)


async def test_a_client_that_vanishes_frees_the_upstream(sidecar, realtime):
    async with aiohttp.ClientSession() as session:
        await session.ws_connect(sidecar.make_url(PATH))
    await until(lambda: len(realtime) == 2 and not sidecar.app[SERVICES].active)


@pytest.mark.parametrize("status", [401, 404, 307])
async def test_a_refused_handshake_keeps_its_status_and_no_redirect_is_followed(sidecar, model, realtime, status):
    async def refuse(request):
        return web.Response(status=status, text="no", headers={"Location": PATH})

    model.routes["/old"] = refuse
    headers = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    headers["Sec-WebSocket-Key"] = "dGhlIHNhbXBsZSBub25jZQ=="
    response = await sidecar.get("/old", headers=headers, allow_redirects=False)
    assert (response.status, response.headers.get("Location")) == (status, PATH)
    assert await response.text() == "no"
    assert not realtime


async def test_an_upstream_that_is_down_gives_502(sidecar, model):
    await model.server.close()
    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
        await sidecar.ws_connect(PATH)
    assert refused.value.status == 502
