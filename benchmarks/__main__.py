"""Measure the sidecar beside a bare relay and its peers. benchmarks/README.md has the method."""

import argparse
import asyncio
import contextlib
import os
import platform
import shlex
import signal
import sys
from collections import defaultdict
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from statistics import median

import uvloop

from benchmarks import report
from benchmarks.cases import MAIN, SIZES
from benchmarks.client import WrongAnswer
from benchmarks.opening import OPENING
from benchmarks.process import clean_up_on_sigterm, program_of
from benchmarks.script import Script
from benchmarks.servers import open_bench
from benchmarks.wide import WIDE
from tests.real import parts

GROUPS = {"main": MAIN, "sizes": SIZES, "files": OPENING, "wide": WIDE}
CASES = [case for group in GROUPS.values() for case in group]


async def warm_up(proxy):
    scripts = [Script(stream=stream, searches=n) for stream in (True, False) for n in (0, 1) for _ in range(5)]
    proxy.check(await asyncio.gather(*map(proxy.ask, scripts)))


async def measure(case, proxies, rounds):
    """Each round measures every proxy, in turning order, so that the machine's drift falls on all alike."""
    samples = {figure: defaultdict(list) for figure in case.figures}
    for _ in range(1 if case.once else rounds):
        for proxy in proxies:
            for figure, value in zip(case.figures, await case.measure(proxy), strict=True):
                samples[figure][proxy.name].append(value)
        proxies = [*proxies[1:], proxies[0]]
    for figure, by_proxy in samples.items():
        ranges = (f"{name} {figure.show(min(got))} to {figure.show(max(got))}" for name, got in by_proxy.items())
        print(f"{case.name}: {', '.join(ranges)}", file=sys.stderr)
    return {figure: {name: median(got) for name, got in samples[figure].items()} for figure in samples}


async def run_case(case, bench, peers, options):
    """The sidecars and the relay start anew for each case, so that no case depends on those before it."""
    ours = [bench.sidecar(settings=case.settings), bench.relay()]
    if options.baseline:
        ours.append(bench.sidecar(settings=case.settings, name="baseline", checkout=options.baseline))
    proxies = [proxy for proxy in ours + peers if proxy.name in case.only or not case.only]
    async with contextlib.AsyncExitStack() as stack:
        for proxy in proxies:
            if proxy in ours:
                stack.push_async_callback(proxy.stop)
                await proxy.start()
                await warm_up(proxy)
        if options.profile:
            await stack.enter_async_context(profiling(proxies[0], options.profile))
        return await measure(case, proxies, options.rounds)


@contextlib.asynccontextmanager
async def profiling(proxy, path):
    form = "flamegraph" if path.suffix == ".svg" else "raw"
    command = [parts.python_part("py-spy", "py-spy") / "py-spy", "record", "--nonblocking", "--rate=500"]
    command += [f"--pid={proxy.process.pid}", f"--format={form}", f"--output={path}"]
    profiler = await asyncio.create_subprocess_exec(*command, stdout=sys.stderr)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            profiler.send_signal(signal.SIGINT)
        await profiler.wait()


async def run(cases, options):
    """Gives the figures, and the names of the cases that got a wrong answer."""
    results, failed = {}, []
    async with open_bench() as bench:
        peers = [bench.litellm(), bench.vllm_router(), bench.nginx()] if options.peers else []
        peers = [peer for peer in peers if any(peer.name in case.only or not case.only for case in cases)]
        for peer in peers:
            await warm_up(await bench.start(peer))
        for case in cases:
            try:
                results |= await run_case(case, bench, peers, options)
            except WrongAnswer as error:
                print(f"{case.name} FAILED: {error}", file=sys.stderr)
                failed.append(case.name)
    return results, failed


def main():
    listing = " ".join(f"{group}: {', '.join(case.name for case in cases)}." for group, cases in GROUPS.items())
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=listing)
    parser.add_argument("--peers", action="store_true", help="add LiteLLM, vllm-router and nginx")
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="add the sidecar of another checkout")
    parser.add_argument("--only", nargs="+", default=["main"], metavar="NAME", help="groups, cases or 'pages-*'")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="default: 3")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write the main figures as an SVG")
    parser.add_argument("--profile", type=Path, metavar="FILE", help="py-spy's stacks of one case; .svg for a graph")
    options = parser.parse_args()

    cases = []
    for name in options.only:
        chosen = GROUPS.get(name) or [case for case in CASES if fnmatch(case.name, name)]
        cases += chosen or parser.error(f"no case is named {name}: --help lists them")
    if options.profile and len(cases) > 1:
        parser.error("--profile takes one case: choose it with --only")
    if options.baseline:
        options.baseline = options.baseline.resolve()
        if not program_of(options.baseline).exists():
            parser.error(f"there is no {program_of(options.baseline)}: install that checkout first")

    clean_up_on_sigterm()
    results, failed = uvloop.run(run(cases, options))
    print(report.table(results))
    print(
        f"\nFrom `{shlex.join([*parser.prog.split(), *sys.argv[1:]])}` on {os.cpu_count()} {platform.machine()} cores, "
        f"with Python {platform.python_version()} and aiohttp {version('aiohttp')}."
    )
    if options.chart:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
        options.chart.write_text(report.chart(results))
    if failed:
        sys.exit(f"Wrong answers, and so no figures: {', '.join(failed)}")


if __name__ == "__main__":
    main()
