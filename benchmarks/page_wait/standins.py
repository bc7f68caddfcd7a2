"""The engine, the sites and the model. Each question that is under way is known by its query."""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from benchmarks.dialects import Chat, Part, Usage
from benchmarks.page_wait.delays import ENGINE_S, HANG_S
from evals.web import serve
from sidecar.jsonio import dumps

ORIGINS = 20
ASKS_FOR_QUERIES = '"queries"'  # Open WebUI's request for search queries shows this in its example


@dataclass
class Trial:
    """One question, asked of one contender."""

    query: str
    pages: list
    delays: list[float]
    started: float = 0
    seconds: float | None = None  # until the model had the prompt with the evidence
    evidence: str = ""


class StandIns:
    def __init__(self):
        self._trials = {}
        self._pages = []  # each with its delay. A URL is used once, so that no cache hides the cost of reading

    @asynccontextmanager
    async def serving(self):
        routes = [
            web.route("*", "/search", self._search),
            web.post(Chat.path, self._complete),
            web.get("/v1/models", self._models),
        ]
        async with AsyncExitStack() as stack:
            self.url = await stack.enter_async_context(serve(routes))
            site = [web.get(r"/pages/{number:\d+}", self._page)]
            self._origins = itertools.cycle([await stack.enter_async_context(serve(site)) for _ in range(ORIGINS)])
            yield self

    async def run(self, trial, ask):
        self._trials[trial.query] = trial
        trial.started = time.perf_counter()
        try:
            await ask(trial.query)
        finally:
            del self._trials[trial.query]
        if trial.seconds is None:
            raise RuntimeError(f"the model was never asked to answer {trial.query!r}")

    def _trial_in(self, text):
        text = _letters(text)
        return self._trials[max((query for query in self._trials if _letters(query) in text), key=len)]

    async def _search(self, request):
        trial, results = self._trial_in(request.query.get("q") or (await request.post())["q"]), []
        for page, delay in zip(trial.pages, trial.delays, strict=True):
            url = f"{next(self._origins)}/pages/{len(self._pages)}"
            results.append({"url": url, "title": page.title, "content": page.snippet})
            self._pages.append((page, delay))
        await asyncio.sleep(ENGINE_S)
        return web.json_response({"results": results})

    async def _page(self, request):
        page, delay = self._pages[int(request.match_info["number"])]
        await asyncio.sleep(delay)
        if delay >= HANG_S:
            return web.Response(status=504)
        return web.Response(body=page.body(), content_type=page.content_type)

    async def _complete(self, request):
        """The model takes no time, and searches for the question as it stands."""
        body = await request.json()
        arrived = time.perf_counter()
        said = "\n".join(turn["content"] for turn in body["messages"] if turn["role"] != "tool" and turn.get("content"))
        results = "\n".join(turn["content"] for turn in body["messages"] if turn["role"] == "tool")
        trial = self._trial_in(said)
        if body.get("tools") and not results:
            part = Part("arguments", [dumps({"query": trial.query}).decode()], "web_search", "call_1")
        elif ASKS_FOR_QUERIES in said and "<source" not in said:
            part = Part("text", [dumps({"queries": [trial.query]}).decode()])
        else:
            trial.seconds, trial.evidence = arrived - trial.started, results or said
            part = Part("text", ["Noted."])
        usage = Usage(request.content_length // 4, 20, streamed=True)
        if body.get("stream"):
            frames = filter(None, Chat().frames([part], "vLLM", usage))
            return web.Response(body=b"".join(frames), content_type=Chat.content_type)
        return web.Response(body=Chat().whole([part], usage), content_type="application/json")

    async def _models(self, request):
        return web.json_response({"object": "list", "data": [{"id": "m", "object": "model"}]})


def _letters(text):
    """A contender may tidy a query's spaces and invisible characters."""
    return "".join(filter(str.isalnum, text))
