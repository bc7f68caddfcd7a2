"""Stand-ins on real loopback sockets: one scriptable model server, and a SearXNG.

A model's script is a list of replies, one for each request; the last one repeats. A reply is a `Say`, a `Raw`, or a
function from the request's JSON to either.
"""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web


@dataclass
class Raw:
    """Bytes as they are. A chunk may also be a pause in seconds, an Event to wait for, or CUT."""

    chunks: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


CUT = object()  # the server dies here


@dataclass
class Say:
    """A well-formed reply, in whichever API and framing the request used. A call is (name, arguments)."""

    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    tokens: tuple = (10, 5)
    cut_short: bool = False  # by the token limit


def search(*queries, **more):
    return Say(calls=[("web_search", {"query": query}) for query in queries], **more)


def error(status, body):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Raw([data], status, {"Content-Type": "application/json"})


def sse(*events):
    """Dicts become frames, named by their `type` if they have one. Anything else is left as it is."""
    return Raw([frame(event) if isinstance(event, dict) else event for event in events])


def frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, separators=(',', ':'))}\n\n".encode()


DONE = b"data: [DONE]\n\n"


def chunk(delta, finish=None, id="chatcmpl-1", **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return {"id": id, "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, **more}


def pieces(text, size=4):
    return [text[start : start + size] for start in range(0, len(text), size)]


def _chat(say, body, n):
    id = f"chatcmpl-{n}"
    prompt, completion = say.tokens
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    finish = "length" if say.cut_short else "tool_calls" if say.calls else "stop"
    calls = [
        {"id": f"call_{n}_{i}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for i, (name, arguments) in enumerate(say.calls)
    ]
    if not body.get("stream"):
        message = {"role": "assistant", "content": say.text or None}
        message |= {key: value for key, value in (("tool_calls", calls), ("reasoning_content", say.reasoning)) if value}
        choices = [{"index": 0, "message": message, "finish_reason": finish}]
        return {"id": id, "object": "chat.completion", "created": 1, "model": "m", "choices": choices, "usage": usage}
    deltas = [{"role": "assistant"}]
    deltas += [{"reasoning_content": piece} for piece in pieces(say.reasoning)]
    deltas += [{"content": piece} for piece in pieces(say.text)]
    for i, call in enumerate(calls):
        deltas.append({"tool_calls": [{**call, "index": i, "function": {**call["function"], "arguments": ""}}]})
        for piece in pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": i, "function": {"arguments": piece}}]})
    events = [*(chunk(delta, id=id) for delta in deltas), chunk({}, finish, id=id)]
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append(chunk({}, id=id, choices=[], usage=usage))
    return sse(*events, DONE)


def _ollama(say, body, n):
    def line(done=False, **message):
        head = {"model": "m", "created_at": "2027-01-01T00:00:00Z"}
        return {**head, "message": {"role": "assistant", "content": "", **message}, "done": done}

    calls = [
        {"id": f"call_{n}_{i}", "function": {"index": i, "name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(say.calls)
    ]
    end = {"done_reason": "length" if say.cut_short else "stop", "total_duration": 1000}
    end |= {"prompt_eval_count": say.tokens[0], "eval_count": say.tokens[1]}
    if body.get("stream") is False:
        extra = {key: value for key, value in (("tool_calls", calls), ("thinking", say.reasoning)) if value}
        return line(True, content=say.text, **extra) | end
    lines = [line(thinking=piece) for piece in pieces(say.reasoning)]
    lines += [line(content=piece) for piece in pieces(say.text)]
    lines += [*(line(tool_calls=[call]) for call in calls), line(True) | end]
    data = [json.dumps(item, separators=(",", ":")).encode() + b"\n" for item in lines]
    return Raw(data, headers={"Content-Type": "application/x-ndjson"})


def _messages(say, body, n):
    blocks = [{"type": "thinking", "thinking": say.reasoning, "signature": "signed"}] if say.reasoning else []
    blocks += [{"type": "text", "text": say.text}] if say.text else []
    for i, (name, arguments) in enumerate(say.calls):
        blocks.append({"type": "tool_use", "id": f"toolu_{n}_{i}", "name": name, "input": arguments})
    stop = {"stop_reason": "max_tokens" if say.cut_short else "tool_use" if say.calls else "end_turn"}
    message = {"id": f"msg_{n}", "type": "message", "role": "assistant", "model": "m", "stop_sequence": None}
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1]}
    if not body.get("stream"):
        return {**message, **stop, "content": blocks, "usage": usage}
    events = [{"type": "message_start", "message": {**message, "content": [], "usage": {**usage, "output_tokens": 0}}}]
    for index, block in enumerate(blocks):
        kind = block["type"]
        if kind == "tool_use":
            empty = {**block, "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(block["input"]))]
        else:
            empty = {"type": kind, kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in pieces(block[kind])]
            deltas += [{"type": "signature_delta", "signature": "signed"}] if kind == "thinking" else []
        events.append({"type": "content_block_start", "index": index, "content_block": empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": stop, "usage": {"output_tokens": say.tokens[1]}})
    return sse(*events, {"type": "message_stop"})


def _responses(say, body, n):
    items = []
    if say.reasoning:
        content = [{"type": "reasoning_text", "text": say.reasoning}]
        items.append({"type": "reasoning", "id": f"rs_{n}", "summary": [], "content": content})
    if say.text:
        content = [{"type": "output_text", "text": say.text, "annotations": []}]
        items.append({"type": "message", "id": f"msg_{n}", "role": "assistant", "content": content})
    for i, (name, arguments) in enumerate(say.calls):
        ids = {"id": f"fc_{n}_{i}", "call_id": f"call_{n}_{i}"}
        items.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
    items = [{**item, "status": "completed"} for item in items]
    usage = {"input_tokens": say.tokens[0], "output_tokens": say.tokens[1], "total_tokens": sum(say.tokens)}
    opening = {"id": f"resp_{n}", "object": "response", "created_at": 1, "model": "m", "tools": body.get("tools", [])}
    response = {**opening, "status": "incomplete" if say.cut_short else "completed", "output": items, "usage": usage}
    if say.cut_short:
        response["incomplete_details"] = {"reason": "max_output_tokens"}
    if not body.get("stream"):
        return response
    events = [("created", {"response": {**opening, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        at = {"output_index": index, "item_id": item["id"]}
        emptied = {"arguments": ""} if "arguments" in item else {"content": []}
        events.append(("output_item.added", {"output_index": index, "item": {**item, **emptied}}))
        for part in item.get("content", []):
            at["content_index"] = 0
            events.append(("content_part.added", {**at, "part": {**part, "text": ""}}))
            events += [(f"{part['type']}.delta", {**at, "delta": piece}) for piece in pieces(part["text"])]
            events.append((f"{part['type']}.done", {**at, "text": part["text"]}))
            events.append(("content_part.done", {**at, "part": part}))
        events += [("function_call_arguments.delta", {**at, "delta": p}) for p in pieces(item.get("arguments", ""))]
        events.append(("output_item.done", {"output_index": index, "item": item}))
    events.append((response["status"], {"response": response}))
    return sse(*({"type": f"response.{name}", "sequence_number": i, **rest} for i, (name, rest) in enumerate(events)))


_APIS = {"/chat/completions": _chat, "/api/chat": _ollama, "/messages": _messages, "/responses": _responses}


def render(reply, path, body, number):
    """A script's reply to the request of this number, as a `Raw` or as JSON."""
    reply = reply(body) if callable(reply) else reply
    write = next(write for end, write in _APIS.items() if path.endswith(end))
    return write(reply, body, number) if isinstance(reply, Say) else reply


@dataclass
class Seen:
    path: str
    headers: dict
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)


class Model:
    """`requests` holds what reached a model API. `routes` maps any other path to a handler."""

    def __init__(self):
        self.script = [Say("Hello.")]
        self.requests = []
        self.key = ""  # the one that it takes, if it checks keys
        self.routes = {"/v1/models": self._models}
        self.cancelled = asyncio.Event()
        self.app = web.Application(client_max_size=2**30, handler_args={"handler_cancellation": True})
        self.app.router.add_route("*", "/{path:.*}", self._handle)

    def will(self, *replies):
        self.script = list(replies)

    async def _models(self, request):
        return web.json_response({"object": "list", "data": [{"id": "m", "object": "model"}]})

    async def _handle(self, request):
        if request.path in self.routes:
            return await self.routes[request.path](request)
        if not request.path.endswith(tuple(_APIS)):
            raise web.HTTPNotFound
        seen = Seen(request.raw_path, request.headers.copy(), await request.read())
        if self.key and self.key not in seen.headers.get("Authorization", seen.headers.get("x-api-key", "")):
            return web.json_response({"error": "Wrong key"}, status=401)
        if seen.raw == b"{}":  # the sidecar's check of a key
            return web.json_response({"error": "model is required"}, status=400)
        self.requests.append(seen)
        reply = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if callable(reply) or isinstance(reply, Say):
            reply = render(reply, request.path, seen.json, len(self.requests))
        if isinstance(reply, dict):
            return web.json_response(reply)
        try:
            return await self._play(request, reply)
        except (asyncio.CancelledError, ConnectionError):
            self.cancelled.set()
            raise

    async def _play(self, request, reply):
        response = web.StreamResponse(status=reply.status, headers=reply.headers)
        for item in reply.chunks:
            if item is CUT:
                request.transport.close()
                return response
            if isinstance(item, asyncio.Event):
                await item.wait()
            elif isinstance(item, int | float):
                await asyncio.sleep(item)
            else:
                await response.prepare(request)
                await response.write(item)
                await asyncio.sleep(0)  # so that it is a read of its own
        return response


class Engine:
    """A SearXNG. Set `results`, or `handler` for anything else."""

    def __init__(self):
        self.queries = []
        self.results = [
            {"title": "Zorblax", "url": "https://example.org/z", "content": "Zorblax 7.3 is out."},
            {"title": "Tides", "url": "https://example.com/tides", "content": "High tide is at six."},
        ]
        self.handler = None
        self.app = web.Application(handler_args={"handler_cancellation": True})
        self.app.router.add_get("/search", self._search)

    async def _search(self, request):
        self.queries.append(request.query["q"])
        reply = await self.handler(request) if self.handler else None
        return web.json_response({"results": self.results}) if reply is None else reply


async def serve(stand_in, aiohttp_server):
    stand_in.server = await aiohttp_server(stand_in.app)
    stand_in.url = str(stand_in.server.make_url(""))
    return stand_in
