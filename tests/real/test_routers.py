"""A real router behind the sidecar, before two vLLMs: `m` has tools, and `plain` has none."""

import pytest

from tests.completion import complete
from tests.real import servers
from tests.real.vllm_server import researcher
from tests.real.web import FACT, QUERY, QUESTION

HEADERS = {"Authorization": f"Bearer {servers.ROUTER_KEY}"}
MESSAGES = [{"role": "user", "content": QUESTION}]


@pytest.fixture(scope="module", params=[servers.vllm_router, servers.litellm], ids=["vllm-router", "LiteLLM"])
def router_url(request, vllm_front_ends, tmp_path_factory):
    workers = {"m": vllm_front_ends.urls["tools"], "plain": vllm_front_ends.urls["second model"]}
    with request.param(tmp_path_factory.mktemp("router"), workers) as url:
        yield url


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
async def test_each_model_searches_in_its_own_way(start, router_url, vllm, engine, source, stream):
    sidecar = await start(upstream=router_url)
    for model in "m", "plain", "m", "plain":
        vllm.will(researcher)
        engine.queries.clear()
        completion = await complete(sidecar, stream, HEADERS, model=model, messages=MESSAGES)
        assert (completion.error, engine.queries) == (None, [QUERY]), model
        assert FACT in completion.text
        assert [citation["url"] for citation in completion.annotations] == [source]
        assert [("<tools>" in generation.prompt) for generation in vllm.generations] == [model == "m"] * 2


@pytest.mark.parametrize(
    ("router", "worker", "key"),
    [(servers.vllm_router, "key", "right"), (servers.litellm, "tools", servers.ROUTER_KEY)],
    ids=["vllm-router", "LiteLLM"],
)
async def test_no_query_leaves_for_a_refused_key(start, vllm, engine, tmp_path, router, worker, key):
    """vllm-router leaves the key to vLLM, and LiteLLM checks it itself."""
    with router(tmp_path, {"m": vllm.urls[worker]}) as url:
        sidecar = await start(upstream=url, models={"m": {"web_search": "always"}})
        for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer sk-wrong"}:
            refused = await complete(sidecar, True, headers, messages=MESSAGES)
            assert (refused.status >= 400, engine.queries) == (True, []), (headers, refused.raw)
        assert FACT in (await complete(sidecar, True, {"Authorization": f"Bearer {key}"}, messages=MESSAGES)).text
