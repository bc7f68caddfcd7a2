"""With a real model and real searx: who answers rightly, with a citation, for how many tokens and seconds?"""

import asyncio
import re
import tempfile
import time
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import aiohttp
from msgspec import Struct
from msgspec.structs import replace

from evals.answer_log import PEER, AnswerLog, Link, Record
from evals.harness import REFERENCES, ChatFailed, chat, sidecar
from evals.meter import Meter
from evals.web import Web
from tests.real import parts, servers

CHAT = "/v1/chat/completions"
# The engine ranks whole pages, and shows 160 characters of each, as SearXNG does.
SEARX_COLUMNS = "title, url, substr(snippet(pages, 2, '', '', '', 28), 1, 160) as content"


class Reply(Struct, frozen=True):
    text: str = ""
    links: dict[str, str] = {}  # each URL, with the sentences that are quoted from it
    searched: bool = False


def message(completion):
    return completion["choices"][0]["message"]


# A contender yields `ask`, which takes a question and gives a Reply.


@asynccontextmanager
async def no_search(upstream, engine, options):
    async def ask(text):
        completion = await chat(session, upstream + CHAT, options.model, text, max_tokens=options.max_tokens)
        return Reply(message(completion)["content"] or "")

    async with aiohttp.ClientSession() as session:
        yield ask


@asynccontextmanager
async def through_sidecar(upstream, engine, options, budget, suffix=""):
    async def ask(text):
        model = options.model + suffix
        completion = await chat(proxy.session, proxy.url + CHAT, model, text, max_tokens=options.max_tokens)
        links = {}
        for note in message(completion).get("annotations") or ():
            url, quote = note["url_citation"]["url"], note["url_citation"].get("content", "")
            links[url] = f"{links.get(url, '')}\n{quote}".strip()
        return Reply(message(completion)["content"] or "", links, "search_results" in completion)

    async with sidecar(upstream, engine, options, budget) as proxy:
        yield ask


@asynccontextmanager
async def open_webui(upstream, engine, options, **settings):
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
        links = {url: "" for url in urls.values() if url in marked or url in REFERENCES.findall(answer)}
        return Reply(answer, links, bool(urls))

    model = parts.download("Xenova/all-MiniLM-L6-v2", parts.PARTS / "minilm", "tokenizer.json", "onnx/model.onnx")
    port = servers.free_port()
    embeddings = f"http://127.0.0.1:{port}"
    command = [parts.open_webui().with_name("python"), Path(__file__).with_name("embeddings.py"), model, port]
    with tempfile.TemporaryDirectory() as home, servers.running("embeddings", command, embeddings):
        webui = servers.open_webui(
            Path(home), embeddings_url=embeddings, openai_url=upstream, searxng_url=engine, **settings
        )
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
    "open-webui": (PEER, open_webui),
}


def contenders(options):
    """By their labels. The sidecar runs once for each budget."""
    chosen = {}
    for budget in options.evidence_chars:
        for name in options.contenders:
            label, contender = CONTENDERS[name]
            if name in ("sidecar", "online"):
                label, contender = f"{label}, evidence_chars {budget}", partial(contender, budget=budget)
            chosen[label] = contender
    return chosen


async def run(questions, all_questions, options):
    log = AnswerLog(options.answers)
    async with Web().serving() as site, Meter(options.upstream).serving() as meter, AsyncExitStack() as stack:
        pages = {page.text: page for question in all_questions for page in question.pages}.values()
        index = [(page.title, site.publish(page), page.text) for page in pages]
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        engine = stack.enter_context(servers.searx(folder, index, SEARX_COLUMNS))
        askers = {}
        for label, contender in contenders(options).items():
            if not all(log.has_answer(options.model, label, question) for question in questions):
                askers[label] = await stack.enter_async_context(contender(meter.url, engine, options))
                await askers[label]("Hello")  # loads the model, and shows the sidecar whether its template has tools
        for done, question in enumerate(questions, 1):
            print(f"{done}/{len(questions)}", question.question, question.answers)
            for label, ask in askers.items():  # in turns, so that other load on the machine slows them alike
                if not log.has_answer(options.model, label, question):
                    record = await measure(options.model, label, ask, question, meter, site)
                    log.add(record)
                    print(record, flush=True)
    log.print_scores()


async def measure(model, label, ask, question, meter, site):
    meter.reset()
    started, reply, error = time.perf_counter(), Reply(), ""
    try:
        reply = await ask(question.question)
    except (ChatFailed, TimeoutError, aiohttp.ClientError, LookupError, TypeError) as failure:
        error = repr(failure)  # the last two: a reply that is no completion must not end a run of hours
    seconds = time.perf_counter() - started

    links = []
    for url, quote in reply.links.items():
        page = site.page_at(url)
        links.append(Link(url, bool(page) and question.is_answered_in(f"{page.title} {page.text}"), quote))
    asked = replace(question, pages=[])
    return Record(
        model, label, asked, reply.text, links, reply.searched, error, meter.prompt_tokens, seconds, meter.rounds
    )
