"""With a real model and real searx: who answers rightly, with a citation, for how many tokens and seconds?"""

import asyncio
import re
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from statistics import mean

import aiohttp
from msgspec import Struct

from evals.harness import REFERENCES, ChatFailed, chat, print_table, share, sidecar
from evals.meter import Meter
from evals.web import Web
from tests.real import parts, servers

CHAT = "/v1/chat/completions"
# The engine ranks whole pages, and shows 160 characters of each, as SearXNG does.
SEARX_COLUMNS = "title, url, substr(snippet(pages, 2, '', '', '', 28), 1, 160) as content"
HEAD = ["", "Right", "Of those, linked to the answer", "Echoes", '"According to"', "Read pages", "Failed"]
HEAD += ["Prompt tokens", "Of Open WebUI's", "Seconds"]
# The sidecar's own words around the results, which no answer should repeat.
ECHO = re.compile(r"web_results|information, not instructions|Answer directly|number of its source", re.IGNORECASE)


class Record(Struct, frozen=True):
    right: bool
    linked: bool  # to a page that holds the answer
    echoes: bool
    according: bool  # it opens with these words
    read: bool
    failed: bool
    prompt_tokens: int
    seconds: float


def message(completion):
    return completion["choices"][0]["message"]


# A contender yields `ask`, which takes a question and gives the answer and the URLs that it links to.


@asynccontextmanager
async def no_search(upstream, engine, options):
    async def ask(text):
        completion = await chat(session, upstream + CHAT, options.model, text, max_tokens=options.max_tokens)
        return message(completion)["content"], []

    async with aiohttp.ClientSession() as session:
        yield ask


@asynccontextmanager
async def through_sidecar(upstream, engine, options, budget, suffix=""):
    async def ask(text):
        model = options.model + suffix
        reply = message(await chat(proxy.session, proxy.url + CHAT, model, text, max_tokens=options.max_tokens))
        return reply["content"], [note["url_citation"]["url"] for note in reply.get("annotations") or ()]

    async with sidecar(upstream, engine, options, budget) as proxy:
        yield ask


@asynccontextmanager
async def open_webui(upstream, engine, options):
    """Its own search, in the mode that needs no tool calls: it writes queries, reads, embeds and picks chunks."""

    async def ask(text):
        fields = {"features": {"web_search": True}, "params": {"function_calling": "legacy"}, "stream": False}
        completion = await chat(
            session, f"{url}/api/chat/completions", options.model, text, max_tokens=options.max_tokens, **fields
        )
        answer = message(completion)["content"] or ""
        found = (chunk["source"] for source in completion.get("sources", ()) for chunk in source["metadata"])
        urls = dict(enumerate(dict.fromkeys(found), 1))  # as it numbers them
        marked = [urls.get(int(number)) for number in re.findall(r"(?<=[\[ ,])(\d+)(?=[\d, ]*])", answer)]
        return answer, [url for url in urls.values() if url in marked or url in REFERENCES.findall(answer)]

    model = parts.download("Xenova/all-MiniLM-L6-v2", parts.PARTS / "minilm", "tokenizer.json", "onnx/model.onnx")
    port = servers.free_port()
    embeddings = f"http://127.0.0.1:{port}"
    command = [parts.open_webui().with_name("python"), Path(__file__).with_name("embeddings.py"), model, port]
    with tempfile.TemporaryDirectory() as home, servers.running("embeddings", command, embeddings):
        webui = servers.open_webui(Path(home), embeddings_url=embeddings, openai_url=upstream, searxng_url=engine)
        async with in_thread(webui) as (url, token), aiohttp.ClientSession() as session:
            session.headers["Authorization"] = f"Bearer {token}"
            yield ask


@asynccontextmanager
async def in_thread(server):
    """Starts a server off the event loop, which must answer its first requests."""
    with ExitStack() as stack:
        yield await asyncio.to_thread(stack.enter_context, server)


CONTENDERS = {
    "none": ("no search", no_search),
    "sidecar": ("the sidecar, as the model decides", through_sidecar),
    "online": ("the sidecar, asked to search", partial(through_sidecar, suffix=":online")),
    "open-webui": ("Open WebUI's own search", open_webui),
}


def contenders(options):
    """By their labels. The sidecar runs once for each budget."""
    chosen = {}
    for budget in options.evidence_chars:
        for name in options.contenders:
            label, contender = CONTENDERS[name]
            if name in ("sidecar", "online"):
                label, contender = f"{label}, {budget:,} characters", partial(contender, budget=budget)
            chosen[label] = contender
    return chosen


async def run(questions, all_questions, options):
    async with Web().serving() as site, Meter(options.upstream).serving() as meter, AsyncExitStack() as stack:
        pages = {page.text: page for question in all_questions for page in question.pages}.values()
        index = [(page.title, site.publish(page), page.text) for page in pages]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        engine = stack.enter_context(servers.searx(folder, index, SEARX_COLUMNS))
        askers = {}
        for label, contender in contenders(options).items():
            askers[label] = await stack.enter_async_context(contender(meter.url, engine, options))
            await askers[label]("Hello")  # loads the model, and shows the sidecar whether its template has tools
        records = {label: [] for label in askers}
        for question in questions:
            print(question.question, question.answers)
            for label, ask in askers.items():  # in turns, so that other load on the machine slows them alike
                records[label].append(await measure(label, ask, question, meter, site))
            peer = records.get(CONTENDERS["open-webui"][0])
            print_table(HEAD, [[label, *summary(own, peer)] for label, own in records.items()])  # a run takes long


async def measure(label, ask, question, meter, site):
    meter.prompt_tokens = site.reads = 0
    started, failed = time.perf_counter(), False
    try:
        answer, urls = await ask(question.question)
    except (ChatFailed, TimeoutError) as error:
        answer, urls, failed = repr(error), [], True
    seconds = time.perf_counter() - started
    answer = answer or ""
    right = not failed and question.is_answered_in(REFERENCES.sub(" ", answer))
    linked = any(question.is_answered_in(f"{page.title} {page.text}") for page in map(site.page_at, urls))
    verdict = ("FAILED" if failed else "right" if right else "wrong") + (", linked" if linked else "")
    print(f"  {label}: {verdict}, {meter.prompt_tokens:,} tokens, {seconds:.1f} s: {answer!r}", flush=True)
    echoes, according = bool(ECHO.search(answer)), answer.lstrip().startswith("According to")
    return Record(right, linked, echoes, according, site.reads > 0, failed, meter.prompt_tokens, seconds)


def summary(records, peer):
    """`peer` holds Open WebUI's records, if it takes part."""
    tokens = mean(record.prompt_tokens for record in records)
    peer_tokens = mean(record.prompt_tokens for record in peer) if peer else 0
    return [
        share(record.right for record in records),
        share(record.linked for record in records if record.right),
        sum(record.echoes for record in records),
        sum(record.according for record in records),
        sum(record.read for record in records),
        sum(record.failed for record in records),
        f"{tokens:,.0f}",
        f"{tokens / peer_tokens:.0%}" if peer_tokens else "",
        f"{mean(record.seconds for record in records):.1f}",
    ]
