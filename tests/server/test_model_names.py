"""`NAME:online` in the model lists and on relayed routes."""

import asyncio
import gzip
import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from sidecar.server.model_names import plain_body
from sidecar.services import SERVICES
from tests.server.test_relay import echo  # noqa: F401

RULES = {"m*": {"web_search": "on_request"}, "mute": {"web_search": False}}
LISTING = b'{ "data": [{"id": "m"}] }\n'


@pytest.fixture
def server(request):
    return request.getfixturevalue("echo")


@pytest.fixture
def before(start, server):
    return lambda **sections: start(upstream=str(server.make_url("")), **{"models": RULES, **sections})


def ollama(name):
    return {"name": name, "model": name, "size": 7}


def llama_cpp(*names):
    return {"models": list(map(ollama, names)), "data": [{"id": name, "aliases": [name]} for name in names]}


SHAPES = {
    "openai": ("/v1/models", lambda *names: {"object": "list", "data": [{"id": n, "created": 1} for n in names]}),
    "ollama": ("/api/tags", lambda *names: {"models": list(map(ollama, names))}),
    "llama.cpp": ("/models", llama_cpp),
    "vllm-router": ("/v1/models", lambda *names: {"models": names}),
    "anthropic": ("/v1/models?limit=9", lambda *names: {"data": [{"id": n, "display_name": n} for n in names]}),
    "bare": ("/openai/models", lambda *names: [{"id": name} for name in names]),
}


@pytest.mark.parametrize(("path", "shape"), SHAPES.values(), ids=SHAPES)
async def test_each_on_request_model_is_followed_by_its_online_name(before, server, path, shape):
    server.reply = lambda: web.json_response(shape("m:8b", "other", "mute", "m2", "m2:online"))
    listing = await (await (await before()).get(path)).json()
    assert listing == json.loads(json.dumps(shape("m:8b", "m:8b:online", "other", "mute", "m2", "m2:online")))


@pytest.mark.parametrize("sections", [{"models": {}}, {"web_search": {"enabled": False}}, {"integrations": {}}])
async def test_with_nothing_to_add_the_list_is_only_relayed(before, server, sections):
    packed = gzip.compress(LISTING)
    server.reply = lambda: web.Response(body=packed, headers={"Content-Encoding": "gzip", "ETag": '"1"'})
    response = await (await before(**sections)).get("/v1/models", headers={"If-None-Match": "0"}, auto_decompress=False)
    assert (await response.read(), response.headers["ETag"]) == (packed, '"1"')
    assert [seen.headers["If-None-Match"] for seen, _ in server.seen] == ["0"]


async def test_a_reply_without_such_a_model_keeps_its_bytes(before, server):
    sidecar = await before()
    odd = (b'{ "data": [{"id": "x"}, 1, null, {"id": 2}] }', b"<html>", b"", b"null", b'{"data": "m"}')
    for status, body in (*((200, body) for body in odd), (401, LISTING)):
        server.reply = lambda status=status, body=body: web.Response(status=status, body=body, headers={"ETag": "1"})
        response = await sidecar.get("/v1/models")
        assert (response.status, await response.read(), response.headers["ETag"]) == (status, body, "1")


async def test_a_longer_list_has_neither_the_servers_encoding_nor_its_etag(before, server):
    headers = {"Content-Encoding": "gzip", "ETag": '"1"', "X-Kept": "yes"}
    server.reply = lambda: web.Response(body=gzip.compress(LISTING), headers=headers)
    sidecar = await before()
    response = await sidecar.get("/v1/models", headers={"If-None-Match": '"1"'})
    assert json.loads(await response.read()) == {"data": [{"id": "m"}, {"id": "m:online"}]}
    assert [name for name in headers if name in response.headers] == ["X-Kept"]
    assert "If-None-Match" not in server.seen[0][0].headers
    server.reply = lambda: web.Response(body=b"junk", headers=headers)
    assert (await sidecar.get("/v1/models")).status == 502


async def test_the_sidecar_reads_a_list_of_bare_names(before, server):
    server.reply = lambda: web.json_response({"models": ["m", "plain"]})
    assert await (await before()).app[SERVICES].upstream.models() == ["m", "plain"]


async def test_the_suffix_comes_off_and_every_other_byte_stays(before, server):
    sidecar = await before()
    template = b'{"x": {"model": "a:online"}, "prompt":"b:online", "n": 1.0,\n "%s" : "org\\/m:8b%s"}'
    for path in ("/api/show", "/api/generate", "/api/embed", "/v1/completions", "/v1/embeddings", "/tokenize"):
        for key in (b"model", b"name") if path == "/api/show" else (b"model",):
            await sidecar.post(path, data=template % (key, b":online"))
            assert server.seen.pop()[1] == template % (key, b"")
    for sent, passed in (
        ("/v1/models/org/m:8b:online", "/v1/models/org/m:8b"),
        ("/v1/models/m%3Aonline?a=b:online", "/v1/models/m?a=b:online"),
        ("/props?model=m:online&a=1", "/props?model=m&a=1"),
        ("/v1/models/m:online-2", "/v1/models/m:online-2"),
    ):
        await sidecar.get(sent)
        assert server.seen.pop()[0].path_qs == passed


async def test_files_other_names_and_requests_that_would_destroy_the_model_are_left_alone(before, server):
    sidecar = await before()
    for method, path, body in (
        ("DELETE", "/api/delete", b'{"model": "m:online"}'),
        ("DELETE", "/v1/models/m:online", b""),
        ("POST", "/api/create", b'{"model": "m:online"}'),
        ("POST", "/api/blobs/sha256:1", b'{"model": "m:online"}'),
        ("POST", "/v1/assistants", b'{"name": "m:online"}'),
        ("POST", "/v1/audio/transcriptions", b'--x\r\n\r\n{"model": "m:online"}'),
    ):
        await sidecar.request(method, path, data=body)
        seen, received = server.seen.pop()
        assert (seen.path, received) == (path, body)


@pytest.mark.parametrize("order", [1, -1], ids=["name first", "name last"])
async def test_a_body_over_the_limit_loses_the_suffix_too(before, server, order):
    body = dict([("model", "m:online"), ("images", ["A" * 2**20])][::order])
    await (await before(max_body_mb=1)).post("/api/generate", json=body)
    seen, received = server.seen[0]
    assert (json.loads(received), seen.content_length) == ({**body, "model": "m"}, len(received))


TEXTS = st.lists(st.sampled_from(["model", "name", ":online", '"', "\\", "{", "]", ":", "é"]), max_size=3).map("".join)
KEYS = st.sampled_from(["model", "name"]) | TEXTS
VALUES = st.recursive(
    st.none() | TEXTS | TEXTS.map("{}:online".format),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(KEYS, VALUES, max_size=4), st.integers(1, 20), st.sampled_from([None, 1]))
def test_only_the_top_level_name_changes_however_the_body_is_cut(body, size, indent):
    raw = json.dumps(body, indent=indent).encode()
    names = {key: body[key].removesuffix(":online") for key in ("model", "name") if isinstance(body.get(key), str)}

    async def pieces():
        for start in range(0, len(raw), size):
            yield raw[start : start + size]

    async def passed():
        return b"".join([piece async for piece in plain_body("/api/show", pieces())])

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        streamed = runner.run(passed())
    assert (json.loads(streamed), len(streamed)) == (body | names, len(raw))
    assert plain_body("/api/show", raw) == json.dumps(body | names, indent=indent).encode()
