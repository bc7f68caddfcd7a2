"""Each fault ends in the right thing, and leaves no task or socket behind."""

import asyncio
import gzip
import io
import itertools
import json
import os
import stat
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web

from sidecar import create_app
from sidecar.server import stream as streaming
from sidecar.services import SERVICES
from tests.completion import check, complete
from tests.server.support import (
    BOONS,
    CHAT,
    connection,
    metric,
    offered,
    post,
    read_until,
    request_body,
    told,
    until,
    user,
)
from tests.standin import CUT, DONE, Engine, Model, Raw, Say, chunk, error, frame, search, serve, sse

MB = 2**20
HALF = chunk({"role": "assistant", "content": "Half"})


def open_sockets():
    found = set()
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(int(name))).st_mode):
                found.add((name, status.st_ino))
    return found


async def without_keep_alive(stand_in, aiohttp_server):
    """So that no socket may stay open for a pool."""

    async def close(request, response):
        response.headers["Connection"] = "close"

    stand_in.app.on_response_prepare.append(close)
    return await serve(stand_in, aiohttp_server)


@pytest.fixture
async def model(aiohttp_server):
    return await without_keep_alive(Model(), aiohttp_server)


@pytest.fixture
async def engine(aiohttp_server):
    return await without_keep_alive(Engine(), aiohttp_server)


@pytest.fixture
async def start(aiohttp_client, settings_for):
    """As elsewhere, but the test fails unless the tasks and sockets go back to those of start-up."""
    at_rest = {}

    async def watched(**sections):
        connector = aiohttp.TCPConnector(force_close=True)
        sidecar = await aiohttp_client(create_app(settings_for(**sections)), connector=connector)
        at_rest.update(services=sidecar.app[SERVICES], tasks=asyncio.all_tasks(), sockets=open_sockets())
        return sidecar

    def left():
        tasks = asyncio.all_tasks() - at_rest["tasks"] - {asyncio.current_task()}
        return tasks or open_sockets() - at_rest["sockets"] or at_rest["services"].active

    yield watched
    with suppress(TimeoutError):
        await until(lambda: not left(), seconds=3)
    assert not left()


class Hang:
    """A handler that never answers."""

    def __init__(self):
        self.waiting = 0

    async def __call__(self, request):
        self.waiting += 1
        try:
            await asyncio.Event().wait()
        finally:
            self.waiting -= 1


class Flood:
    """A handler that writes a gigabyte, as fast as it is read."""

    def __init__(self, head, block, content_type):
        self.written = 0
        self._head, self._block, self._content_type = head, block, content_type

    async def __call__(self, request):
        response = web.StreamResponse(headers={"Content-Type": self._content_type})
        await response.prepare(request)
        with suppress(ConnectionError):
            await response.write(self._head)
            while self.written < 1024 * MB:
                await response.write(self._block)
                self.written += len(self._block)
        return response


@pytest.mark.parametrize("boons", [b"web_search", b"off"])
@pytest.mark.parametrize("sent", [[], [frame(HALF)]], ids=["before the headers", "in the answer"])
async def test_a_client_that_leaves_cancels_the_model(sidecar, model, stream, boons, sent):
    model.will(Raw([*sent, asyncio.Event()]))
    async with connection(sidecar) as (reader, writer):
        writer.write(post(CHAT, request_body(stream=stream), b"x-sidecar-boons: " + boons))
        await (reader.readuntil(b"Half") if sent and stream else until(lambda: model.requests))
    await until(model.cancelled.is_set)
    assert len(model.requests) == 1


async def test_a_client_that_leaves_cancels_its_searches(sidecar, model, engine, stream):
    engine.handler = hang = Hang()
    model.will(search("a", "b"))
    async with connection(sidecar) as (_, writer):
        writer.write(post(CHAT, request_body(stream=stream)))
        await until(lambda: hang.waiting == 2)
    await until(lambda: hang.waiting == 0)
    assert len(model.requests) == 1


async def test_a_client_that_leaves_cancels_a_later_round(sidecar, model):
    model.will(search("q"), Raw([asyncio.Event()]))
    async with connection(sidecar) as (_, writer):
        writer.write(post(CHAT, request_body(stream=True)))
        await until(lambda: len(model.requests) == 2)
    await until(model.cancelled.is_set)


async def test_a_client_that_leaves_in_its_upload_reaches_no_model(sidecar, model):
    async with connection(sidecar) as (_, writer):
        writer.write(post(CHAT, request_body())[:-5])
        await until(lambda: metric(sidecar, "active_requests") == 1)
    await until(lambda: metric(sidecar, "active_requests") == 0)
    assert not model.requests


@pytest.mark.parametrize("boons", [b"web_search", b"off"])
async def test_a_client_that_does_not_read_holds_the_model_back(sidecar, model, boons):
    model.routes[CHAT] = flood = Flood(frame(HALF), frame(chunk({"content": "x" * 8000})) * 8, "text/event-stream")
    async with connection(sidecar) as (reader, writer):
        writer.write(post(CHAT, request_body(stream=True), b"x-sidecar-boons: " + boons))
        await reader.readuntil(b"Half")
        stalled_at = None
        while stalled_at != flood.written:
            stalled_at = flood.written
            await asyncio.sleep(0.05)
        assert stalled_at < 64 * MB  # the kernel's buffers, on two connections
        while flood.written == stalled_at:
            assert await reader.read(MB)


async def test_an_upstream_that_is_down_gives_502(sidecar, model, stream):
    await model.server.close()
    completion = await complete(sidecar, stream)
    assert completion.status == 502
    assert "cannot be reached" in completion.error["message"]


async def test_an_upstream_that_goes_down_during_a_search_is_an_error(sidecar, model, engine, stream):
    engine.handler = lambda request: model.server.close()
    model.will(search("q"))
    completion = await complete(sidecar, stream)
    assert completion.status == (200 if stream else 502)
    assert "cannot be reached" in completion.error["message"]


@pytest.mark.parametrize("boons", ["web_search", "off"])
@pytest.mark.parametrize(("resets", "status"), [(1, 200), (2, 502)])
async def test_a_pooled_connection_that_is_reset_is_retried_once(start, aiohttp_server, boons, resets, status):
    pooling = Model()
    server = await aiohttp_server(pooling.app)
    sidecar = await start(upstream=str(server.make_url("")))
    await complete(sidecar, stream=False, headers={BOONS: boons})
    pooling.will(*[Raw([CUT])] * resets, Say("Hello."))
    assert (await complete(sidecar, headers={BOONS: boons})).status == status
    assert len(pooling.requests) == 3
    await server.close()


async def test_a_fresh_connection_that_is_reset_is_not_retried(sidecar, model):
    model.will(Raw([CUT]))
    assert ((await complete(sidecar)).status, len(model.requests)) == (502, 1)


@pytest.mark.parametrize("before", [[], [search("q")]], ids=["first round", "after a search"])
@pytest.mark.parametrize("ending", [[CUT], [], [b'data: {"id":"chatcmpl-1","cho', CUT]], ids=["cut", "closed", "torn"])
async def test_an_upstream_that_dies_in_its_answer_ends_in_an_error_event(sidecar, model, before, ending):
    model.will(*before, sse(HALF, *ending))
    completion = await complete(sidecar)
    assert (completion.text, completion.finish, completion.error["code"]) == ("Half", None, "upstream_error")
    assert DONE not in completion.raw
    assert len(model.requests) == len(before) + 1


async def test_an_upstream_that_dies_in_a_whole_reply_never_ends_cleanly(sidecar, model):
    model.will(Raw([b'{"id": "c", "choi', CUT], headers={"Content-Type": "application/json"}))
    with suppress(aiohttp.ClientPayloadError):
        assert (await complete(sidecar, stream=False)).status == 502


async def test_an_upstream_that_dies_cancels_the_searches_that_it_began(sidecar, model, engine):
    engine.handler = hang = Hang()
    call = {"index": 0, "id": "c", "function": {"name": "web_search", "arguments": '{"query": "q"}'}}
    searching = asyncio.Event()
    model.will(sse(HALF, chunk({"tool_calls": [call]}), searching, CUT))
    answer = asyncio.create_task(complete(sidecar))
    await until(lambda: hang.waiting)
    searching.set()
    assert (await answer).error
    await until(lambda: not hang.waiting)


async def test_an_overload_after_a_search_is_an_error_and_not_asked_again(sidecar, model, stream):
    model.will(search("q"), error(503, {"error": {"message": "overloaded"}}))
    completion = await complete(sidecar, stream)
    assert (completion.status, len(model.requests)) == (200 if stream else 503, 2)
    assert "overloaded" in completion.error["message"]


def answers(body, status=200, **headers):
    async def handler(request):
        return web.Response(body=body, status=status, headers={"Content-Type": "application/json", **headers})

    return handler


@pytest.mark.parametrize(
    "provider",
    [
        pytest.param(Hang(), id="hangs"),
        pytest.param(answers(b"<html>Are you human?</html>"), id="html"),
        pytest.param(answers(b'{"results": [7, {"url": {}}, null], "answers": 1}'), id="odd results"),
        pytest.param(answers(b"[" * 100_000), id="deep json"),
        pytest.param(answers(b"{}", 500), id="500"),
        pytest.param(Flood(b'{"results": "', b"x" * 2**16, "application/json"), id="1 GB"),
    ],
)
async def test_a_faulty_provider_becomes_a_sentence(start, model, engine, provider):
    engine.handler = provider
    model.will(search("q"), Say("From memory."))
    sidecar = await start(web_search={"timeout_ms": 200})
    async with asyncio.timeout(5):
        assert (await complete(sidecar)).text == "From memory."
    (sentence,) = told(model.requests[1])
    assert sentence.endswith("answer from what you know.")
    assert "\n" not in sentence
    assert getattr(provider, "written", 0) < 64 * MB


@pytest.mark.parametrize("queries", [map(str, itertools.count()), itertools.repeat("same")], ids=["new", "same"])
async def test_a_model_that_searches_for_ever_is_made_to_answer(sidecar, model, engine, stream, queries):
    model.will(lambda body: search(next(queries)) if body.get("tools") else Say("At last."))
    completion = await complete(sidecar, stream)
    assert (completion.text, completion.finish) == ("At last.", "stop")
    assert len(engine.queries) <= 3
    assert len(model.requests) <= 6
    assert b"Zorblax 7.3" in model.requests[-1].raw
    assert metric(sidecar, "fallbacks_total", reason="round_limit") == 1


async def test_a_model_that_calls_even_without_the_tool_still_comes_to_an_end(sidecar, model, stream):
    model.will(search("q"))
    completion = await complete(sidecar, stream)
    assert (completion.status, completion.calls) == (200, [])
    assert len(model.requests) <= 8
    assert not offered(model.requests[-1])


async def test_a_declared_length_over_the_limit_is_refused_before_the_body_comes(start, model):
    async with connection(await start(max_body_mb=1)) as (reader, writer):
        writer.write(f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MB + 1}\r\n\r\n".encode())
        assert b" 413 " in await reader.readuntil(b"max_body_mb")
    assert not model.requests


async def test_a_chunked_body_over_the_limit_is_refused_before_its_end(start, model):
    async with connection(await start(max_body_mb=1)) as (reader, writer):
        writer.write(f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n".encode())
        writer.write(b"%x\r\n%s\r\n" % (MB + 1, b" " * (MB + 1)))
        assert b" 413 " in await reader.readuntil(b"max_body_mb")
    assert not model.requests


async def test_a_compression_bomb_is_refused(start, model):
    sidecar = await start(max_body_mb=1)
    response = await sidecar.post(CHAT, data=gzip.compress(b" " * 8 * MB), headers={"Content-Encoding": "gzip"})
    assert response.status == 413
    assert "max_body_mb" in (await response.json())["error"]["message"]
    assert not model.requests


@pytest.mark.parametrize(("before", "status"), [(b"", 502), (frame(HALF), 200)], ids=["at once", "after text"])
async def test_an_endless_line_from_the_model_is_refused(sidecar, model, before, status):
    model.routes[CHAT] = flood = Flood(before + b"data: ", b"x" * 2**16, "text/event-stream")
    completion = await complete(sidecar)
    assert completion.status == status
    assert "16 MB" in completion.error["message"]
    assert flood.written < 64 * MB


async def test_a_20_mb_image_goes_through_every_round(sidecar, model):
    image = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 20 * MB}}]
    body = request_body(messages=[user(image)])
    model.will(search("q"), Say("A cat."))
    response = await sidecar.post(CHAT, data=io.BytesIO(json.dumps(body).encode()))
    assert check(body, response.status, response.headers, await response.read()).text == "A cat."
    assert [seen.json["messages"][1]["content"] == image for seen in model.requests] == [True, True]


async def test_a_stream_outlasts_any_timeout(sidecar, model, monkeypatch):
    go_on = asyncio.Event()
    model.will(sse(HALF, go_on, chunk({"content": " and half"}), chunk({}, "stop"), DONE))
    body = request_body(stream=True)
    response = await sidecar.post(CHAT, json=body, timeout=aiohttp.ClientTimeout())
    received = await read_until(response, "Half")
    loop = asyncio.get_running_loop()
    now = loop.time
    monkeypatch.setattr(loop, "time", lambda: now() + 660)
    await asyncio.sleep(0.02)
    go_on.set()
    assert check(body, 200, response.headers, received + await response.read()).text == "Half and half"


@pytest.mark.parametrize("silent", ["search", "model", "second round"])
async def test_keep_alives_fill_a_silence(sidecar, model, engine, monkeypatch, silent):
    monkeypatch.setattr(streaming, "KEEP_ALIVE_S", 0.01)
    go_on = asyncio.Event()
    answer = sse(HALF, chunk({}, "stop"), DONE).chunks

    async def slow_search(request):
        await go_on.wait()

    engine.handler = slow_search if silent == "search" else None
    model.script = {
        "search": [search("q"), Raw(answer)],
        "model": [sse(chunk({"role": "assistant"}), go_on, *answer)],
        "second round": [search("q"), Raw([go_on, *answer])],
    }[silent]
    body = request_body(stream=True)
    response = await sidecar.post(CHAT, json=body)
    received = b""
    while received.count(b'"delta":{}') < 5:
        received += await read_until(response, "\n\n")
    go_on.set()
    assert check(body, 200, response.headers, received + await response.read()).text == "Half"
