"""The real worker processes, with files that need too much memory."""

import asyncio
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from sidecar.evidence.page import Page
from sidecar.retrieval.pages.extract import Download
from sidecar.retrieval.pages.formats import Unreadable
from sidecar.retrieval.pages.workers import MAX_MEMORY, Workers
from tests.retrieval.pages.processes import children, new_workers

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits their memory")]

# A parser must open each of these tags again in every later paragraph.
UNCLOSED = "<p>" + "".join(f"<b id={number}>" for number in range(3000)) + "<p>Tide" * 3000
CROWDED = "<p>a" * 2_500_000


@pytest.fixture
async def parse():
    workers = Workers()
    yield lambda html, site="a": workers.extract(Download(html.encode(), "text/html", "", f"http://{site}/"), site)
    await workers.close()


async def test_all_workers_together_stay_inside_their_bound_and_the_next_page_is_read(parse):
    others, peak = children(), 0
    parsing = asyncio.gather(
        *(parse(html, site) for html in (UNCLOSED, CROWDED) for site in "abc"), return_exceptions=True
    )
    while not parsing.done():
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(worker.memory_info().rss for worker in new_workers(others)))
        await asyncio.sleep(0.01)
    assert 0 < peak < MAX_MEMORY
    assert all(isinstance(outcome, Page | Unreadable) for outcome in parsing.result())
    assert "too much memory" in str(parsing.result()[-1])
    assert (await parse("<p>Hello.")).passage(0).text == "Hello."


async def test_a_worker_that_runs_out_of_time_costs_only_its_own_page(parse):
    others = children()
    await parse("<p>Hello.")
    for worker in new_workers(others):
        worker.send_signal(signal.SIGPROF)  # as its timer would
    with pytest.raises(Unreadable, match="too long"):
        await parse("<p>Hello.")
    assert await parse("<p>Hello.")


async def test_a_page_too_large_for_a_usual_worker_is_read_whole(parse):
    rows = "".join(f"<p>Pier {number} <a href=/{number}>opened</a> in <i>1889</i>.</p>" for number in range(60_000))
    page = await parse(rows)
    assert "Pier 59999 opened" in page.passage(len(page) - 1).text
