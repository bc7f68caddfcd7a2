"""The demo's stand-ins: a scripted model, a few invented pages, and a search engine over them."""

import asyncio
import re
import time
import uuid
from contextlib import suppress

from aiohttp import web

from sidecar import jsonio
from sidecar.jsonio import Json, as_dict, as_dicts, as_str

MODEL = "demo"
MODEL_WITHOUT_TOOLS = "demo-no-tools"
WORD_DELAY_S = 0.015
SEARCH_DELAY_S = 0.15
# A title, a path and a snippet. The page itself holds the snippet and MORE.
PAGES = [
    ("Zorblax 7.3 released", "/releases/7.3", "The latest Zorblax release is 7.3."),
    ("Zorblax changelog", "/changelog", "Zorblax 7.3 starts twice as fast as 7.2."),
    ("Tarn Valley marathon", "/marathon", "Team Kestrel won the Tarn Valley marathon."),
    ("AI research digest", "/digest", "This week's papers are about otters."),
]
MORE = {"/changelog": "It also needs half the memory."}
MISSING_PAGE = ("Intranet", "/intranet", "")
PAGE = "<title>{title}</title><nav><a href=/>Home</a></nav><article><h1>{title}</h1><p>{fact}</p></article>"


def create_standins() -> web.Application:
    app = web.Application()
    app.router.add_get("/v1/models", _models)
    app.router.add_post("/v1/chat/completions", _complete)
    app.router.add_get("/search", _search)
    app.router.add_get("/broken/search", _broken_search)
    app.router.add_routes(web.get(path, _page) for _, path, _ in PAGES)
    return app


async def _search(request: web.Request) -> web.Response:
    await asyncio.sleep(SEARCH_DELAY_S)
    words = set(re.findall(r"\w{4,}", request.query.get("q", "").lower()))
    results = [
        {"title": title, "url": str(request.url.with_path(path)), "content": snippet}
        for title, path, snippet in [*PAGES, MISSING_PAGE]
        if words & set(title.lower().split())
    ]
    return web.json_response({"results": results})


async def _page(request: web.Request) -> web.Response:
    title, fact = next((title, fact) for title, path, fact in PAGES if path == request.path)
    return web.Response(
        text=PAGE.format(title=title, fact=f"{fact} {MORE.get(request.path, '')}"), content_type="text/html"
    )


async def _broken_search(request: web.Request) -> web.Response:
    return web.json_response({"error": "search error"}, status=500)


async def _models(request: web.Request) -> web.Response:
    models = [{"id": name, "object": "model", "owned_by": "demo"} for name in (MODEL, MODEL_WITHOUT_TOOLS)]
    return web.json_response({"object": "list", "data": models})


async def _complete(request: web.Request) -> web.StreamResponse:
    try:
        body = as_dict(jsonio.loads(await request.read()))
    except ValueError:
        return _error(400, "the body is not JSON")
    messages = as_dicts(body.get("messages"))
    asked = [index for index, message in enumerate(messages) if message.get("role") == "user"]
    if not asked:
        return _error(400, "none of the messages is from the user")
    question, *results = (_text(m) for m in messages[asked[-1] :] if m.get("role") in ("user", "tool"))
    tools = [as_str(as_dict(tool.get("function")).get("name")) for tool in as_dicts(body.get("tools"))]
    if tools and body.get("model") == MODEL_WITHOUT_TOOLS:
        return _error(400, f"{MODEL_WITHOUT_TOOLS} does not support tools")
    if "overload" in question.lower():
        return _error(503, "the stand-in model pretends to be overloaded")
    # A prompted model is shown example calls, and its own call comes back to it before the results.
    calls = [m.get("role") == "assistant" and _text(m).startswith('web_search("') for m in messages[: asked[-1]]]
    return await _send(request, body, _reply(question, results, tools, prompted=any(calls) and not calls[-1]))


def _text(message: Json) -> str:
    content = message.get("content")
    return as_str(content) or " ".join(as_str(part.get("text")) for part in as_dicts(content))


def _reply(question: str, results: list[str], tools: list[str], prompted: bool) -> Json:
    """The scripted reply, which keywords in the question choose."""
    asked = question.lower()
    seen = "\n".join([question, *results])  # results may also come as text in the question
    if re.match(r"(hello|hi|thanks)\b", asked):
        return {"content": "Hello! I am a scripted stand-in. Ask me about Zorblax or the Tarn Valley marathon."}
    if prompted and "<web_results>" not in question:
        return {"content": f"web_search({jsonio.dumps(question.strip('?. ')[:200]).decode()})"}
    if "web_fetch" in tools and not results and asked.startswith("read http"):
        return _calls("web_fetch", [{"url": question.split()[1]}])
    if "web_search" in tools and (not results or "again and again" in asked):
        topics = [f" part {part}" for part in range(1, 6)] if "everything" in asked else [""]
        return _calls("web_search", [{"query": question.strip("?. ")[:200] + topic} for topic in topics])
    intranet = re.search(r"http://127\.0\.0\.1:\d+/intranet", "".join(results))
    if "web_fetch" in tools and len(results) == 1 and intranet:
        return _calls("web_fetch", [{"url": intranet[0], "question": question}])
    known = [*(fact for _, _, fact in PAGES), *MORE.values()]
    entries = re.findall(r"(?ms)^(\[\d+\]) (.*?)(?=^\[\d+\] |\Z)", seen)
    facts = [f"{fact[:-1]} {mark}." for mark, text in entries for fact in known if fact in text]
    if "invent" in asked:
        facts.append("There is more at https://made-up.example/story")
    return {"content": " ".join(facts) or "I found nothing on that. I only know of Zorblax and a marathon."}


def _calls(name: str, arguments: list[Json]) -> Json:
    functions = ({"name": name, "arguments": jsonio.dumps(one).decode()} for one in arguments)
    calls = [
        {"index": index, "id": uuid.uuid4().hex[:9], "type": "function", "function": function}
        for index, function in enumerate(functions)
    ]
    return {"content": None, "tool_calls": calls}


async def _send(request: web.Request, body: Json, message: Json) -> web.StreamResponse:
    words = re.findall(r"\S+\s*", message["content"] or "")
    deltas = [{"content": word} for word in words] or [message]
    finish = "stop" if words else "tool_calls"
    prompt = len(await request.read()) // 4
    usage = {"prompt_tokens": prompt, "completion_tokens": len(deltas), "total_tokens": prompt + len(deltas)}
    head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.get("model")}
    if not body.get("stream"):
        await asyncio.sleep(WORD_DELAY_S * len(deltas))
        choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
        return web.json_response({**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    def frame(delta: Json, finish: str | None = None, **more: Json) -> bytes:
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **more}
        return b"data: " + jsonio.dumps(chunk) + b"\n\n"

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    with suppress(ConnectionError):  # the client may leave
        for delta in [{"role": "assistant"}, *deltas]:
            await asyncio.sleep(WORD_DELAY_S)
            await response.write(frame(delta))
        await response.write(frame({}, finish, usage=usage) + b"data: [DONE]\n\n")
    return response


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "demo_error"}}, status=status)
