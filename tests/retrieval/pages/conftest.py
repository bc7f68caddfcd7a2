import asyncio

import pytest
from aiohttp import web

from sidecar.config import Settings
from sidecar.retrieval.pages.errors import PageFailed
from sidecar.retrieval.research import Research
from sidecar.types import Caller, Findings, Query, Result, Scope


class Reading:
    """A real page reader, before the stand-in web."""

    def __init__(self, reader):
        self.reader = reader
        self.options = {"page_wait_ms": 30_000}  # of `web_search`

    @property
    def settings(self):
        return Settings(upstream="http://model.example", web_search=self.options)

    async def open(self, url="http://site.example/", user="", scope=None):
        """The page's text, and the record of its read."""
        page, read = await self.reader.read(url, scope or Scope(), Caller(user), self.settings)
        return "\n".join(page.passage(at).text for at in range(len(page))), read

    async def text(self, *arguments, **keywords):
        return (await self.open(*arguments, **keywords))[0]

    async def failure(self, *arguments, **keywords):
        with pytest.raises(PageFailed) as caught:
            await self.open(*arguments, **keywords)
        return caught.value

    async def search(self, *results, query="ferry", user=""):
        """How the read of each result ended. A result is a URL or a Result."""
        results = tuple(Result("A page", each, "") if isinstance(each, str) else each for each in results)
        self.research, settings = Research(Findings("web", query, results)), self.settings
        wait_s = settings.web_search.page_wait_ms / 1000
        reads = await self.reader.read_results(results, Query(query), Caller(user), settings, wait_s, self.research)
        return [read.status for read in reads]

    async def until(self, condition):
        async with asyncio.timeout(10):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.005)


@pytest.fixture
async def reading(pages):
    pages.html["/"] = "<p>Hello."
    async with pages.reader(lambda url, caller, settings: "secret" in url) as reader:
        yield Reading(reader)


@pytest.fixture
def hold(pages):
    """Serves a page at a path, but only once the event that it gives is set."""

    def hold(path, html="<p>Hello."):
        released = asyncio.Event()

        async def serve(request):
            await released.wait()
            return web.Response(text=html, content_type="text/html")

        pages.handlers[path] = serve
        return released

    return hold
