"""Time questions through the real proxy, up to the model's prompt. benchmarks/README.md has the method."""

import argparse
import asyncio
import random
import sys
from pathlib import Path
from statistics import mean, median, quantiles
from typing import NamedTuple

from benchmarks.page_wait.contenders import BASELINE, OPEN_WEBUI, OURS, PATIENT, contenders
from benchmarks.page_wait.delays import ENGINE_S, page_delays
from benchmarks.page_wait.simulation import PAGE_WAIT_S, is_handed_over, simulate
from benchmarks.page_wait.standins import StandIns, Trial
from benchmarks.process import clean_up_on_sigterm, program_of
from benchmarks.report import TIMES
from evals import dataset, real_pages
from evals.evidence import WARM_UP
from evals.harness import print_table

NEWS, REAL_PAGES = "news", "real pages"
HALVES = {"tuning": slice(0, None, 2), "held-out": slice(1, None, 2), "both": slice(None)}
LATE_READS_S = 2  # their parsing counts too


class Figures(NamedTuple):
    seconds: list[float]  # to the model's prompt
    ratios: list[float]  # to the wait for the engine and all the pages
    answers: float
    characters: float  # of evidence, which shows that a contender has really read its pages
    cpu_seconds: float  # for one search

    @property
    def page_wait(self):
        return median(self.seconds) - ENGINE_S


async def run_trials(contender, trials, standins, at_once):
    """Gives the CPU seconds that they took."""
    waiting = iter(trials)

    async def keep_asking():
        for trial in waiting:
            await standins.run(trial, ask)

    async with contender(standins.url) as (ask, cpu_seconds):
        for harbour in ("Dover", "Brest"):  # these start the workers
            await standins.run(Trial(f"When is high water at {harbour}?", [WARM_UP] * 5, [0] * 5), ask)
        before = cpu_seconds()
        await asyncio.gather(*(keep_asking() for _ in range(at_once)))
        await asyncio.sleep(LATE_READS_S)
        return cpu_seconds() - before


async def measure(contender, questions, standins, at_once, draws):
    """Each contender meets the same delays. It starts anew for each draw, or its cache would know the queries."""
    trials, used = [], 0
    for draw in range(draws):
        drawn = [Trial(q.query, q.pages, page_delays(random.Random(f"{q.id} {draw}"), len(q.pages))) for q in questions]
        used += await run_trials(contender, drawn, standins, at_once)
        trials += drawn
    return Figures(
        [trial.seconds for trial in trials],
        [trial.seconds / (ENGINE_S + min(max(trial.delays), PAGE_WAIT_S)) for trial in trials],
        mean(map(is_handed_over, questions * draws, (trial.evidence for trial in trials))),
        mean(len(trial.evidence) for trial in trials),
        used / len(trials),
    )


def row(label, figures):
    return [
        label,
        f"{median(figures.seconds):.2f} s",
        f"{quantiles(figures.seconds, n=10, method='inclusive')[-1]:.2f} s",
        f"{median(figures.ratios):.2f}{TIMES}",
        f"{max(figures.ratios):.2f}{TIMES}",
        f"{figures.answers:.1%}",
        f"{figures.characters:,.0f}",
        f"{figures.cpu_seconds * 1000:,.0f} ms",
        f"{1 / figures.cpu_seconds:.3g}",
    ]


def targets(name, results):
    """Each is a label, our figure, and the most that it may be."""
    ours = results[OURS]
    yield "the worst time, over the wait for the engine and all the pages", max(ours.ratios), 1.1
    yield "points of answers lost to the early stop", 100 * (results[PATIENT].answers - ours.answers), 2
    if name == NEWS:
        for other in sorted(results.keys() & {PATIENT, BASELINE}):
            yield f"the median wait for pages, over `{other}`", ours.page_wait / results[other].page_wait, 0.6
    if peer := results.get(OPEN_WEBUI):
        yield "the median time, over Open WebUI's", median(ours.seconds) / median(peer.seconds), 1 / 5
        yield "the CPU, over Open WebUI's", ours.cpu_seconds / peer.cpu_seconds, 1 / 200
        yield "points of answers fewer than Open WebUI's", 100 * (peer.answers - ours.answers), 0


async def run(sets, options):
    head = ["To the prompt, median", "9 in 10", "Over the engine and all pages, median", "Worst", "Answer handed over"]
    head += ["Characters", "CPU a search", "Searches a second on one core"]
    async with StandIns().serving() as standins:
        for name, questions in sets.items():
            results = {}
            for label, contender in contenders(options).items():
                at_once = 1 if label == OPEN_WEBUI else options.at_once  # its questions would wait for each other
                results[label] = await measure(contender, questions, standins, at_once, options.draws)
                print(*row(label, results[label]), sep=", ", file=sys.stderr)
            print_table([f"{name}, {len(questions)} questions", *head], [row(*result) for result in results.items()])
            rows = [
                [label, f"{figure:.3g}", f"{most:.3g}", "met" if figure <= most else "not met"]
                for label, figure, most in targets(name, results)
            ]
            print_table(["Target", "The sidecar", "At most", ""], rows)


def choose(questions, options):
    """The stand-ins know a question by its query, so no two may share one."""
    distinct = list({question.query: question for question in questions}.values())[HALVES[options.half]]
    return random.Random(0).sample(distinct, len(distinct))[: options.questions]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.page_wait", description=__doc__)
    parser.add_argument("--news", type=Path, metavar="FILE", help="questions and pages, as evals.make_data writes")
    parser.add_argument("--pages", type=Path, nargs=2, metavar=("QUESTIONS", "FOLDER"), help="real pages")
    parser.add_argument("--half", choices=HALVES, default="both", help="the early stop was tuned on one half")
    parser.add_argument("--questions", type=int, metavar="N", help="ask only so many of each set, and at least two")
    parser.add_argument("--at-once", type=int, default=1, choices=range(1, 100), metavar="N", help="default: 1")
    parser.add_argument("--draws", type=int, default=1, choices=range(1, 100), metavar="N", help="sets of delays")
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="add the sidecar of another checkout")
    parser.add_argument("--peers", action="store_true", help="add Open WebUI's own search")
    parser.add_argument("--simulate", action="store_true", help="try the early stop on many delays, with no servers")
    options = parser.parse_args()

    if options.baseline and not program_of(options.baseline).exists():
        parser.error(f"there is no {program_of(options.baseline)}: install that checkout first")
    sets = {}
    try:
        if options.news:
            sets[NEWS] = choose(dataset.load(options.news), options)
        if options.pages:
            sets[REAL_PAGES] = choose(real_pages.load(*options.pages), options)
    except (OSError, EOFError, ValueError) as error:
        parser.error(f"the questions cannot be read: {error}")
    if not sets or any(len(questions) < 2 for questions in sets.values()):
        parser.error("give --news or --pages, with at least two questions")
    if options.simulate:
        simulate(sets)
    else:
        clean_up_on_sigterm()
        asyncio.run(run(sets, options))


if __name__ == "__main__":
    main()
