"""Callers who share a key and a first message never get each other's results."""

import pytest

from tests.standin import Say, search

CHAT, RESPONSES, OLLAMA = "/v1/chat/completions", "/v1/responses", "/api/chat"
FOUND = b"Zorblax 7.3"
CLOCK = {"name": "clock", "parameters": {"type": "object", "properties": {}}}
QUESTION = {"role": "user", "content": "Sum up my mail"}


def tool_result(path, text):
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "c", "name": "mail", "arguments": "{}"}
        return [QUESTION, call, {"type": "function_call_output", "call_id": "c", "output": text}], {}
    call = {"id": "c", "type": "function", "function": {"name": "mail", "arguments": {} if path == OLLAMA else "{}"}}
    result = {"role": "tool", "tool_call_id": "c", "content": text}
    return [QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}, result], {}


def image(path, text):
    if path == OLLAMA:
        return [{**QUESTION, "images": [text]}], {}
    url = f"data:image/png;base64,{text}"
    part = {"type": "image_url", "image_url": {"url": url}}
    part = {"type": "input_image", "image_url": url} if path == RESPONSES else part
    return [{"role": "user", "content": [part]}], {}


DIFFERENCES = {
    "a tool's result": tool_result,
    "an image": image,
    "a large image": lambda path, text: image(path, "A" * 300_000 + text),
    "an earlier answer": lambda path, text: ([QUESTION, {"role": "assistant", "content": text}, QUESTION], {}),
    "a speaker's name": lambda path, text: ([{**QUESTION, "name": text}], {}),
    "instructions": lambda path, text: ([QUESTION], {"instructions": text}),
    "system": lambda path, text: ([QUESTION], {"system": text}),
    "previous_response_id": lambda path, text: ([QUESTION], {"previous_response_id": text}),
    "user": lambda path, text: ([QUESTION], {"user": text}),
}


async def ask(sidecar, path, history, fields):
    """Gives what the client adds to its history: the answer, and the result of any call in it."""
    if path == RESPONSES:
        body = {"input": history, "tools": [{"type": "web_search"}, {"type": "function", **CLOCK}]}
    else:
        body = {"messages": history, "tools": [{"type": "function", "function": CLOCK}]}
    body |= {"model": "m", "stream": False, **fields}
    response = await sidecar.post(path, json=body, headers={"Authorization": "Bearer shared"})
    assert response.status == 200
    reply = await response.json()
    if path == RESPONSES:
        ids = [item["call_id"] for item in reply["output"] if "call_id" in item]
        return [*reply["output"], *({"type": "function_call_output", "call_id": id, "output": "Noon"} for id in ids)]
    message = reply["message"] if path == OLLAMA else reply["choices"][0]["message"]
    ids = [call["id"] for call in message.get("tool_calls", ())]
    return [message, *({"role": "tool", "tool_call_id": id, "content": "Noon"} for id in ids)]


@pytest.mark.parametrize("path", [CHAT, RESPONSES, OLLAMA])
async def test_kept_results_return_only_to_the_very_same_history(sidecar, model, path):
    for name, conversation in DIFFERENCES.items():
        (anns, ann_fields), (bobs, bob_fields) = conversation(path, "Ann1"), conversation(path, "Bob1")
        model.will(search("zorblax"), Say("One moment.", [("clock", {})], reasoning="Hm."), Say("Done."))
        answer = await ask(sidecar, path, anns, ann_fields)
        await ask(sidecar, path, [*bobs, *answer], bob_fields)
        assert FOUND not in model.requests[-1].raw, name
        await ask(sidecar, path, [*anns, *answer], ann_fields)
        assert model.requests[-1].raw.count(FOUND) == 1, name


async def test_results_are_kept_when_the_conversation_grows_large_between_requests(sidecar, model):
    model.will(search("zorblax"), Say(calls=[("clock", {})]), Say("Done."))
    call, result = await ask(sidecar, CHAT, [QUESTION], {})
    await ask(sidecar, CHAT, [QUESTION, call, {**result, "content": "tick " * 100_000}], {})
    assert FOUND in model.requests[-1].raw
