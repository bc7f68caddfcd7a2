"""The benchmarks' own rules. A wrong one would pass a leak, or flatter the early stop."""

import itertools
import math

import pytest

from benchmarks.page_wait.simulation import Outcome, wait
from benchmarks.soak import has_levelled_off
from sidecar.retrieval.pages.reader import SHORTEST_WAIT_S


@pytest.mark.parametrize(
    ("memory", "is_level"),
    [
        ([150, 190, 220, 240, 240, 242, 241, 243, 242, 243], True),
        ([150, 190, 220, 240, 240, 242, 241, 243, 300, 243], True),
        ([150, 190, 220, 240, 250, 260, 270, 280, 290, 300], False),
    ],
)
def test_memory_may_rise_only_while_the_caches_fill(memory, is_level):
    assert has_levelled_off(memory) is is_level


@pytest.mark.parametrize(
    ("delays", "early", "patient"),
    [
        ([0.1, 1.5], (SHORTEST_WAIT_S, False), (1.5, True)),
        ([0.7, 30], (0.7, False), (2, False)),
        ([1.5, 0.1], (1.5, True), (1.5, True)),
        ([0.1, 0.2], (0.2, True), (0.2, True)),
    ],
)
def test_a_simulated_search_loses_the_answer_on_a_page_that_it_did_not_wait_for(delays, early, patient):
    """The first page seems to answer, but only the second does."""
    arrivals = [frozenset(pages) for count in range(3) for pages in itertools.combinations(range(2), count)]
    found = {pages: Outcome(SHORTEST_WAIT_S if 0 in pages else math.inf, 1 in pages) for pages in arrivals}
    assert (wait(found, delays, stops_early=True), wait(found, delays, stops_early=False)) == (early, patient)
