import asyncio
import re

from prometheus_client.parser import text_string_to_metric_families

from tests.cli.conftest import announced

LIT = {
    ("sidecar_searches_total", "status", "success"),
    ("sidecar_searches_total", "status", "cached"),
    ("sidecar_searches_total", "status", "blocked"),
    ("sidecar_searches_total", "provider", "broken"),
    ("sidecar_provider_quota_remaining", "provider", "metered"),
    ("sidecar_page_reads_total", "status", "blocked"),
    ("sidecar_fallbacks_total", "reason", "round_limit"),
    ("sidecar_strategies_total", "strategy", "prompted"),
    ("sidecar_citations_total", "verdict", "found"),
    ("sidecar_citations_total", "verdict", "invented"),
    ("sidecar_tokens_total", "searched", "true"),
    ("sidecar_tokens_total", "searched", "false"),
    ("sidecar_requests_total", "outcome", "upstream_error"),
    ("sidecar_requests_total", "model", "demo-no-tools"),
}


async def test_the_demo_answers_from_a_search_whatever_proxy_is_set(launch, closed_url):
    process = await launch("demo", HTTP_PROXY=closed_url, SIDECAR_PORT="tcp://10.0.0.1:80")
    printed, errors = (stream.decode() for stream in await process.communicate())
    assert (process.returncode, errors) == (0, "")
    assert "stand-ins" in printed and "🔎 web_search: What is the latest Zorblax release" in printed
    assert re.search(r"Sources\n.*Zorblax 7.3 released  http://127.0.0.1:\d+/releases/7.3", printed)
    assert "half the memory" in printed  # which only the page says


async def test_its_traffic_moves_every_metric(launch, http):
    process = await launch("demo", "--traffic", "--log-level", "error")
    _, _, admin = await announced(process)
    seen, names, moved = set(), set(), set()
    async with asyncio.timeout(30):
        while not seen >= LIT:
            await asyncio.sleep(0.1)
            for family in text_string_to_metric_families(await (await http.get(f"{admin}/metrics")).text()):
                names.add(family.name)
                for sample in family.samples:
                    if sample.value and not sample.name.endswith("_created"):
                        moved.add(family.name)
                        seen |= {(sample.name, *label) for label in sample.labels.items()}
    still = {name for name in names - moved if name.startswith("sidecar_") and not name.endswith("_created")}
    assert still == {"sidecar_log_lines_lost"}  # only a broken log moves it
    process.terminate()
    assert await process.wait() == 0
