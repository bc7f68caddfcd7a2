"""The web on loopback: the questions' pages as HTML, and an engine that gives the results it is told to."""

import asyncio
from contextlib import asynccontextmanager
from html import escape

from aiohttp import web
from aiohttp.test_utils import TestServer

MENU = "".join(f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "World", "Business", "Sport", "Sign in"))
TEMPLATE = """<!doctype html>
<html><head><meta charset="utf-8"><title>{title}</title><script>window.dataLayer = [];</script></head>
<body><header><nav><ul>{menu}</ul></nav></header>
<main><article>{paragraphs}</article></main>
<footer><ul>{menu}</ul><p>All rights reserved.</p></footer></body></html>"""


class Web:
    def __init__(self):
        self.pages = []
        self.results = []  # for every query
        self.searched = asyncio.Event()
        self.reads = 0

    def publish(self, page):
        """Gives a new URL each time, so that no cache hides the cost of reading."""
        self.pages.append(page)
        return f"{self.url}/pages/{len(self.pages) - 1}"

    def page_at(self, url):
        return self.pages[int(url.rpartition("/")[2])]

    def will_find(self, pages):
        self.results = [{"url": self.publish(page), "title": page.title, "content": page.snippet} for page in pages]
        self.searched.clear()

    async def search(self, request):
        self.searched.set()
        return web.json_response({"results": self.results})

    async def page(self, request):
        self.reads += 1
        page = self.pages[int(request.match_info["number"])]
        paragraphs = "\n".join(f"<p>{escape(line)}</p>" for line in page.text.splitlines() if line.strip())
        html = TEMPLATE.format(title=escape(page.title), menu=MENU, paragraphs=paragraphs)
        return web.Response(text=html, content_type="text/html")

    @asynccontextmanager
    async def serving(self):
        routes = [web.route("*", "/search", self.search), web.get(r"/pages/{number:\d+}", self.page)]
        async with serve(routes) as self.url:
            yield self


@asynccontextmanager
async def serve(routes):
    app = web.Application(client_max_size=2**27)
    app.add_routes(routes)
    async with TestServer(app) as server:
        yield f"http://127.0.0.1:{server.port}"
