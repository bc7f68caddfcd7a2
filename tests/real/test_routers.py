"""A real router behind the sidecar, before two vLLMs: `m` has tools, and `plain` has none."""

import pytest

from tests.completion import complete
from tests.real import servers
from tests.real.vllm_server import researcher
from tests.real.web import FACT, QUERY, QUESTION

HEADERS = {"Authorization": f"Bearer {servers.ROUTER_KEY}"}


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
        messages = [{"role": "user", "content": QUESTION}]
        completion = await complete(sidecar, stream, HEADERS, model=model, messages=messages)
        assert (completion.error, engine.queries) == (None, [QUERY]), model
        assert FACT in completion.text
        assert [citation["url"] for citation in completion.annotations] == [source]
        assert [("<tools>" in generation.prompt) for generation in vllm.generations] == [model == "m"] * 2
