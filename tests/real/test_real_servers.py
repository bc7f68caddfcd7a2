"""What the sidecar must leave intact on a real model server, and what `doctor` makes of one."""

import subprocess

import aiohttp
import openai
import pytest
from aiohttp import web

from tests.real import servers
from tests.real.servers import MODEL
from tests.real.web import QUESTION
from tests.standin import Say, search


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


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/api/chat"])
async def test_three_searches_do_not_push_a_long_question_out_of_ollamas_context(
    start, aiohttp_server, ollama_url, model, engine, source, path
):
    """Ollama renders and cuts each prompt, at its default of 4,096 tokens. The replies are scripted."""
    question = "Compare these clubs. " + "The club trains by the river on most days of spring. " * 136
    prompts = []

    async def relay(request):
        upstream, body = ollama_url, await request.read()
        if request.path == path and (asked := await request.json()):
            render = asked | {"_debug_render_only": True, "truncate": True, "stream": False, "stream_options": None}
            async with aiohttp.request("POST", ollama_url + path, json=render) as reply:
                prompt = (await reply.json())["_debug_info"]["rendered_template"]
            if question in prompt or asked.get("truncate", True):  # or else Ollama itself refuses it
                prompts.append(prompt)
                upstream = model.url
        async with aiohttp.request(request.method, upstream + request.path, data=body) as reply:
            return web.Response(body=await reply.read(), status=reply.status, content_type=reply.content_type)

    async def long_results(request):
        club = request.query["q"]
        texts = [" ".join(f"Team {team} of {club} ran {day * 37} laps." for day in range(80)) for team in range(5)]
        results = [{"title": club, "url": f"{source}/{club}/{n}", "content": text} for n, text in enumerate(texts)]
        return web.json_response({"results": results})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", relay)
    engine.handler = long_results
    model.will(search("Kestrel"), search("Osprey"), search("Merlin"), Say("They are alike."))
    sidecar = await start(upstream=str((await aiohttp_server(app)).make_url("")))
    request = {"model": MODEL, "messages": [{"role": "user", "content": question}], "stream": False}
    reply = await sidecar.post(path, json=request)

    assert "They are alike." in await reply.text()
    assert [question in prompt for prompt in prompts] == [True] * 4
    assert "of Merlin ran" in prompts[-1]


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
