"""The stand-in model server, SearXNG and web sites, in one process: `python -m benchmarks.backend PORT`."""

import asyncio
import itertools
import random
import re
import sys
import time
from collections import Counter

import uvloop
from aiohttp import web

from benchmarks import files, pages
from benchmarks.dialects import CLIENT_TOOL, DIALECTS, TICK, Part, Usage
from benchmarks.script import NO_PAGE_TEXT, SITES, Script, result_url
from sidecar.jsonio import dumps

CALL_TOKENS = 10
HEAD_BYTES, TAIL_BYTES = 2**12, 2**15
BYTES_PER_TOKEN = 4
SNIPPET = "High water at the harbour is expected shortly after six, with a range of four metres. " * 4
TOOL_FAULTS = {
    "refuses tools": (400, "this model does not support tools"),
    "refuses a grammar": (400, "Cannot use custom grammar constraints with tools."),
    "passing 500": (500, "Internal Server Error"),
}
PROVIDER_FAULTS = ("500", "html", "odd json", "reset", "endless", "hang")
PAGE_FAULTS = (*pages.UNREADABLE, "403", "reset", "redirect loop", "endless", "stalls halfway", "hang")
PAGE_FAULT_SHARE = 0.25  # of all but the first result, and so one result in five


def reply_parts(script, body):
    """What the model says: search calls while it wants and may make them, else the answer."""
    if script.fetch and b"call_%b" % script.id.encode() not in body:
        return [Part("arguments", [dumps(script.fetch).decode()], "web_fetch", f"call_{script.id}")]
    if script.searches and not script.search_first:
        offer = re.search(rb'"name": ?"((?:litellm_)?web_search)", ?"(?:descr|param|input_sch)', body)
        made = len(set(re.findall(rb"call_%b_\d+" % script.id.encode(), body)))
        if offer and (not made or script.fault == "searches for ever"):
            return [search_call(script, made + n, offer[1].decode()) for n in range(script.searches)]
    urls = script.top_urls(body) if script.searches else []
    pieces = script.pieces(urls, source_number(body, urls[0]) if urls and script.marks else 1)
    if script.needs_pages and pages.FACT not in body:
        pieces[-1] += NO_PAGE_TEXT
    if script.kind == "arguments":
        return [Part("arguments", pieces, CLIENT_TOOL, "call_1")]
    return [Part(script.kind, pieces)] + [Part("text", ["Done."])] * (script.kind == "reasoning")


def source_number(body, url):
    return int(re.findall(rb"\[(\d+)\]", body[: body.index(url.encode())])[-1])


def search_call(script, number, name):
    text = dumps({"query": script.query(number)}).decode()
    cuts = [len(text) * step // CALL_TOKENS for step in range(CALL_TOKENS + 1)]
    pieces = [text[start:end] for start, end in itertools.pairwise(cuts)]
    return Part("arguments", pieces, name, f"call_{script.id}_{number}")


async def read_ends(request):
    """The body's size and its two ends, where the script and the tools are. All of it would take too long to scan."""
    size, head, tail = 0, b"", b""
    async for chunk in request.content.iter_any():
        size += len(chunk)
        head = head or chunk[:HEAD_BYTES]
        tail = (tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]
    return size, head + tail if size > TAIL_BYTES else tail


def hang_up(request):
    request.transport.abort()
    return web.Response()


async def send_for_ever(request, content_type):
    response = web.StreamResponse(headers={"Content-Type": content_type})
    await response.prepare(request)
    while True:
        await response.write(b" " * 2**16)
        await asyncio.sleep(0)


class Backend:
    def __init__(self):
        self.counts = Counter(open=0, held=0, provider_faults=0, page_faults=0, crossed=0)
        self.released = asyncio.Event()
        self.provider_faults = itertools.cycle(PROVIDER_FAULTS)
        self.outage = False
        self.page_faults = itertools.cycle(PAGE_FAULTS)
        self.has_page_faults = False
        self.dice = random.Random(0)

    async def model(self, request):
        size, body = await read_ends(request)
        if b"script:" not in body:  # the sidecar's check of the caller's key
            return web.json_response({"error": {"message": "messages is required"}}, status=400)
        script = Script.find(body)
        if size < script.min_bytes:
            return web.json_response({"error": {"message": "part of the request is missing"}}, status=400)
        if script.fault == "resets":
            return hang_up(request)
        if script.fault == "overloaded":
            return web.json_response({"error": {"message": "overloaded"}}, status=503)
        if script.fault in TOOL_FAULTS and b'"tools"' in body:
            status, message = TOOL_FAULTS[script.fault]
            return web.json_response({"error": {"message": message}}, status=status)
        if script.fault:
            self.counts["crossed"] += bool(set(re.findall(rb"/pages/\d+/\d+/(\w+)-", body)) - {script.id.encode()})
        parts = reply_parts(script, body)
        tokens = sum(len(part.pieces) for part in parts)
        usage = Usage(size // BYTES_PER_TOKEN, tokens, streamed=b'"include_usage"' in body)
        if re.search(rb'"stream": ?true', body):
            return await self.stream(request, script, parts, usage)
        if script.gap_ms:
            await asyncio.sleep(script.gap_ms / 1000 * tokens)
        return web.Response(body=DIALECTS[script.api].whole(parts, usage), content_type="application/json")

    async def stream(self, request, script, parts, usage):
        dialect = DIALECTS[script.api]
        response = web.StreamResponse(headers={"Content-Type": dialect.content_type})
        await response.prepare(request)
        middle = script.tokens // 2 if parts[0].name in ("", CLIENT_TOOL) else None
        due, tokens, ready = time.monotonic(), 0, []
        for frame in dialect.frames(parts, script.server, usage):
            if frame is not TICK:
                ready.append(frame)
                continue
            if ready and (script.gap_ms or tokens == middle or len(ready) > 100):
                await response.write(b"".join(ready))
                ready.clear()
                await asyncio.sleep(0)
            if tokens == middle:
                if script.hold:
                    self.counts["held"] += 1
                    await self.released.wait()
                    due = time.monotonic() + random.random() * script.gap_ms / 1000  # out of step with the others
                if script.fault == "dies":
                    request.transport.close()
                    return response
            tokens += 1
            if script.gap_ms:
                due += script.gap_ms / 1000  # by the clock, so that late timers do not add up
                await asyncio.sleep(due - time.monotonic())
        await response.write_eof(b"".join(ready))
        return response

    async def search(self, request):
        if self.outage:
            return await self.broken_search(request)
        query = request.query.get("q") or (await request.post())["q"]
        if query.startswith("find "):  # that URL, in hexadecimal bytes
            return web.json_response({"results": [{"url": bytes.fromhex(query[5:]).decode(), "title": "Report"}]})
        _, search, _, delay_ms, _, page_kb, _, _, page_ms, _ = query.split()
        urls = [result_url(search, rank, page_kb, page_ms, request.url.port) for rank in range(len(SITES))]
        await asyncio.sleep(int(delay_ms) / 1000)
        results = [
            {"url": url, "title": f"Tide table {rank}", "content": f"{rank}. {SNIPPET}"}
            for rank, url in enumerate(urls)
        ]
        return web.Response(body=dumps({"query": query, "results": results}), content_type="application/json")

    async def page(self, request):
        kb, delay_ms, search = request.match_info.values()
        if self.has_page_faults and request.url.host != SITES[0] and self.dice.random() < PAGE_FAULT_SHARE:
            return await self.broken_page(request)
        body = pages.page(int(kb), request.url.host, search)
        await asyncio.sleep(int(delay_ms) / 1000)
        return web.Response(body=body, content_type="text/html", charset="utf-8")

    async def file(self, request):
        format, count, _ = request.match_info.values()
        content_type = files.CONTENT_TYPES.get(format, "application/octet-stream")
        return web.Response(body=files.make(format, int(count)), content_type=content_type)

    async def broken_page(self, request):
        self.counts["page_faults"] += 1
        fault = next(self.page_faults)
        if fault in pages.UNREADABLE:
            return web.Response(body=pages.unreadable(fault), content_type="text/html")
        match fault:
            case "403":
                return web.Response(status=403)
            case "reset":
                return hang_up(request)
            case "redirect loop":
                return web.Response(status=302, headers={"Location": "/loop"})
            case "endless":
                return await send_for_ever(request, "text/html")
            case "stalls halfway":
                response = web.StreamResponse(headers={"Content-Type": "text/html"})
                await response.prepare(request)
                await response.write(b"<p>Tide " * 2**16)
        return await asyncio.Future()  # hang

    async def redirect_loop(self, request):
        return web.Response(status=302, headers={"Location": "/loop"})

    async def broken_search(self, request):
        self.counts["provider_faults"] += 1
        match next(self.provider_faults):
            case "500":
                return web.Response(status=500)
            case "html":
                return web.Response(text="<html>Are you a robot?</html>", content_type="text/html")
            case "odd json":
                return web.json_response({"results": 7})
            case "reset":
                return hang_up(request)
            case "endless":
                return await send_for_ever(request, "application/json")
        return await asyncio.Future()  # hang

    async def upload(self, request):
        return web.json_response({"bytes": sum([len(chunk) async for chunk in request.content.iter_any()])})

    async def models(self, request):
        return web.json_response({"object": "list", "data": [{"id": "m", "object": "model"}]})

    async def control(self, request):
        match request.match_info["order"]:
            case "release":
                self.released.set()
                self.released, self.counts["held"] = asyncio.Event(), 0
            case "outage":
                self.outage = True
            case "break pages":
                self.has_page_faults = True
        return web.json_response(self.counts)

    def create_app(self):
        @web.middleware
        async def count_open(request, handler):
            if request.path.startswith("/control"):
                return await handler(request)
            self.counts["open"] += 1
            try:
                return await handler(request)
            finally:
                self.counts["open"] -= 1

        app = web.Application(middlewares=[count_open])
        app.add_routes(web.post(dialect.path, self.model) for dialect in DIALECTS.values())
        app.router.add_route("*", "/search", self.search)
        app.router.add_route("*", "/broken/search", self.broken_search)
        app.router.add_get("/pages/{kb}/{delay_ms}/{search}", self.page)
        app.router.add_get("/files/{format}/{count}/{id}", self.file)
        app.router.add_get("/loop", self.redirect_loop)
        app.router.add_post("/v1/files", self.upload)
        app.router.add_get("/v1/models", self.models)
        app.router.add_get("/health", self.models)
        app.router.add_post("/control/{order}", self.control)
        return app


if __name__ == "__main__":
    options = {"backlog": 4096, "handler_cancellation": True, "loop": uvloop.new_event_loop()}
    web.run_app(Backend().create_app(), host=SITES, port=int(sys.argv[1]), **options)
