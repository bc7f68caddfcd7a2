"""With no model: is the answer in the text that a search hands over, and what does the search cost?"""

from statistics import mean
from typing import NamedTuple

from aiohttp import web

from benchmarks.dialects import Chat, Part, Usage
from evals.dataset import Page
from evals.harness import REFERENCES, chat, print_table, share, sidecar
from evals.web import Web, serve
from sidecar.jsonio import dumps

WARM_UP = Page("Tides", "High water is at six.", "High water at the harbour is expected shortly after six. " * 20)


class Record(NamedTuple):
    lang: str
    handed_over: bool
    characters: int
    pages_read: int
    cpu_seconds: float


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
        print(f"Within {budget:,} characters:")
        await measure(questions, options, budget)


async def measure(questions, options, budget):
    model, records = ScriptedModel(), []
    async with (
        Web().serving() as site,
        model.serving() as upstream,
        sidecar(upstream, site.url, options, budget) as proxy,
    ):

        async def search(text, pages):
            site.will_find(pages)
            await chat(proxy.session, proxy.url + Chat.path, "m", text)
            return model.handed.replace(text, "")  # the evidence may repeat the query

        await search("When is high water?", [WARM_UP] * 5)  # starts the worker processes
        cpu = proxy.cpu_seconds()
        for question in questions:
            site.reads, before = 0, cpu
            handed = await search(question.question, question.pages)
            cpu = proxy.cpu_seconds()
            found = question.is_answered_in(REFERENCES.sub(" ", handed))
            records.append(Record(question.lang, found, len(handed), site.reads, cpu - before))
            if options.verbose:
                print(f"{'found' if found else 'MISSED'} {question.answers}: {question.question}\n{handed}\n")

    groups = {lang: [r for r in records if r.lang == lang] for lang in sorted({r.lang for r in records})}
    if len(groups) > 1:
        groups["all"] = records
    head = ["Language", "Answer handed over", "Characters, mean", "Most", "Pages read", "CPU a search"]
    print_table(head, [[name, *summary(group)] for name, group in groups.items()])


def summary(records):
    return [
        share(record.handed_over for record in records),
        f"{mean(record.characters for record in records):,.0f}",
        f"{max(record.characters for record in records):,}",
        f"{mean(record.pages_read for record in records):.1f}",
        f"{mean(record.cpu_seconds for record in records) * 1000:.1f} ms",
    ]
