"""The web on loopback: the questions' pages, and an engine that gives the results it is told to."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer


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
        """None for a URL that was not published."""
        number = url.removeprefix(f"{self.url}/pages/")
        return self.pages[int(number)] if number.isdecimal() and int(number) < len(self.pages) else None

    def will_find(self, pages):
        self.results = [{"url": self.publish(page), "title": page.title, "content": page.snippet} for page in pages]
        self.searched.clear()

    async def search(self, request):
        self.searched.set()
        return web.json_response({"results": self.results})

    async def page(self, request):
        self.reads += 1
        page = self.pages[int(request.match_info["number"])]
        return web.Response(body=page.body(), content_type=page.content_type)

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
