import asyncio
import io

import pytest
from aiohttp import web

from tests.deploy.programs import DEPLOY, program
from tests.real import servers

CHUNK = b'data: {"id":"c","choices":[{"index":0,"delta":{"content":"%s"},"finish_reason":%s}]}\n\n'
# gzip is on, as a site's own settings may have it.
SITE = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off; gzip on; gzip_types *;
    client_body_temp_path temp; proxy_temp_path temp;
    fastcgi_temp_path temp; scgi_temp_path temp; uwsgi_temp_path temp;
    server { listen 127.0.0.1:%d; location = /ready { return 204; } include sidecar.conf; }
}
"""


@pytest.fixture
def seen():
    return asyncio.Event()


@pytest.fixture
async def upstream(aiohttp_server, seen):
    async def chat(request):
        """It goes on only once the client has its first words, so any buffer on the way stalls it."""
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(CHUNK % (b"The first words", b"null"))
        await seen.wait()
        await response.write(CHUNK % (b" and the last", b'"stop"') + b"data: [DONE]\n\n")
        return response

    async def upload(request):
        return web.json_response([len(await request.read()), request.headers.get("x-sidecar-user")])

    async def echo(request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(message.data)
        return socket

    app = web.Application(client_max_size=2**24)
    app.add_routes([web.post("/v1/chat/completions", chat), web.post("/upload", upload), web.get("/ws", echo)])
    return str((await aiohttp_server(app)).make_url(""))


@pytest.fixture
def nginx(upstream, tmp_path):
    with servers.sidecar(program("sidecar"), upstream, upstream, tmp_path / "data") as sidecar:
        port = servers.free_port()
        lines = (DEPLOY / "nginx.conf").read_text().replace("http://127.0.0.1:8180", sidecar)
        (tmp_path / "sidecar.conf").write_text(lines)
        (tmp_path / "nginx.conf").write_text(SITE % port)
        url = f"http://127.0.0.1:{port}"
        command = [program("nginx"), "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"]
        with servers.running("nginx", command, f"{url}/ready"):
            yield url


@pytest.mark.parametrize("boons", ["web_search", "off"])
async def test_a_stream_stays_live(boons, nginx, http, seen):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hello"}]}
    async with asyncio.timeout(10):
        reply = await http.post(f"{nginx}/v1/chat/completions", json=body, headers={"x-sidecar-boons": boons})
        await reply.content.readuntil(b"first words")
        seen.set()
        assert b"and the last" in await reply.content.read()


async def test_uploads_and_websockets_pass_and_a_claimed_user_does_not(nginx, http):
    reply = await http.post(f"{nginx}/upload", data=io.BytesIO(bytes(2**22)), headers={"x-sidecar-user": "ada"})
    assert await reply.json() == [2**22, None]
    async with http.ws_connect(f"{nginx}/ws") as socket:
        await socket.send_str("hello")
        assert await socket.receive_str() == "hello"
