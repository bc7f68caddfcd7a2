"""The APIs under other prefixes, on the client's side and on the model server's."""

import pytest
from aiohttp import web

import sidecar as library
from sidecar.protocols.responses import ids
from sidecar.services import SERVICES
from tests.completion import QUESTION, complete
from tests.server.support import BOONS
from tests.standin import Say, search

RESPONSES = {"model": "m", "input": "News?", "tools": [{"type": "web_search"}]}
HOSTED = {"type": "web_search_20250305", "name": "web_search"}
MESSAGES = {"model": "m", "max_tokens": 99, "messages": QUESTION, "tools": [HOSTED]}
BARE = "/v1beta/openai"


async def says_path(request):
    return web.Response(text=f"{request.path} {await request.text()}")


@pytest.fixture
def gateway(aiohttp_server, model, start):
    """Starts a sidecar before a server that has `model` under `served` only. `paths` holds all that was asked of it."""

    async def build(given, served, key=None, lists=True):
        async def handle(request):
            build.paths.append(request.path)
            if (rest := request.path.removeprefix(served)) not in ("/models", "/chat/completions", "/files"):
                raise web.HTTPNotFound
            if key and request.headers.get("Authorization") != f"Bearer {key}":
                raise web.HTTPUnauthorized
            if rest == "/models":
                return web.json_response({"data": [{"id": "m"}]}, status=200 if lists else 404)
            if rest == "/files":
                return await says_path(request)
            return web.Response(status=400) if await request.read() == b"{}" else await model._handle(request)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handle)
        return await start(upstream=str((await aiohttp_server(app)).make_url(given)))

    build.paths = []
    return build


@pytest.mark.parametrize(
    ("path", "body"), [("/responses", RESPONSES), ("/openai/responses", RESPONSES), ("/claude/messages", MESSAGES)]
)
async def test_an_api_searches_under_any_prefix(sidecar, model, engine, path, body):
    model.will(search("zorblax"), Say("It is new."))
    response = await sidecar.post(path, json=body)
    assert (response.headers[BOONS], engine.queries) == ("web_search", ["zorblax"])
    assert "It is new." in await response.text()
    assert [seen.path for seen in model.requests] == [path] * 2


async def test_a_response_id_is_mapped_under_any_prefix(sidecar, model):
    await sidecar.app[SERVICES].store.remember("resp_1_sidecar", ids.pack("resp_2", []))
    model.routes["/openai/responses/resp_2"] = says_path
    assert await (await sidecar.get("/openai/responses/resp_1_sidecar")).text() == "/openai/responses/resp_2 "


async def test_a_threads_messages_are_no_model_api(sidecar, model):
    model.routes["/v1/threads/t/messages"] = says_path
    response = await sidecar.post("/v1/threads/t/messages", json=MESSAGES)
    assert HOSTED["type"] in await response.text()


async def test_an_application_keeps_its_routes_that_end_like_an_api(aiohttp_client, settings_for, model):
    app, own = web.Application(), ("/messages", "/v1/rooms/7/messages", "/v1/surveys/responses")
    app.add_routes([*(web.post(path, says_path) for path in own), web.get("/inbox/messages", says_path)])
    library.setup(app, settings_for())
    client = await aiohttp_client(app)
    for path in own:
        assert await (await client.post(path, data="own")).text() == f"{path} own"
    assert (await client.post("/inbox/messages")).status == 405
    assert not model.requests
    assert BOONS in (await client.post("/openai/responses", json=RESPONSES)).headers
    model.routes["/openai/responses/resp_1"] = says_path
    assert (await client.get("/openai/responses/resp_1")).status == 200


@pytest.mark.parametrize("lists", [True, False])
async def test_the_printed_url_searches_on_a_server_without_v1(gateway, model, lists):
    sidecar = await gateway(BARE + "/", BARE, lists=lists)
    model.will(search("zorblax"), Say("It is new."))
    assert (await complete(sidecar)).text == "It is new."
    gateway.paths.clear()
    await complete(sidecar, headers={BOONS: "off"})
    await sidecar.get("/v1/missing")
    assert gateway.paths == [f"{BARE}/chat/completions", f"{BARE}/missing"]


@pytest.mark.parametrize(("given", "served"), [(BARE, BARE), ("/llm", "/llm/v1")])
async def test_the_first_request_may_be_an_upload_or_the_sidecars_own(gateway, given, served):
    response = await (await gateway(given, served)).post("/v1/files", data="x" * 100_000)
    assert await response.text() == f"{served}/files {'x' * 100_000}"
    assert await (await gateway(given, served)).app[SERVICES].upstream.models() == ["m"]


async def test_a_server_without_v1_still_refuses_a_wrong_key(gateway):
    sidecar = await gateway(BARE, BARE, key="right")
    assert not await sidecar.app[SERVICES].upstream.accepts("wrong")
    assert (await sidecar.get("/v1/models")).status == 401
    assert (await sidecar.get("/v1/models", headers={"Authorization": "Bearer right"})).status == 200


async def test_a_plain_prefix_is_asked_about_once_and_only_after_a_404(gateway):
    sidecar = await gateway("/llm", "/llm/v1")
    for path in ("/v1/files", "/v1/a", "/v1/b"):
        await sidecar.get(path)
    assert gateway.paths == ["/llm/v1/files", "/llm/v1/a", "/llm/v1/models", "/llm/v1/b"]


@pytest.mark.parametrize("given", ["", "/llm/v1"])
async def test_a_url_that_leaves_no_doubt_is_never_asked_about(gateway, given):
    assert (await (await gateway(given, "/elsewhere")).get("/v1/a")).status == 404
    assert len(gateway.paths) == 1
