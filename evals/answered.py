"""The figures that need a model: each question goes through a real sidecar, once in each setting."""

import os
import sys
from contextlib import AsyncExitStack, asynccontextmanager

import aiohttp
from aiohttp.test_utils import TestServer

from evals.web import BASELINE_TEXT, PROVIDER_TEXT, Web
from sidecar import jsonio
from sidecar.app import create_app
from sidecar.config import Settings
from sidecar.retrieval.citations import find_urls
from sidecar.services import SERVICES

SETTINGS = {
    "no search": (0, {"enabled": False}),
    "first 400 characters": (BASELINE_TEXT, {}),
    "best passages": (PROVIDER_TEXT, {}),
    "best passages and reading": (PROVIDER_TEXT, {"read_pages": True}),
}


async def measure(sites, questions, options, folder):
    """Each question's records are saved as it ends, so a run that is cut short can be reported or resumed."""
    saved = options.save or folder / "answers.jsonl"
    saved.touch()
    records = [jsonio.loads(line) for line in saved.read_bytes().splitlines()]
    done = {record["question"] for record in records}
    async with AsyncExitStack() as stack:
        askers = {
            name: await stack.enter_async_context(_sidecar(Web(sites, length), search, options, folder / name))
            for name, (length, search) in SETTINGS.items()
        }
        for question in [q for q in questions[: options.limit] if q.ask not in done]:
            print(question.ask, file=sys.stderr)
            batch = [{"setting": name, **await ask(question)} for name, ask in askers.items()]
            with saved.open("ab") as file:
                file.writelines(jsonio.dumps(record) + b"\n" for record in batch)
            records += batch
    asked = {question.ask for question in questions[: options.limit]}
    return _table([record for record in records if record["question"] in asked])


@asynccontextmanager
async def _sidecar(web, search, options, folder):
    async with web.serving():
        provider = {"type": "searxng", "url": f"http://127.0.0.1:{web.port}"}
        settings = Settings(
            upstream=options.upstream,
            web_search={"max_results": options.results, **search},
            integrations={"search": {"cache_ttl_s": 0, "providers": {"web": provider}}},
        )
        app = create_app(settings, data_dir=folder)
        key = os.environ.get("OPENAI_API_KEY")
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        async with (
            TestServer(app) as server,
            web.reader(app[SERVICES].store, app[SERVICES].metrics) as app[SERVICES].pages,
            aiohttp.ClientSession(server.make_url("/"), headers=headers, timeout=aiohttp.ClientTimeout()) as client,
        ):
            yield lambda question: _ask(client, web, question, options)


async def _ask(client, web, question, options):
    web.searches = web.reads = 0
    body = {
        "model": options.model,
        "messages": [{"role": "user", "content": question.ask}],
        "temperature": 0,
        "max_tokens": options.max_tokens,
    }
    async with client.post("/v1/chat/completions", json=body) as response:
        if not response.ok:
            raise SystemExit(f"The model server answered {response.status}: {await response.text()}")
        completion = await response.json()
    message = completion["choices"][0]["message"]
    answer = message["content"] or ""
    cited_at = {note["url_citation"]["start_index"] for note in message.get("annotations") or []}
    return {
        "question": question.ask,
        "answer": answer,
        "correct": question.is_answered_in(answer),
        "cited": bool(cited_at),
        "invented": len({link.url for link in find_urls(answer) if link.start not in cited_at}),
        "searched": web.searches > 0,
        "read": web.reads > 0,
        "prompt_tokens": completion.get("usage", {}).get("prompt_tokens", 0),
    }


def _table(records):
    yield [
        "Setting",
        "Correct",
        "Checked citation",
        "Searched",
        "Read a page",
        "Invented URLs",
        "Mean prompt tokens",
    ]
    for name in SETTINGS:
        own = [record for record in records if record["setting"] == name]
        shares = [f"{sum(r[key] for r in own)}/{len(own)}" for key in ("correct", "cited", "searched", "read")]
        tokens = sum(record["prompt_tokens"] for record in own) // len(own)
        yield [name, *shares, sum(record["invented"] for record in own), tokens]
