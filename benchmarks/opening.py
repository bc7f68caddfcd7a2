"""Opening a file: each format through each interface, at a tenth of the usual size and at ten times it."""

import asyncio
import secrets
import time
from functools import partial

from benchmarks.cases import Case
from benchmarks.client import WrongAnswer
from benchmarks.dialects import DIALECTS
from benchmarks.files import QUESTION, WRITERS
from benchmarks.pages import FACT
from benchmarks.process import SIDECAR
from benchmarks.report import Figure
from benchmarks.script import Script
from benchmarks.servers import READ_PAGES

PAGE_COUNTS = (3, 30, 300)
SETTINGS = READ_PAGES | {"mcp": True, "integrations": {"search": {"cache_ttl_s": 0}}}


def new_url(proxy, format, count):
    return f"{proxy.bench.backend.url}/files/{format}/{count}/{secrets.token_hex(6)}"


async def through_api(proxy, arguments, api="chat"):
    exchange = await proxy.ask(Script(api=api, tokens=3, fetch=arguments, needs_pages=True))
    proxy.check([exchange])
    return exchange.duration


async def through_mcp(proxy, arguments):
    # The stand-in is on a private host, whose pages open over MCP only after a search has returned them.
    await call_tool(proxy, "web_search", {"query": f"find {arguments['url'].encode().hex(' ')}"})
    started = time.perf_counter()
    check(await call_tool(proxy, "web_fetch", arguments))
    return time.perf_counter() - started


async def call_tool(proxy, name, arguments):
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"Accept": "application/json, text/event-stream"}
    async with proxy.session.post(f"{proxy.url}/_sidecar/mcp", json=body, headers=headers) as reply:
        return await reply.read()


async def through_command(proxy, arguments):
    command = [SIDECAR, "fetch", arguments["url"], "--config", proxy.folder / "sidecar.yaml"]
    command += ["--data-dir", proxy.folder / "data", *(["--question", QUESTION] * ("question" in arguments))]
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    check((await process.communicate())[0])
    return time.perf_counter() - started


def check(evidence):
    if FACT not in evidence:
        raise WrongAnswer(f"the last page's sentence is not in {evidence[:700]!r}")


async def open_each_size(proxy, format, through, by_anchor):
    def arguments(count):
        url = new_url(proxy, format, count)
        return {"url": f"{url}#page-{count}"} if by_anchor else {"url": url, "question": QUESTION}

    for count in PAGE_COUNTS:  # the stand-in makes each file once, and the sidecar starts a worker
        await through_api(proxy, arguments(count))
    return [await through(proxy, arguments(count)) for count in PAGE_COUNTS]


def case(format, interface, through, by_anchor=False):
    work = "a part from an anchor" if by_anchor else "a question"
    figures = [Figure(f"{format} of {count} pages, {work}, {interface}", "ms") for count in PAGE_COUNTS]
    measure = partial(open_each_size, format=format, through=through, by_anchor=by_anchor)
    name = f"{'part' if by_anchor else format}-{interface}"
    return Case(name, measure, figures, ("sidecar",), SETTINGS)


OTHER_INTERFACES = {"mcp": through_mcp, "command": through_command}
OPENING = [
    *(
        case(format, *interface)
        for format in WRITERS
        for interface in ({"chat": through_api} | OTHER_INTERFACES).items()
    ),
    *(case("html", api, partial(through_api, api=api), by_anchor=True) for api in DIALECTS),
    *(case("html", *interface, by_anchor=True) for interface in OTHER_INTERFACES.items()),
]
