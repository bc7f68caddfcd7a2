"""With no model: is the answer in the text that a search hands over, and what does the search cost?"""

from contextlib import AsyncExitStack
from statistics import mean
from typing import NamedTuple

from aiohttp import web

from benchmarks.dialects import Chat, Part, Usage
from benchmarks.process import ROOT
from evals.dataset import Page
from evals.harness import chat, print_table, share, sidecar
from evals.in_process import is_handed_over, openings, snippets
from evals.web import Web, serve
from sidecar.jsonio import dumps

WARM_UP = Page("Tides", "High water is at six.", "High water at the harbour is expected shortly after six. " * 20)
# A busy machine must not make a page late.
PATIENCE = {"page_wait_ms": 30_000, "timeout_ms": 60_000}
OURS = "The sidecar"


class Record(NamedTuple):
    group: str  # the question's language, or its kind
    handed_over: bool
    characters: int
    pages_read: int = 0
    cpu_seconds: float = 0


class ScriptedModel:
    """Searches for the question as it stands, and keeps what it is handed."""

    handed = ""

    async def complete(self, request):
        body = await request.json()
        last = body["messages"][-1]
        self.handed = "\n".join(turn["content"] for turn in body["messages"] if turn["role"] == "tool")
        search = Part("arguments", [dumps({"query": last["content"]}).decode()], "web_search", "call_1")
        parts = [Part("text", ["Noted."]) if self.handed else search]
        usage = Usage(request.content_length // 4, 20, streamed=True)
        if body.get("stream"):
            frames = filter(None, Chat().frames(parts, "vLLM", usage))
            return web.Response(body=b"".join(frames), content_type=Chat.content_type)
        return web.Response(body=Chat().whole(parts, usage), content_type="application/json")

    async def models(self, request):
        return web.json_response({"object": "list", "data": [{"id": "m", "object": "model"}]})

    def serving(self):
        return serve([web.post(Chat.path, self.complete), web.get("/v1/models", self.models)])


async def run(questions, options):
    for budget in options.evidence_chars:
        records = await measure(questions, options, budget)
        records["Each page's opening"] = [record_of(question, openings(question, budget)) for question in questions]
        records["Snippets alone"] = [record_of(question, snippets(question)) for question in questions]
        print(f"Within {budget:,} characters:")
        report(records)


async def measure(questions, options, budget):
    """The records of this sidecar, and of the baseline's. They take turns at each question."""
    checkouts = {OURS: ROOT} | ({"The baseline": options.baseline.resolve()} if options.baseline else {})
    model, records = ScriptedModel(), {name: [] for name in checkouts}
    async with Web().serving() as site, model.serving() as upstream, AsyncExitStack() as stack:

        async def search(proxy, text, pages):
            site.will_find(pages)
            await chat(proxy.session, proxy.url + Chat.path, "m", text)
            return model.handed.replace(f'"{text}"', "")  # the evidence repeats the query

        proxies = {}
        for name, checkout in checkouts.items():
            started = sidecar(upstream, site.url, options, budget, checkout, **PATIENCE)
            proxies[name] = await stack.enter_async_context(started)
            await search(proxies[name], "When is high water?", [WARM_UP] * 5)  # starts the worker processes
        for question in questions:
            for name, proxy in proxies.items():
                site.reads, cpu = 0, proxy.cpu_seconds()
                handed = await search(proxy, question.query, question.pages)
                record = record_of(question, handed, site.reads, proxy.cpu_seconds() - cpu)
                records[name].append(record)
                if options.verbose and name == OURS:
                    print(f"{'found' if record.handed_over else 'MISSED'} {question.id}: {question.query}\n{handed}\n")
    return records


def record_of(question, text, *costs):
    return Record(question.group, is_handed_over(question, text), len(text), *costs)


def report(records):
    head = ["", "Answer handed over", "Characters, mean", "Most", "Pages read", "CPU a search"]
    print_table(head, [[name, *summary(its)] for name, its in records.items()])
    rows = []
    for group in sorted({record.group for record in records[OURS]}):
        rows.append([group, *(share(r.handed_over for r in its if r.group == group) for its in records.values())])
    if len(rows) > 1:
        print_table(["", *records], rows)


def summary(records):
    cpu_ms = mean(record.cpu_seconds for record in records) * 1000
    return [
        share(record.handed_over for record in records),
        f"{mean(record.characters for record in records):,.0f}",
        f"{max(record.characters for record in records):,}",
        f"{mean(record.pages_read for record in records):.1f}" if cpu_ms else "",
        f"{cpu_ms:.1f} ms" if cpu_ms else "",
    ]
