"""A source as attribution reads it: the sentences of the passages that the model was handed."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate

from sidecar.citations.claims import folded, language_of, numbers_in_text
from sidecar.evidence.passages import sentences
from sidecar.evidence.sources import Source
from sidecar.evidence.writing import plain_lines

MAX_HITS = 50  # the sentences that are noted for one term
TITLE = 0  # its place among the sentences

FoundTerm = tuple[float, set[int]]  # a term's weight, and the places of the sentences that hold it


class SourceText:
    """The title, a heading, a table's row and a line of code each count as one sentence."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.sentences = [source.title]
        self._heading_of = [TITLE]  # for each sentence, the place of the heading that it stands under
        heading = TITLE
        for kind, line in plain_lines(source.text):
            if kind == "heading":
                heading = len(self.sentences)
            own = sentences(line) if kind == "paragraph" else [line]
            self.sentences += own
            self._heading_of += [heading] * len(own)
        parts = [folded(sentence) for sentence in self.sentences]
        self._folded = "".join(parts)
        self._ends = list(accumulate(map(len, parts)))

    @cached_property
    def numbers(self) -> set[str]:
        return numbers_in_text(" ".join([self.source.date or "", *self.sentences]))

    @cached_property
    def language(self) -> str:
        return language_of(" ".join(self.sentences[TITLE + 1 :]))

    def find(self, term: str) -> set[int]:
        """The places of the sentences that hold a term."""
        places: set[int] = set()
        position = self._folded.find(term)
        while position >= 0 and len(places) < MAX_HITS:
            place = bisect(self._ends, position)
            places.add(place)
            position = self._folded.find(term, self._ends[place])
        return places

    def best_sentence(self, terms: list[FoundTerm], among: set[int] | None = None) -> str:
        """The one that has most of these terms, by weight. A term in its heading counts as its own.

        The title is given only where nothing else matches.
        """
        weights: defaultdict[int, float] = defaultdict(float)
        for weight, places in terms:
            for place in self._with_sections(places):
                weights[place] += weight
        candidates = sorted(self._with_sections(among) if among else weights)
        best = max(candidates, key=lambda place: (self._heading_of[place] != place, weights[place]))
        return self.sentences[best].strip()

    def _with_sections(self, places: set[int]) -> Iterable[int]:
        """Adds the sentences under each heading among these places."""
        headings = places & self._sections.keys()
        return places.union(*(self._sections[heading] for heading in headings)) if headings else places

    @cached_property
    def _sections(self) -> dict[int, list[int]]:
        sections: defaultdict[int, list[int]] = defaultdict(list)
        for place, heading in enumerate(self._heading_of):
            if heading != TITLE and len(sections[heading]) < MAX_HITS:
                sections[heading].append(place)
        return dict(sections)
