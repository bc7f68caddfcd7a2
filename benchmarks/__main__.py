"""Measure the installed sidecar beside a bare relay and its peers. docs/performance.md has the method."""

import argparse
import asyncio
import os
import platform
import sys
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import report
from benchmarks.cases import MAIN
from benchmarks.script import Script
from benchmarks.servers import open_bench
from benchmarks.wide import WIDE

GROUPS = {
    "main": MAIN,
    "wide": WIDE,
    **{stem: [case for case in WIDE if case.name.startswith(stem)] for stem in ("shape", "large")},
    **{case.name: [case] for case in MAIN + WIDE},
}


async def warm_up(proxy):
    scripts = [Script(stream=stream, searches=n) for stream in (True, False) for n in (0, 1) for _ in range(5)]
    proxy.check(await asyncio.gather(*map(proxy.ask, scripts)))


async def run_case(case, proxies, rounds):
    """Each round measures every proxy, in turning order, so that the machine's drift falls on all alike."""
    proxies = [proxy for proxy in proxies if proxy.name in case.only or not case.only]
    samples = {figure: defaultdict(list) for figure in case.figures}
    for _ in range(1 if case.once else rounds):
        for proxy in proxies:
            if case.fresh:
                await proxy.stop()
                await proxy.start()
                await warm_up(proxy)
            for figure, value in zip(case.figures, await case.measure(proxy), strict=True):
                samples[figure][proxy.name].append(value)
        proxies.append(proxies.pop(0))
    for figure, by_proxy in samples.items():
        ranges = (f"{name} {figure.show(min(got))} to {figure.show(max(got))}" for name, got in by_proxy.items())
        print(f"{case.name}: {', '.join(ranges)}", file=sys.stderr)
    return {figure: {name: median(got) for name, got in samples[figure].items()} for figure in samples}


async def run(cases, rounds, peers):
    async with open_bench() as bench:
        proxies = [bench.sidecar(), bench.relay()]
        if peers:
            proxies += [bench.litellm(), bench.vllm_router(), bench.nginx()]
        for proxy in proxies:
            await warm_up(await bench.start(proxy))
            print(f"{proxy.name} is process {proxy.process.pid}", file=sys.stderr)
        results = {}
        for case in cases:
            results |= await run_case(case, proxies, rounds)
        return results, [proxy.name for proxy in proxies]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=" ".join(GROUPS))
    parser.add_argument("--peers", action="store_true", help="add LiteLLM, vllm-router and nginx")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=["main"], metavar="NAME", help="see below")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="default: 3")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the main figures as an SVG")
    options = parser.parse_args()

    cases = [case for name in options.only for case in GROUPS[name]]
    results, names = uvloop.run(run(cases, options.rounds, options.peers))
    print(report.table(results, names))
    print(
        f"\nFrom `{' '.join([parser.prog, *sys.argv[1:]])}` on {os.cpu_count()} {platform.machine()} cores, "
        f"with Python {platform.python_version()} and aiohttp {version('aiohttp')}."
    )
    if options.chart:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(report.chart(results))


if __name__ == "__main__":
    main()
