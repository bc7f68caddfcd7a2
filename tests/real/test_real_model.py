"""A real model, searching a real engine, tells each official client a fact that only the search knew.

The model is small and garbles wording, so these tests assert on the fact and on the reply's shape.
"""

import os
import pty
import re
import subprocess

import anthropic
import ollama
import openai
import pytest

from tests.real import parts, servers
from tests.real.servers import MODEL, STOCK_MODEL
from tests.real.web import FACT, QUESTION, links_in

MARKER = "🔎 web_search: "
MESSAGES = [{"role": "user", "content": QUESTION}]

streamed_and_not = pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])


def check_answer(answer, *, search, cited):
    print(f"\n  > {QUESTION}")
    for line in [*search.splitlines(), answer.strip(), *(f"cited: {url}" for url in cited)]:
        print(f"  {line}")
    assert FACT in answer
    assert "tool_call" not in answer
    assert all(url in answer for url in cited)


@streamed_and_not
def test_openai_chat_completions(sidecar_before, model_server_url, source, streamed):
    with openai.OpenAI(base_url=f"{sidecar_before(model_server_url)}/v1", api_key="none") as client:
        if streamed:
            with client.chat.completions.stream(model=MODEL, messages=MESSAGES, temperature=0) as stream:
                completion = stream.get_final_completion()
        else:
            completion = client.chat.completions.create(model=MODEL, messages=MESSAGES, temperature=0)

    (choice,) = completion.choices
    message = choice.message
    markers = message.model_extra.get("reasoning_content", "")
    cited = [annotation.url_citation.url for annotation in message.annotations or []]
    check_answer(message.content, search=markers, cited=cited)
    assert (choice.finish_reason, message.role) == ("stop", "assistant")
    assert not message.tool_calls
    assert (source in cited) == (source in message.content)
    if streamed:
        assert markers.startswith(MARKER)


@pytest.fixture(params=["llama_cpp", "ollama"])
def stock_server_url(request, ollama_url):
    if request.param == "ollama":
        yield ollama_url
    else:
        with servers.llama_cpp(servers.converted_model(ollama_url), STOCK_MODEL) as url:
            yield url


def test_a_model_without_tools_cites_its_source(installed_sidecar, stock_server_url, searx_url, source, tmp_path):
    """With no setting but the upstream and the provider. The pages are private, so the snippets have to do."""
    with (
        servers.sidecar(installed_sidecar, stock_server_url, searx_url, tmp_path) as url,
        openai.OpenAI(base_url=f"{url}/v1", api_key="none") as client,
        client.chat.completions.stream(model=STOCK_MODEL, messages=MESSAGES, temperature=0, max_tokens=150) as stream,
    ):
        message = stream.get_final_completion().choices[0].message

    cited = [annotation.url_citation.url for annotation in message.annotations or []]
    check_answer(message.content, search=message.model_extra.get("reasoning_content", ""), cited=cited)
    assert "web_search" not in message.content
    assert source in cited
    assert ("1", source) in links_in(message.content)


@streamed_and_not
def test_openai_responses(sidecar_before, model_server_url, source, streamed):
    request = {"model": MODEL, "input": QUESTION, "tools": [{"type": "web_search"}], "temperature": 0}
    with openai.OpenAI(base_url=f"{sidecar_before(model_server_url)}/v1", api_key="none") as client:
        if streamed:
            with client.responses.stream(**request) as stream:
                response = stream.get_final_response()
        else:
            response = client.responses.create(**request)

    search, *_, message = response.output
    cited = [annotation.url for annotation in message.content[0].annotations]
    check_answer(response.output_text, search=f"{search.type}: {search.action.query}", cited=cited)
    assert (response.status, search.status) == ("completed", "completed")
    assert {item.type for item in response.output} == {"web_search_call", "message"}
    assert (source in cited) == (source in response.output_text)


@streamed_and_not
def test_anthropic_messages(sidecar_before, model_server_url, source, streamed):
    tool = {"type": "web_search_20250305", "name": "web_search"}
    request = {"model": MODEL, "messages": MESSAGES, "tools": [tool], "max_tokens": 300}
    with anthropic.Anthropic(base_url=sidecar_before(model_server_url), api_key="none") as client:
        if streamed:
            with client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(**request)

    use, result, *rest = message.content
    texts = [block for block in rest if block.type == "text"]
    answer = "".join(block.text for block in texts)
    cited = [citation.url for block in texts for citation in block.citations or []]
    check_answer(answer, search=f"{use.type}: {use.input['query']}", cited=cited)
    assert (use.type, result.tool_use_id, result.content[0].url) == ("server_tool_use", use.id, source)
    assert message.stop_reason == "end_turn"
    assert message.usage.server_tool_use.web_search_requests >= 1
    assert (source in cited) == (source in answer)


@streamed_and_not
def test_ollama_library(sidecar_before, ollama_url, streamed):
    with ollama.Client(sidecar_before(ollama_url)) as client:
        reply = client.chat(MODEL, MESSAGES, stream=streamed)
        chunks = list(reply) if streamed else [reply]

    markers = "".join(chunk.message.thinking or "" for chunk in chunks)
    check_answer("".join(chunk.message.content or "" for chunk in chunks), search=markers, cited=[])
    assert [chunk for chunk in chunks if chunk.done] == chunks[-1:]
    assert not any(chunk.message.tool_calls for chunk in chunks)
    if streamed:
        assert markers.startswith(MARKER)


def test_the_prompt_of_ollama_run(sidecar_before, ollama_url, tmp_path):
    """Only at a terminal does it post to /api/chat. A question in its arguments goes to /api/generate."""
    keyboard, terminal = pty.openpty()
    environment = {"OLLAMA_HOST": sidecar_before(ollama_url), "HOME": tmp_path}
    command = [parts.ollama(), "run", MODEL, "--nowordwrap"]
    process = subprocess.Popen(command, env=environment, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)

    def read_to_prompt():
        screen = b""
        while b"Send a message" not in screen:
            screen += os.read(keyboard, 4096)
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", screen.decode())

    try:
        read_to_prompt()
        os.write(keyboard, f"{QUESTION}\r".encode())
        screen = read_to_prompt()
    finally:
        process.terminate()
        process.wait()
        os.close(keyboard)
    assert MARKER in screen
    assert FACT in screen
