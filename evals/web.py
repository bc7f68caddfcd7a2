"""A stand-in web: a search engine that answers as SearXNG does, and the pages that it finds."""

import os
import re
from contextlib import asynccontextmanager
from math import log

from aiohttp import web
from aiohttp.test_utils import TestServer

from sidecar.retrieval.pages import PageReader
from sidecar.retrieval.sources import SNIPPET_LIMIT
from sidecar.types import Result
from tests.retrieval.pages.network import Network

# How much of a page the engine gives. The baseline is cut so short that the sidecar has nothing to choose.
BASELINE_TEXT = SNIPPET_LIMIT
PROVIDER_TEXT = 2000


class Web:
    def __init__(self, sites, text_length):
        self.sites = sites
        self.text_length = text_length
        self.searches = self.reads = 0
        self._words = {site.url: _words(site.text) for site in sites}

    def search(self, query):
        """Every page, the one with most of the query's rarer words first."""
        scores = dict.fromkeys(self._words, 0.0)
        for word in _words(query):
            holders = [url for url, words in self._words.items() if word in words]
            for url in holders:
                scores[url] += log(len(self.sites) / len(holders))
        ranked = sorted(self.sites, key=lambda site: -scores[site.url])
        return [Result(site.title, site.url, site.text[: self.text_length]) for site in ranked]

    @asynccontextmanager
    async def serving(self):
        app = web.Application()
        app.router.add_route("*", "/search", self._serve_search)
        app.router.add_get("/{path:.*}", self._serve_page)
        async with TestServer(app) as server:
            self.port = server.port
            yield self

    def reader(self, store, metrics):
        """The real reader, for which every name leads here."""
        os.environ["no_proxy"] = "*"
        network = Network(self.port)
        return PageReader(store, metrics, resolver=network, socket_factory=network.socket)

    async def _serve_search(self, request):
        self.searches += 1
        found = self.search({**request.query, **await request.post()}["q"])
        return web.json_response({"results": [{"title": r.title, "url": r.url, "content": r.snippet} for r in found]})

    async def _serve_page(self, request):
        self.reads += 1
        for site in self.sites:
            if site.url == str(request.url):
                return web.Response(text=site.html, content_type="text/html")
        raise web.HTTPNotFound


def _words(text):
    return set(re.findall(r"\w+", text.lower()))
