"""A relay before the model server, which keeps every round and counts its prompt tokens, whoever asks."""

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
        self.reset()

    def reset(self):
        self.prompt_tokens = 0
        self.rounds = []

    async def relay(self, request):
        url, sent = self.upstream + request.path_qs, await request.read()
        async with self.session.request(request.method, url, data=sent) as reply:
            body = await reply.read()
        if counts := re.findall(rb'"prompt_tokens": ?(\d+)', body):
            self.prompt_tokens += int(counts[-1])
        if request.path.endswith("/chat/completions"):
            self.rounds.append({"sent": sent.decode(errors="replace"), "reply": body.decode(errors="replace")})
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
