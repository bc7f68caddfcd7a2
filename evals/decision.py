"""With a real model: does it search when it should, and only then?"""

import asyncio
import tomllib
from pathlib import Path

from evals.dataset import Page
from evals.harness import chat, print_table, share, sidecar
from evals.meter import Meter
from evals.web import Web

HALVES = tomllib.loads(Path(__file__).with_name("messages.toml").read_text())
RESULT = Page("Result", "Nothing new.", "Nothing new.")


def messages(half):
    """Pairs of a message and whether it needs a search. The kinds alternate, so any even count is balanced."""
    pairs = zip(HALVES[half]["search"], HALVES[half]["answer"], strict=True)
    return [entry for search, answer in pairs for entry in ((search, True), (answer, False))]


async def run(options):
    records = []
    async with (
        Web().serving() as site,
        Meter(options.upstream).serving() as meter,
        sidecar(meter.url, site.url, options) as proxy,
    ):
        await decide(proxy, site, "Hello", options)  # shows the sidecar whether the model's template has tools
        for text, needed in messages(options.decision)[: options.questions]:
            searched, outcome = await decide(proxy, site, text, options)
            print(f"{'right' if searched == needed else 'WRONG'}: {text!r}: {outcome}", flush=True)
            records.append((needed, searched == needed))
    row = [
        share(right for _, right in records),
        share(right for needed, right in records if needed),
        share(right for needed, right in records if not needed),
    ]
    print_table(["Decided rightly", "Searched where needed", "Answered where not"], [row])


async def decide(proxy, site, text, options):
    """Whether a query reached the engine, and what to show. Hangs up at the query: the answer does not matter."""
    site.will_find([RESULT])
    url = f"{proxy.url}/v1/chat/completions"
    asking = asyncio.create_task(chat(proxy.session, url, options.model, text, max_tokens=options.max_tokens))
    searching = asyncio.create_task(site.searched.wait())
    await asyncio.wait([asking, searching], return_when=asyncio.FIRST_COMPLETED)
    searching.cancel()
    if not site.searched.is_set():
        return False, repr(asking.result()["choices"][0]["message"]["content"])
    asking.cancel()
    await asyncio.sleep(0.2)  # so that a second query of this round is not counted for the next message
    return True, "searched"
