"""`sidecar.setup` in someone else's application."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web

import sidecar
from sidecar.services import SERVICES
from tests.completion import complete
from tests.server.support import BOONS, CHAT, offered, request_body, told
from tests.standin import Say, search


async def own_route(request):
    return web.Response(text=f"own {await request.text()}")


@web.middleware
async def sign_in(request, handler):
    if "X-Member" not in request.headers:
        raise web.HTTPUnauthorized
    request[sidecar.USER] = request.headers["X-Member"]
    return await handler(request)


@web.middleware
async def reads_the_body(request, handler):
    await request.read()
    return await handler(request)


@pytest.fixture
def host(aiohttp_client, settings_for):
    def build(*middlewares, **sections):
        app = web.Application(middlewares=middlewares)
        for path in ("/hello", "/api/chat", "/v1/own"):
            app.router.add_post(path, own_route)
        sidecar.setup(app, settings_for(**sections))
        return aiohttp_client(app)

    return build


async def test_it_searches(host, model, stream):
    model.will(search("zorblax"), Say("It is new."))
    completion = await complete(await host(), stream)
    assert (completion.text, completion.headers[BOONS]) == ("It is new.", "web_search")
    assert "Zorblax 7.3" in told(model.requests[1])[0]


async def test_the_applications_routes_and_its_404_stay_its_own(host, model):
    client = await host()
    model.routes["/metrics"] = own_route
    for path in ("/hello", "/api/chat", "/v1/own"):
        assert await (await client.post(path, data="body")).text() == "own body"
    assert (await client.get("/metrics")).status == 404
    assert (await client.get("/hello")).status == 405
    assert (await client.get("/v1/own")).status == 405
    assert not model.requests


async def test_what_it_lacks_under_v1_is_relayed(host):
    response = await (await host()).get("/v1/models")
    assert (await response.json())["data"][0]["id"] == "m"


async def test_its_sign_in_guards_the_model_and_names_the_caller(host, model, engine):
    client = await host(sign_in, users={"identify_by": "header", "rate_limit": "1/day"})
    assert (await complete(client)).status == 401
    assert (await client.get("/v1/models")).status == 401
    assert not model.requests
    for number, member in enumerate(("ann", "ann", "bob")):
        model.will(search(f"{member} {number}"), Say("Done."))
        await complete(client, headers={"X-Member": member, "x-sidecar-user": f"claimed {number}"})
    assert engine.queries == ["ann 0", "bob 2"]


@pytest.mark.parametrize("middlewares", [(), (reads_the_body,)], ids=["unread", "read"])
@pytest.mark.parametrize("encoding", ["identity", "gzip"])
async def test_a_body_arrives_whatever_the_application_did_with_it(host, model, middlewares, encoding):
    client = await host(*middlewares)
    model.routes["/v1/embeddings"] = own_route
    text = json.dumps(request_body(padding="x" * 100_000))
    data = gzip.compress(text.encode()) if encoding == "gzip" else text.encode()
    headers = {"Content-Encoding": encoding}
    assert await (await client.post("/v1/embeddings", data=data, headers=headers)).text() == f"own {text}"
    await client.post(CHAT, data=data, headers=headers)
    await client.post(CHAT, data=data, headers={**headers, BOONS: "off"})
    assert offered(model.requests[0]) == ["web_search", "web_fetch"]
    assert model.requests[1].raw == text.encode()


async def test_the_applications_hooks_see_each_response(aiohttp_client, settings_for, model, stream):
    async def allow_any_origin(request, response):
        await asyncio.sleep(0)
        response.headers["Access-Control-Allow-Origin"] = "*"

    app = web.Application()
    app.on_response_prepare.append(allow_any_origin)
    sidecar.setup(app, settings_for())
    client = await aiohttp_client(app)
    model.will(search("zorblax"), Say("It is new."))
    for boons in ("web_search", "off"):
        completion = await complete(client, stream, {BOONS: boons})
        assert (completion.text, completion.headers["Access-Control-Allow-Origin"]) == ("It is new.", "*")


async def test_the_body_limit_is_the_sidecars(host):
    client = await host(max_body_mb=3)
    assert (await complete(client, padding="x" * 2 * 2**20)).text == "Hello."  # over aiohttp's own 1 MB
    bomb = gzip.compress(b" " * 4 * 2**20)
    assert (await client.post(CHAT, data=bomb, headers={"Content-Encoding": "gzip"})).status == 413


async def test_plain_settings_will_do_and_clean_up_closes_the_connections(aiohttp_client, model, tmp_path):
    app = web.Application()
    sidecar.setup(app, {"upstream": model.url}, data_dir=tmp_path / "own")
    client = await aiohttp_client(app)
    assert (await complete(client)).text == "Hello."
    await client.close()
    assert app[SERVICES].upstream.session.closed
    assert any((tmp_path / "own").iterdir())
