"""What the sidecar must leave intact on a real model server, and what `doctor` makes of one."""

import subprocess

import aiohttp
import openai
import pytest
from aiohttp import web

from tests.real import servers
from tests.real.servers import MODEL
from tests.real.web import QUESTION


@pytest.fixture
async def tap(aiohttp_server):
    """Puts a relay before a server. Gives its URL and a list that fills with (request, reply) bodies."""

    async def start(upstream):
        exchanges = []

        async def relay(request):
            url, body = upstream + request.path, await request.read()
            async with aiohttp.request(request.method, url, data=body) as reply:
                if request.path.endswith(("/chat/completions", "/api/chat")):
                    exchanges.append((await request.json(), await reply.json()))
                return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", relay)
        return str((await aiohttp_server(app)).make_url("")), exchanges

    return start


@pytest.fixture
def persona(ollama_url):
    """The system prompt of a model named "persona"."""
    prompt = "Your name is Quillon."
    servers.create_ollama_model(ollama_url, "persona", f'FROM {MODEL}\nSYSTEM "{prompt}"')
    yield prompt
    servers.ollama_command(ollama_url, "rm", "persona")


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/api/chat"])
async def test_a_modelfile_system_prompt_survives(sidecar_before, ollama_url, tap, persona, path):
    tapped_url, exchanges = await tap(ollama_url)
    request = {"model": "persona", "messages": [{"role": "user", "content": QUESTION}], "stream": False}
    request |= {"max_tokens": 1, "options": {"num_predict": 1}}
    async with aiohttp.request("POST", sidecar_before(tapped_url) + path, json=request) as reply:
        assert reply.status == 200

    # With this flag Ollama answers with the prompt that it would give the model.
    first_round = exchanges[0][0] | {"_debug_render_only": True}
    async with aiohttp.request("POST", ollama_url + path, json=first_round) as reply:
        prompt = (await reply.json())["_debug_info"]["rendered_template"]
    assert prompt.count(persona) == 1
    assert '"name":"web_search"' in prompt


async def test_round_two_and_the_next_turn_reuse_the_prompt_cache(sidecar_before, llama_cpp_url, tap):
    tapped_url, exchanges = await tap(llama_cpp_url)
    messages = [{"role": "user", "content": QUESTION}]
    async with openai.AsyncOpenAI(base_url=f"{sidecar_before(tapped_url)}/v1", api_key="none") as client:
        completion = await client.chat.completions.create(model=MODEL, messages=messages)
        first, second = (reply["usage"] for _, reply in exchanges)
        messages += [completion.choices[0].message, {"role": "user", "content": "Thank you."}]
        await client.chat.completions.create(model=MODEL, messages=messages, max_tokens=1)

    print()
    for name, usage in ("round two", second), ("next turn", exchanges[2][1]["usage"]):
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        print(f"  {name}: {cached} of {usage['prompt_tokens']} cached; round one had {first['prompt_tokens']}")
        assert cached >= first["prompt_tokens"]


def test_doctor_finds_no_fault(installed_sidecar, model_server_url, searx_url, tmp_path):
    command = [installed_sidecar, "doctor", "--upstream", model_server_url, "--search", searx_url]
    command += ["--model", MODEL, "--data-dir", tmp_path]
    command += ["--port", str(servers.free_port()), "--admin-port", str(servers.free_port())]
    doctor = subprocess.run(command, capture_output=True, text=True)
    print(f"\n{doctor.stdout}{doctor.stderr}")
    assert doctor.returncode == 0
    assert "calls the search tool" in doctor.stdout
