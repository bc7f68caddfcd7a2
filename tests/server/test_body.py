"""Odd, large, many and stalled bodies: each has a limit, and none keeps other requests out."""

import asyncio
import gzip
import io
import json
import signal
from contextlib import AsyncExitStack, suppress

import pytest
from aiohttp import web
from yarl import URL

from sidecar.cli import serve
from sidecar.server import body as body_limits
from tests.cli.conftest import announced, launch  # noqa: F401
from tests.completion import complete
from tests.server.support import CHAT, connection, offered, request_body, until, user
from tests.standin import Raw, Say

MB = 2**20
GZIP = {"Content-Encoding": "gzip"}


def with_field(text):
    return json.dumps(request_body(extra="HERE")).replace('"HERE"', text).encode()


def of_size(size):
    return json.dumps(request_body(messages=[user("word " * (size // 5))])).encode()


def half_body(path, length=100_000):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-www-form-urlencoded"
    return f"{head}\r\nContent-Length: {length}\r\n\r\n{{".encode()


async def is_dropped(reader):
    with suppress(ConnectionError):
        return await reader.read() == b""
    return True


async def expect(request, data):
    return web.Response(text="the same" if await request.read() == data else "changed")


@pytest.mark.parametrize(
    "fields",
    [
        ["[" * depth + "]" * depth for depth in (502, 700, *range(850, 1050, 10))],
        [f"[{f'{item},' * count}0]" for item, count in (("0", 250_000), ("{}", 1_000_000), ('"\\\\"', 500_000))],
    ],
    ids=["too deep", "too many values"],
)
async def test_a_body_too_odd_to_read_is_relayed_unread(sidecar, model, fields):
    model.will(Raw([b"theirs"]))
    for data in map(with_field, fields):
        for sent, headers in ((data, {}), (gzip.compress(data, 1), GZIP)):
            response = await sidecar.post(CHAT, data=io.BytesIO(sent), headers=headers)
            assert (response.status, await response.text()) == (200, "theirs")
            assert [seen.raw == data for seen in model.requests] == [True]
            model.requests.clear()


@pytest.mark.parametrize(
    "data",
    [
        with_field(json.dumps('a[{"b\\": [[1,2],{}],\\\\' * 150_000)),
        with_field("[" * 499 + "]" * 499),
        json.dumps(request_body(messages=[user("Go on 😀")] * 50_000)).encode(),
    ],
    ids=["code", "a deep schema", "many messages"],
)
async def test_a_real_body_is_read(sidecar, model, data):
    assert (await sidecar.post(CHAT, data=io.BytesIO(data))).status == 200
    assert offered(model.requests[0])[0] == "web_search"


@pytest.mark.parametrize(
    ("path", "data", "headers"),
    [
        (CHAT, of_size(MB - 1000), {}),
        ("/api/chat", gzip.compress(of_size(MB - 1000)), GZIP),
        ("/v1/messages", with_field(json.dumps([{}] * 20_000)), {}),
    ],
    ids=["large", "large once inflated", "large once parsed"],
)
async def test_past_the_budget_a_large_request_gets_503(start, model, monkeypatch, path, data, headers):
    monkeypatch.setattr(body_limits, "ROOM_WAIT_S", 0.05)
    sidecar, go_on = await start(max_body_mb=1, max_buffered_mb=1), asyncio.Event()
    model.will(Raw([go_on, b"{}"], 429), Say("Hello."))
    first = asyncio.ensure_future(sidecar.post(path, data=data, headers=headers))
    await until(lambda: model.requests)

    refused = await sidecar.post(path, data=data, headers=headers)
    assert (refused.status, refused.headers["Retry-After"]) == (503, "5")
    reply = await refused.json()
    assert "max_buffered_mb" in (reply["error"] if path == "/api/chat" else reply["error"]["message"])
    assert (reply.get("type") == "error") == (path == "/v1/messages")
    assert (await complete(sidecar)).text == "Hello."

    monkeypatch.setattr(body_limits, "ROOM_WAIT_S", 5)
    asyncio.get_running_loop().call_later(0.05, go_on.set)
    assert (await sidecar.post(path, data=data, headers=headers)).status == 200
    assert (await first).status == 429


async def test_a_length_that_is_only_announced_takes_no_room(start):
    sidecar = await start(max_body_mb=1, max_buffered_mb=1)
    async with AsyncExitStack() as stack:
        for _ in range(10):
            _, writer = await stack.enter_async_context(connection(sidecar))
            writer.write(half_body(CHAT, MB))
        assert (await sidecar.post(CHAT, data=of_size(MB // 2))).status == 200


async def test_clients_that_go_silent_are_dropped(settings_for, model, tmp_path, monkeypatch):
    monkeypatch.setattr(serve, "IDLE_S", 0.2)
    monkeypatch.setattr(body_limits, "STALL_S", 0.2)
    model.routes["/v1/files"] = lambda request: expect(request, b"")
    listening = serve.Listening("127.0.0.1", 0, "127.0.0.1", 0)
    async with serve.start(settings_for(), listening, tmp_path) as running:

        async def dropped(url, sent):
            async with connection(url) as (reader, writer):
                writer.write(sent)
                return await is_dropped(reader)

        openings = [b"", b"POST /v1/chat/comp", half_body(CHAT), half_body("/v1/files"), half_body("/v1/files", 9)]
        clients = [dropped(running.url, opening) for opening in openings]
        clients += [dropped(running.admin_url, opening) for opening in (b"", half_body("/sign-in"))]
        assert all(await asyncio.gather(*clients))


async def test_a_slow_upload_and_a_slow_model_server_are_no_stall(sidecar, model, monkeypatch):
    monkeypatch.setattr(body_limits, "STALL_S", 0.2)

    async def slow_client():
        for _ in range(12):
            yield b"x" * 2000
            await asyncio.sleep(0.1)

    async def slow_server(request):
        await asyncio.sleep(1.2)
        return await expect(request, b"x" * 30 * MB)

    model.routes |= {"/client": lambda request: expect(request, b"x" * 24_000), "/server": slow_server}
    uploads = sidecar.post("/client", data=slow_client()), sidecar.post("/server", data=io.BytesIO(b"x" * 30 * MB))
    assert [await response.text() for response in await asyncio.gather(*uploads)] == ["the same"] * 2


async def test_sigterm_does_not_wait_for_half_a_body(launch, model):  # noqa: F811
    process = await launch("serve", "--upstream", model.url)
    _, url, _ = await announced(process)
    async with connection(URL(url)) as (reader, writer):
        writer.write(half_body(CHAT).replace(b"Host:", b"Expect: 100-continue\r\nHost:"))
        await reader.readuntil(b"Continue")
        process.send_signal(signal.SIGTERM)
        assert await process.wait() == 0


async def test_half_read_bodies_do_not_wait_for_each_other(start):
    sidecar, data = await start(max_body_mb=1, max_buffered_mb=1), of_size(MB // 3)

    async def in_pieces():
        for place in range(0, len(data), 2**16):
            yield data[place : place + 2**16]
            await asyncio.sleep(0.005)

    headers = {"Content-Length": str(len(data))}
    responses = await asyncio.gather(*(sidecar.post(CHAT, data=in_pieces(), headers=headers) for _ in range(16)))
    assert {response.status for response in responses} == {200}
