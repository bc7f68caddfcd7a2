"""Puts the best passages in the order in which each adds the most to those before it.

Five reports of one event mostly say the same, and "soft, mixed or hard" needs a passage on each of the three.
"""

import heapq
import re
from collections import Counter
from collections.abc import Generator

from msgspec import Struct

from sidecar.evidence import weights
from sidecar.evidence.passages import Passage

NAME_CHARS = 40  # a passage with one new name or number in so many characters is as new as any

_NAME = re.compile(r"(?<=[^.!?\n] )[A-Z]\w+|\d+")


class Choice(Struct, frozen=True):
    """A passage that may be handed over, and after it the rest of its block of code."""

    passages: list[Passage]
    text: str  # of the first
    score: float
    term_scores: dict[int, float]  # by each term's place in the query


def most_varied_first(choices: list[Choice]) -> Generator[None, None, list[Choice]]:
    names = [set(_NAME.findall(choice.text)) for choice in choices]
    known_names: set[str] = set()
    term_uses: Counter[int] = Counter()

    def worth(number: int) -> float:
        choice = choices[number]
        new_terms = sum(score * 0.5 ** term_uses[term] for term, score in choice.term_scores.items())
        new_names = min(1, len(names[number] - known_names) * NAME_CHARS / (len(choice.text) + NAME_CHARS))
        return choice.score + weights.NEW_TERMS * new_terms + weights.NEW_NAMES * new_names

    # A worth only falls as more is chosen, so a passage needs a fresh look only when it comes to the top.
    heap = [(-worth(number), number) for number in range(len(choices))]
    heapq.heapify(heap)
    ordered: list[Choice] = []
    while heap:
        yield
        _, number = heapq.heappop(heap)
        if heap and (fresh := -worth(number)) > heap[0][0]:
            heapq.heappush(heap, (fresh, number))
            continue
        ordered.append(choices[number])
        known_names |= names[number]
        term_uses.update(choices[number].term_scores.keys())
    return ordered
