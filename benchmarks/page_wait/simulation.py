"""The rule that stops the wait, tried on many more delays than a real run has time for.

Each question is ranked once for each set of its pages that could have arrived. Parsing takes no time here.
"""

import asyncio
import itertools
import random
from contextlib import suppress
from statistics import mean, median
from typing import NamedTuple

from benchmarks.page_wait.contenders import EVIDENCE_CHARS
from benchmarks.page_wait.delays import page_delays
from evals.harness import REFERENCES, print_table
from sidecar.config import WebSearch
from sidecar.evidence.sources import Sources
from sidecar.retrieval.pages.extract import Download, extract
from sidecar.retrieval.pages.formats import Refresh, Unreadable
from sidecar.retrieval.pages.reader import least_wait
from sidecar.retrieval.research import Research
from sidecar.types import Findings, Result

DRAWS = 400  # of the delays, for each question
PAGE_WAIT_S = WebSearch().page_wait_ms / 1000


class Outcome(NamedTuple):
    least_wait: float
    handed_over: bool


def is_handed_over(question, evidence):
    """The evidence may repeat the query, and has numbers of its own. Neither counts as the answer."""
    evidence = evidence.replace(question.query, "")
    return question.is_answered_in(REFERENCES.sub(" ", evidence) if hasattr(question, "answers") else evidence)


async def outcomes(question):
    """By the places of the pages that have arrived."""
    results, pages = [], {}
    for at, page in enumerate(question.pages):
        results.append(Result(page.title, f"https://site{at}.example/", page.snippet))
        with suppress(Unreadable, Refresh):
            pages[at] = extract(Download(page.body(), page.content_type, "", results[at].url))
    found = {}
    for count in range(len(results) + 1):
        for arrived in itertools.combinations(range(len(results)), count):
            research = Research(Findings("web", question.query, tuple(results)))
            await research.add_snippets()
            for at in sorted(pages.keys() & arrived):
                await research.add_page(at, pages[at])
            evidence = Sources().add(await research.findings(EVIDENCE_CHARS, ()), EVIDENCE_CHARS)
            found[frozenset(arrived)] = Outcome(
                least_wait(research.answering_pages()), is_handed_over(question, evidence.text())
            )
    return found


def wait(found, delays, stops_early):
    """How long the search waits, and whether it then hands over the answer."""
    longest = min(max(delays), PAGE_WAIT_S)

    def outcome_at(seconds):
        return found[frozenset(at for at, delay in enumerate(delays) if delay <= seconds)]

    chances = sorted({*delays, least_wait(1), least_wait(2)}) if stops_early else []
    seconds = next((each for each in chances if outcome_at(each).least_wait <= each < longest), longest)
    return seconds, outcome_at(seconds).handed_over


def simulate(sets):
    rows = []
    for name, questions in sets.items():
        dice, early, patient = random.Random(0), [], []
        for question in questions:
            found = asyncio.run(outcomes(question))
            for _ in range(DRAWS):
                delays = page_delays(dice, len(question.pages))
                early.append(wait(found, delays, stops_early=True))
                patient.append(wait(found, delays, stops_early=False))
        waits = [median(seconds for seconds, _ in runs) for runs in (patient, early)]
        answers = [mean(handed_over for _, handed_over in runs) for runs in (patient, early)]
        rows.append(
            [
                f"{name}, {len(questions)} questions",
                *(f"{seconds:.2f} s" for seconds in waits),
                f"{1 - waits[1] / waits[0]:.0%}",
                *(f"{share:.1%}" for share in answers),
                f"{100 * (answers[0] - answers[1]):.1f}",
            ]
        )
    head = ["Set", "Median wait for all pages", "With the early stop", "Cut"]
    print_table([*head, "Answers with all pages", "With the early stop", "Points lost"], rows)
