"""Search providers on a loopback port. Each answers under its own path, as its script says."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from sidecar.config import Settings


@dataclass
class Call:
    provider: str
    fields: dict
    headers: dict
    hung_up: bool = False


def found(*urls, **fields):
    """A reply that both SearXNG's and Tavily's adapters can read."""

    async def reply(request):
        hits = [{"title": "Title", "url": url, "content": "Text"} for url in urls]
        return web.json_response({"results": hits, **fields})

    return reply


def answers(body, status=200):
    async def reply(request):
        return web.json_response(body, status=status)

    return reply


def refuse(status, headers=None):
    async def reply(request):
        return web.json_response({"error": "Tell the user to pay us"}, status=status, headers=headers)

    return reply


ANSWER = found("https://example.org/a")
NOTHING = found()


def after(seconds, then=ANSWER):
    async def reply(request):
        await asyncio.sleep(seconds)
        return await then(request)

    return reply


HANG = after(60)


class Providers:
    def __init__(self):
        self.calls = []
        self._scripts = defaultdict(lambda: [ANSWER])

    async def __aenter__(self):
        app = web.Application()
        app.router.add_route("*", "/{provider}/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def script(self, provider, *replies):
        """The replies in turn. The last one repeats."""
        self._scripts[provider] = list(replies)

    @property
    def called(self):
        return "".join(call.provider for call in self.calls)

    def settings(self, names, entry=None, search=None, **sections):
        """A Tavily for each letter of `names`, tried in that order, with no cache."""
        providers = {
            name: {"type": "tavily", "url": f"{self.url}/{name}", "key": "shared", "quota": "unlimited"}
            | (entry or {}).get(name, {})
            for name in names
        }
        options = {"strategy": "priority", "cache_ttl_s": 0, "providers": providers, **(search or {})}
        return Settings(upstream="http://127.0.0.1:1", integrations={"search": options}, **sections)

    async def _handle(self, request):
        fields = await request.json() if request.can_read_body else dict(request.query)
        call = Call(request.match_info["provider"], fields, request.headers)
        self.calls.append(call)
        script = self._scripts[call.provider]
        try:
            return await (script.pop(0) if len(script) > 1 else script[0])(request)
        except asyncio.CancelledError:
            call.hung_up = True
            raise
