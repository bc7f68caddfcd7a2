"""Makes the stand-in model server describe itself as a real one does, and reads what it was sent."""

import json
import math

from aiohttp import web

HI = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi."}}


def tokens(body):
    """As a tokenizer that is poor outside English counts."""
    text = json.dumps([body["messages"], body.get("tools")], ensure_ascii=False)
    return math.ceil(sum(0.25 if char.isascii() else 1.5 for char in text))


def is_prompted(seen):
    return b'web_search(\\"' in seen.raw and not seen.json.get("tools")


def _answer(model, path, reply):
    async def handle(request):
        model.asked.append(path)
        return web.json_response(reply() if callable(reply) else reply)

    model.routes[path] = handle


def as_vllm(model, context=40960):
    model.asked = []
    _answer(model, "/v1/models", {"data": [{"id": "m", "owned_by": "vllm", "max_model_len": context}]})


def as_llama_cpp(model, context=4096, tools=True):
    model.asked = []
    props = {"default_generation_settings": {"n_ctx": context}, "chat_template_caps": {"supports_tools": tools}}
    _answer(model, "/props", props)


def as_ollama(model, tools=True, loaded=lambda: None, **shown):
    """`loaded` gives the size with which the model is loaded now."""
    model.asked = []
    _answer(model, "/api/version", {"version": "0.24.0"})
    _answer(model, "/api/show", {"capabilities": ["completion", *["tools"] * tools], **shown})
    _answer(model, "/api/ps", lambda: {"models": [{"name": "m:latest", "context_length": loaded()}] * bool(loaded())})
