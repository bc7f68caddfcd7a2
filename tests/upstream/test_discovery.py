"""Each server is known by its own fields. The replies are as its source or its manual has them."""

import pytest
from aiohttp import web

from sidecar.services import SERVICES
from sidecar.upstream.restrictions import ModelUse
from tests.completion import complete
from tests.engine.servers import as_ollama, is_prompted
from tests.protocols.clients import user
from tests.standin import Say, search


def serve(model, replies):
    for path, reply in replies.items():

        async def handle(request, reply=reply):
            return web.json_response(reply() if callable(reply) else reply)

        model.routes[path] = handle


def as_lm_studio(model, listed):
    """It answers every route that it lacks with status 200."""
    for path in ("/props", "/api/version", "/api/show", "/api/ps", "/info", "/api/v1/models"):
        serve(model, {path: {"error": f"Unexpected endpoint or method. ({path})"}})
    if listed:
        serve(model, {"/api/v1/models": listed})


def studio_list(key="m", copies=(("m", 32768),), tools=True):
    loaded = [{"id": name, "config": {"context_length": size}} for name, size in copies]
    entry = {"key": key, "loaded_instances": loaded, "max_context_length": 262144}
    return {"models": [entry | {"capabilities": {"trained_for_tool_use": tools}}]}


async def profile_of(sidecar):
    return await sidecar.app[SERVICES].profiles.get(ModelUse("m", {}))


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (studio_list(), ("lmstudio", 32768, None)),
        (studio_list("vendor/model", [("other", 4096), ("m", 8192)]), ("lmstudio", 8192, None)),
        (studio_list(copies=[]), ("lmstudio", None, None)),
        (studio_list(tools=False), ("lmstudio", 32768, "metadata")),
        (None, ("other", None, None)),
    ],
    ids=["loaded", "a named copy", "not loaded", "not trained for tools", "a release without the list"],
)
async def test_lm_studio_is_not_taken_for_ollama(sidecar, model, listed, expected):
    as_lm_studio(model, listed)
    profile = await profile_of(sidecar)
    assert (profile.server, profile.context_tokens, profile.no_tools) == expected


async def test_behind_lm_studio_a_long_conversation_keeps_its_evidence(sidecar, model):
    as_lm_studio(model, studio_list())
    model.will(search("x", tokens=(4050, 5)), Say("So."))
    await complete(sidecar, messages=[user("Tell me of the tides and the sea. " * 400)])
    assert b"High tide is at six." in model.requests[-1].raw


async def test_a_model_that_lm_studio_loads_for_the_request_tells_its_size_then(sidecar, model):
    as_lm_studio(model, lambda: studio_list(copies=[("m", 8192)] if model.requests else []))
    model.will(search("x"), Say("So."))
    await complete(sidecar)
    assert (await profile_of(sidecar)).context_tokens == 8192


@pytest.mark.parametrize("key", ["max_input_tokens", "max_input_length"])
async def test_tgi_tells_its_size(sidecar, model, key):
    serve(model, {"/info": {"model_id": "m", key: 8191, "max_total_tokens": 8192}})
    profile = await profile_of(sidecar)
    assert (profile.server, profile.context_tokens) == ("tgi", 8191)


async def test_an_adapter_has_the_size_of_its_parent(sidecar, model):
    base = {"id": "base", "owned_by": "vllm", "max_model_len": 40960}
    serve(model, {"/v1/models": {"data": [base, {"id": "m", "parent": "base", "max_model_len": None}]}})
    assert (await profile_of(sidecar)).context_tokens == 40960


@pytest.mark.parametrize(
    ("version", "added"),
    [
        ("0.24.0", {"truncate", "shift"}),
        *[(version, {"truncate"}) for version in ("0.30.0", "0.33.0-rc2", "1.0.0", "0.0.0", "")],
    ],
)
async def test_ollama_gets_no_field_that_makes_it_reload_the_model(sidecar, model, version, added):
    as_ollama(model)
    serve(model, {"/api/version": {"version": version}})
    model.will(search("x"), Say("So."))
    await sidecar.post("/api/chat", json={"model": "m", "messages": [user("Hi")], "stream": False})
    before, after = (seen.json for seen in model.requests)
    assert after.keys() - before.keys() == added


async def test_a_cloud_model_behind_ollama_has_the_size_that_it_was_trained_for(sidecar, model):
    as_ollama(model, remote_host="https://cloud.example", model_info={"qwen3.context_length": 262144})
    assert (await profile_of(sidecar)).context_tokens == 262144


async def test_a_model_is_prompted_on_sglangs_ollama_route_which_ignores_tools(sidecar, model):
    serve(model, {"/v1/models": {"data": [{"id": "m", "owned_by": "sglang", "max_model_len": 32768}]}})
    await sidecar.post("/api/chat", json={"model": "m", "messages": [user("Hi")], "stream": False})
    await complete(sidecar)
    assert [is_prompted(seen) for seen in model.requests] == [True, False]
