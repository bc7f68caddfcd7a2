"""A relay before the model server, which counts the prompt tokens of every round, whoever asks."""

import os
import re
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from evals.harness import PATIENT
from evals.web import serve


class Meter:
    def __init__(self, upstream):
        self.upstream = upstream.rstrip("/").removesuffix("/v1")
        self.prompt_tokens = 0

    async def relay(self, request):
        url, body = self.upstream + request.path_qs, await request.read()
        async with self.session.request(request.method, url, data=body) as reply:
            body = await reply.read()
        if counts := re.findall(rb'"prompt_tokens": ?(\d+)', body):
            self.prompt_tokens += int(counts[-1])
        return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    @asynccontextmanager
    async def serving(self):
        headers = {"Content-Type": "application/json"}
        if key := os.environ.get("UPSTREAM_API_KEY"):
            headers["Authorization"] = f"Bearer {key}"
        async with (
            aiohttp.ClientSession(headers=headers, timeout=PATIENT) as self.session,
            serve([web.route("*", "/{path:.*}", self.relay)]) as self.url,
        ):
            yield self
