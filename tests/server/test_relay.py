"""Whatever is not for the sidecar passes as it is."""

import asyncio
import gzip
import json
import zlib

import aiohttp
import pytest
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from sidecar.services import SERVICES
from tests.completion import check, complete
from tests.server.support import BOONS, CHAT, connection, offered, post, read_until, request_body, until
from tests.standin import CUT, Raw, Say, chunk, error, search, sse


@pytest.fixture
async def echo(aiohttp_server):
    """An upstream that keeps each request, undecoded, and answers with its `reply`."""

    async def handle(request):
        server.seen.append((request, await request.read()))
        return server.reply()

    app = web.Application(client_max_size=2**30, handler_args={"auto_decompress": False})
    app.router.add_route("*", r"/{path:[\s\S]*}", handle)
    server = await aiohttp_server(app)
    server.seen, server.reply = [], lambda: web.Response(text="pong")
    return server


@pytest.fixture
async def relay(start, echo):
    return await start(upstream=str(echo.make_url("")))


async def test_any_method_passes_with_its_body(relay, echo):
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"):
        for body in (b"", b"\x00\xff ping"):
            response = await relay.request(method, "/v1/things", data=body or None)
            assert (response.status, await response.text()) == (200, "pong")
            request, received = echo.seen.pop()
            assert (request.method, received) == (method, body)


async def test_only_a_post_is_a_completion(relay, echo):
    for method in ("GET", "OPTIONS", "PUT"):
        await relay.request(method, CHAT, data=json.dumps(request_body()))
        assert json.loads(echo.seen.pop()[1]) == request_body()


async def test_replies_without_a_body_keep_the_connection_in_step(relay, echo):
    response = await relay.head("/file")
    assert (response.headers["Content-Length"], await response.read()) == ("4", b"")
    for status in (204, 304):
        echo.reply = lambda status=status: web.Response(status=status, headers={"ETag": '"1"'})
        response = await relay.get("/file")
        assert (response.status, response.headers["ETag"], await response.read()) == (status, '"1"', b"")


async def test_odd_urls_arrive_as_they_were_written(relay, echo):
    for target in (
        "/",
        "/v1/models/org%2Fname:tag",
        "/a/../b/./c",
        "//twice//over/",
        "/caf%C3%A9/%ff/%0A",
        "/q?a=1&a=2&b=%2f+%20&c&=",
        "/q?next=http://localhost/x?y",
        "/100%",
        "/a;b=c,d@e",
    ):
        async with connection(relay) as (reader, writer):
            writer.write(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            assert b" 200 " in await reader.readline(), target
        assert echo.seen.pop()[0].raw_path == target


@pytest.mark.parametrize(("suffix", "prefix"), [("/v1", ""), ("/v1/", ""), ("/llm", "/llm"), ("/llm/v1", "/llm")])
async def test_the_upstream_may_be_given_with_v1_or_a_prefix(start, echo, suffix, prefix):
    sidecar = await start(upstream=f"http://{echo.host}:{echo.port}{suffix}")
    await sidecar.get("/v1/models")
    assert echo.seen[0][0].path == f"{prefix}/v1/models"


async def test_a_password_in_the_upstreams_url_is_refused_as_it_would_clash_with_a_clients_key(settings_for):
    with pytest.raises(ValueError, match="user and password"):
        settings_for(upstream="http://me:pw@localhost:8000")


async def test_request_headers_pass_and_none_is_added(relay, echo):
    kept = [("Host", "localhost"), ("Authorization", "Bearer k"), ("X-Twice", "1"), ("X-Twice", "2"), ("X-Name", "Zoë")]
    hop_by_hop = [
        ("Connection", "X-Hop"),
        ("Connection", "X-Skip"),
        ("X-Hop", "1"),
        ("X-Skip", "1"),
        ("TE", "trailers"),
    ]
    lines = "".join(f"{name}: {value}\r\n" for name, value in kept + hop_by_hop)
    async with connection(relay) as (reader, writer):
        writer.write(f"GET /x HTTP/1.1\r\n{lines}\r\n".encode())
        await reader.readline()
    assert sorted(echo.seen[0][0].headers.items()) == sorted(kept)


@pytest.mark.parametrize("path", ["/x", CHAT])
async def test_a_latin_1_header_does_not_break_the_request(relay, echo, path):
    echo.reply = lambda: web.Response(status=401)
    async with connection(relay) as (reader, writer):
        writer.write(post(path, request_body(), b"X-Name: Zo\xeb", b"x-sidecar-user: Zo\xeb"))
        assert b" 401 " in await reader.readline()


async def test_errors_and_redirects_pass_with_their_headers(relay, echo):
    headers = CIMultiDict([("Location", "/elsewhere"), ("Retry-After", "7"), ("Link", "<a>"), ("Link", "<b>")])
    for status in (302, 307, 401, 404, 418, 429, 500, 503):
        echo.reply = lambda status=status: web.Response(status=status, reason="Why", body=b"<\xff>", headers=headers)
        response = await relay.get("/x", allow_redirects=False)
        assert (response.status, response.reason, await response.read()) == (status, "Why", b"<\xff>")
        assert all(response.headers.getall(name) == headers.getall(name) for name in headers)
    assert len(echo.seen) == 8


async def test_one_clients_cookies_never_reach_another(start, echo):
    # A cookie jar ignores bare addresses, so only a host name would show the leak.
    sidecar = await start(upstream=f"http://localhost:{echo.port}")
    echo.reply = lambda: web.Response(headers=CIMultiDict([("Set-Cookie", "a=1"), ("Set-Cookie", "b=2; HttpOnly")]))
    response = await sidecar.get("/login")
    assert response.headers.getall("Set-Cookie") == ["a=1", "b=2; HttpOnly"]
    sidecar.session.cookie_jar.clear()
    await sidecar.get("/me")
    assert "Cookie" not in echo.seen[-1][0].headers


async def test_cookies_pass_but_for_the_sidecars_own(relay, echo):
    """Browsers ignore the port when they choose the cookies to send."""
    for sent, passed in (
        (b'z="a b";a=1', 'z="a b";a=1'),
        (b"a=1; sidecar_admin=ticket; b=2", "a=1; b=2"),
        (b"sidecar_admin=ticket; b=2", "b=2"),
        (b"sidecar_admin=ticket; sidecar_user=ticket", None),
        (b"a=sidecar_admin", "a=sidecar_admin"),
    ):
        async with connection(relay) as (reader, writer):
            writer.write(post("/x", {}, b"Cookie: " + sent))
            await reader.readline()
        assert echo.seen.pop()[0].headers.get("Cookie") == passed


async def test_the_sidecars_own_key_is_never_lent_to_a_client(start, model):
    sidecar = await start(upstream_api_key="own-key")
    await complete(sidecar)
    await complete(sidecar, headers={BOONS: "off"})
    assert ["Authorization" in seen.headers for seen in model.requests] == [False, False]


@pytest.mark.parametrize("boons", ["off", "web_search"])
@pytest.mark.parametrize(
    ("loopback_listener", "loopback_upstream", "passes"),
    [(True, True, True), (False, True, False), (True, False, False)],
)
async def test_the_clients_host_passes_only_from_loopback_to_loopback(
    sidecar, model, boons, loopback_listener, loopback_upstream, passes
):
    services = sidecar.app[SERVICES]
    services.loopback_listener, services.upstream.on_loopback = loopback_listener, loopback_upstream
    await complete(sidecar, headers={"Host": "chat.example", BOONS: boons})
    assert model.requests[0].headers["Host"] == ("chat.example" if passes else URL(model.url).raw_authority)


async def test_compressed_bodies_pass_compressed(relay, echo):
    packed = gzip.compress(b"ping" * 100)
    echo.reply = lambda: web.Response(body=packed, headers={"Content-Encoding": "gzip"})
    response = await relay.post("/x", data=packed, headers={"Content-Encoding": "gzip"}, auto_decompress=False)
    assert (await response.read(), response.headers["Content-Encoding"]) == (packed, "gzip")
    request, received = echo.seen[0]
    assert (received, request.headers["Content-Encoding"]) == (packed, "gzip")


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
async def test_a_compressed_completion_request_can_search(sidecar, model, encoding, pack):
    model.will(search("zorblax"), Say("It is new."))
    body = request_body()
    response = await sidecar.post(CHAT, data=pack(json.dumps(body).encode()), headers={"Content-Encoding": encoding})
    assert check(body, response.status, response.headers, await response.read()).text == "It is new."
    assert offered(model.requests[0]) == ["web_search", "web_fetch"]


async def test_a_completion_request_that_we_cannot_read_is_the_upstreams_to_judge(relay, echo):
    echo.reply = lambda: web.Response(status=400, text="no")
    whole = gzip.compress(json.dumps(request_body()).encode())
    unreadable = [(data, "identity") for data in (b"", b"{", b"[]", b"null", b"\xff\xfe", b"[" * 100_000)]
    unreadable += [(b"junk", "gzip"), (b"junk", "lzma"), (whole[:-8], "gzip"), (whole + whole, "gzip")]
    for data, encoding in unreadable:
        response = await relay.post(CHAT, data=data, headers={"Content-Encoding": encoding})
        assert (response.status, await response.text()) == (400, "no")
        assert [received for _, received in echo.seen] == [data]
        echo.seen.clear()


async def test_an_upstream_that_compresses_unasked_is_understood(sidecar, model):
    reply = {"id": "c", "object": "chat.completion", "created": 1, "model": "m"}
    reply["choices"] = [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    model.will(Raw([gzip.compress(json.dumps(reply).encode())], headers=headers))
    assert (await complete(sidecar, stream=False)).text == "Hi."
    model.will(Raw([gzip.compress(b'{"error": "slow down"}')], 429, headers))
    assert (await complete(sidecar)).error == "slow down"


async def test_an_upload_streams_and_is_not_held_to_the_body_limit(start, model):
    begun = asyncio.Event()

    async def receive(request):
        size = 0
        async for data in request.content.iter_any():
            size += len(data)
            begun.set()
        return web.json_response(size)

    async def upload():
        yield b"x"
        await asyncio.wait_for(begun.wait(), 5)
        yield b"x" * 3 * 2**20

    model.routes["/v1/files"] = receive
    sidecar = await start(max_body_mb=1)
    assert await (await sidecar.post("/v1/files", data=upload())).json() == 3 * 2**20 + 1


async def test_a_large_upload_keeps_its_length_and_may_expect_100_continue(relay, echo):
    await relay.post("/v1/files", data=b"x" * 500_000, expect100=True)
    request, received = echo.seen[0]
    assert (request.headers["Content-Length"], len(received)) == ("500000", 500_000)
    assert "Transfer-Encoding" not in request.headers


async def test_an_upload_that_is_cut_does_not_arrive_as_a_whole_one(sidecar, model):
    events = []

    async def receive(request):
        events.append("begun")
        try:
            await request.read()
            events.append("whole")
        finally:
            events.append("ended")
        return web.Response()

    model.routes["/v1/files"] = receive
    async with connection(sidecar) as (_, writer):
        writer.write(b"POST /v1/files HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
        await until(lambda: events)
    await until(lambda: "ended" in events)
    assert "whole" not in events


@pytest.mark.parametrize("method", ["POST", "PUT"])
async def test_an_upload_that_the_upstream_drops_is_not_sent_again_without_its_start(sidecar, model, method):
    attempts = []

    async def drop(request):
        attempts.append(await request.content.readany())
        request.transport.abort()
        return web.Response()

    model.routes["/v1/files"] = drop
    async with connection(sidecar) as (reader, writer):
        writer.write(method.encode() + b" /v1/files HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n")
        writer.write(b"5\r\nstart\r\n")
        await until(lambda: attempts)
        await asyncio.sleep(0.05)
        writer.write(b"4\r\nrest\r\n0\r\n\r\n")
        assert b" 502 " in await reader.readline()
    assert attempts == [b"start"]


async def test_an_upload_that_is_refused_early_gets_its_refusal(sidecar, model):
    async def refuse(request):
        return web.Response(status=413, text="too big")

    model.routes["/v1/files"] = refuse
    async with connection(sidecar) as (reader, writer):
        writer.write(b"POST /v1/files HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\nxxxx")
        assert b" 413 " in await reader.readuntil(b"too big")


async def test_a_relayed_reply_is_live_and_a_cut_one_does_not_end_cleanly(sidecar, model):
    go_on = asyncio.Event()
    model.will(Raw([b"data: first\n\n", go_on, CUT]))
    response = await sidecar.post(CHAT, json=request_body(stream=True), headers={BOONS: "off"})
    await read_until(response, "first")
    go_on.set()
    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()


async def test_an_http_1_0_client_gets_a_stream_without_chunk_sizes(sidecar, model):
    """nginx speaks 1.0 to its upstreams unless it is told otherwise."""
    body = request_body(stream=True)
    for boons in (b"web_search", b"off"):
        async with connection(sidecar) as (reader, writer):
            writer.write(post(CHAT, body, BOONS.encode() + b": " + boons).replace(b"HTTP/1.1", b"HTTP/1.0"))
            _, raw = (await reader.read()).split(b"\r\n\r\n", 1)
        assert check(body, 200, {"Content-Type": "text/event-stream"}, raw).text == "Hello."


async def test_a_completion_keeps_its_path_query_and_headers_in_every_round(sidecar, model):
    path = "/openai/deployments/m/chat/completions?api-version=2024-10-21"
    model.will(search("zorblax"), Say("Done."))
    await sidecar.post(path, json=request_body(), headers={"Authorization": "Bearer k", "X-Trace": "7"})
    sent = [(seen.path, seen.headers["Authorization"], seen.headers["X-Trace"]) for seen in model.requests]
    assert sent == [(path, "Bearer k", "7")] * 2


async def test_the_upstreams_headers_reach_the_client_of_a_completion(sidecar, model):
    refusal = error(429, {"error": {"message": "slow down"}})
    refusal.headers |= {"Retry-After": "7", "Access-Control-Allow-Origin": "*"}
    model.will(refusal)
    completion = await complete(sidecar)
    assert (completion.status, completion.error) == (429, {"message": "slow down"})
    assert (completion.headers["Retry-After"], completion.headers["Access-Control-Allow-Origin"]) == ("7", "*")


async def test_an_upstream_that_is_down_gives_502_in_the_callers_shape(sidecar, model):
    await model.server.close()
    for method, path, shape in (
        ("GET", "/v1/models", lambda body: body["error"]["message"]),
        ("POST", CHAT, lambda body: body["error"]["message"]),
        ("POST", "/v1/responses", lambda body: body["error"]["message"]),
        ("POST", "/v1/messages", lambda body: body["type"] == "error" and body["error"]["message"]),
        ("POST", "/api/chat", lambda body: body["error"]),
        ("POST", "/api/generate", lambda body: body["error"]),
        ("GET", "/api/tags", lambda body: body["error"]),
    ):
        response = await sidecar.request(method, path, json=request_body())
        assert response.status == 502
        assert "cannot be reached" in shape(await response.json()), path
        assert str(URL(model.url).port) not in await response.text()


async def test_a_stream_that_fell_back_to_the_plain_request_and_dies_ends_in_an_error_event(sidecar, model):
    model.will(error(400, {"error": "no tools"}), sse(chunk({"content": "Half"}), 0.05, CUT))
    response = await sidecar.post(CHAT, json=request_body(stream=True))
    first, last = [json.loads(line[5:]) for line in (await response.text()).split("\n") if line]
    assert first["choices"][0]["delta"] == {"content": "Half"}
    assert last["error"]["code"] == "upstream_error"
