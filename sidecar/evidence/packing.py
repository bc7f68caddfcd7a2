"""Chooses the passages that fit a size. This is the one place where a search's evidence is cut."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence.passages import Passage, first_sentences, sentences
from sidecar.evidence.writing import (
    GAP,
    body_size,
    heading_line,
    repeats_title,
    shared_size,
    text_by_heading,
    write_passages,
    written_lines,
)

OWN_SHARE = 0.1  # of the size, at most, is set aside so that each result gets some text of its own
MAX_OWN_TEXT = 300
MIN_ROOM = 40  # less room than this is left empty
_GAP_SIZE = len(GAP) + 1


class Packed(Struct, frozen=True):
    passages: tuple[Passage, ...]  # best first
    texts: dict[int, str]  # the Markdown of each source that has any


class Seen:
    """What the model has been handed. It is read from the Markdown, which is all that a replayed turn still has."""

    def __init__(self) -> None:
        self._texts: dict[int, dict[str, str]] = {}  # by source, then by heading line
        self._whole: set[tuple[int, str]] = set()

    def add(self, source: int, markdown: str) -> None:
        if not markdown:
            return
        self._whole.add((source, markdown))
        known = self._texts.setdefault(source, {})
        for heading, text in text_by_heading(markdown).items():
            known[heading] = f"{known.get(heading, '')}\n{text}"

    def holds_text(self, source: int, markdown: str) -> bool:
        return (source, markdown) in self._whole

    def holds(self, passage: Passage, title: str) -> bool:
        """Whether the whole passage was shown, from the same source and under the same heading."""
        known = self._texts.get(passage.source)
        if not known:
            return False
        heading = heading_line(passage.headings, title)
        if not passage.blocks:
            return heading in known
        shown = known.get(heading, "")
        if not passage.headings or repeats_title(passage.headings, title):
            shown += known[""]
        return bool(shown) and _in_order(written_lines(passage), shown)


def pack(
    ranked: Sequence[Passage],
    own: Iterable[Passage],
    titles: Mapping[int, str],
    size: int,
    seen: Seen | None = None,
    with_links: bool = False,
) -> Packed:
    """At most `size` characters of new text, best first. `own` is what stands for a result that has no other."""
    packer = _Packer(titles, size, seen or Seen(), with_links)
    lacking = {passage.source: passage for passage in own}
    needs = {source: min(packer.cost(passage), MAX_OWN_TEXT) for source, passage in lacking.items()}

    waiting = []
    for passage in ranked:
        reserve = sum(need for source, need in needs.items() if source != passage.source)
        room = packer.room - min(reserve, int(size * OWN_SHARE))
        if packer.take(passage, room, in_part=not packer.chosen):
            needs.pop(passage.source, None)
        else:
            waiting.append(passage)

    for done, source in enumerate(sorted(needs, key=needs.__getitem__)):
        share = packer.room // (len(needs) - done)
        packer.take(lacking[source], min(share, MAX_OWN_TEXT), in_part=True)

    for passage in waiting:
        packer.take(passage, packer.room)
    return write_within(packer.chosen, titles, size, with_links)


def write_within(passages: Sequence[Passage], titles: Mapping[int, str], size: int, with_links: bool) -> Packed:
    """Sizes are estimated until here. Where escapes make the text too long after all, the last passages go."""
    kept = list(passages)
    while True:
        by_source: dict[int, list[Passage]] = {}
        for passage in kept:
            by_source.setdefault(passage.source, []).append(passage)
        texts = {source: write_passages(its, titles[source], with_links) for source, its in by_source.items()}
        excess = sum(map(len, texts.values())) - size
        if excess <= 0 or not kept:
            return Packed(tuple(kept), texts)
        while excess > 0 and kept:
            excess -= body_size(kept.pop(), with_links) + 1


class _Packer:
    def __init__(self, titles: Mapping[int, str], size: int, seen: Seen, with_links: bool) -> None:
        self.chosen: list[Passage] = []
        self.room = size
        self._titles = titles
        self._seen = seen
        self._with_links = with_links
        self._ids: set[tuple[int, int]] = set()
        self._sections: set[tuple[int, tuple[str, ...]]] = set()

    def cost(self, passage: Passage) -> int:
        """Its text, and the heading and the marks that it brings with it."""
        source = passage.source
        cost = body_size(passage, self._with_links)
        if (source, passage.id - 1) in self._ids:
            if passage.continues_block:
                cost -= shared_size(passage)
        elif (source, passage.id + 1) not in self._ids and not (passage.opens_section and passage.ends_page):
            cost += _GAP_SIZE
        if passage.headings and (source, passage.headings) not in self._sections:
            cost += len(heading_line(passage.headings, self._titles[source])) + 1
            cost += _GAP_SIZE * (not passage.opens_section)
        return cost

    def take(self, passage: Passage, room: int, in_part: bool = False) -> bool:
        """`in_part` allows only the opening of a passage of prose."""
        if (passage.source, passage.id) in self._ids or (room < MIN_ROOM and not in_part):
            return False
        cost = self.cost(passage)
        if (cost > room and not in_part) or self._is_repeat(passage):
            return False
        if cost > room:
            opening = _opening(passage, room - (cost - body_size(passage, self._with_links)) - 2 * _GAP_SIZE)
            if not opening:
                return False
            passage, cost = opening, self.cost(opening)
        self.chosen.append(passage)
        self.room -= cost
        self._ids.add((passage.source, passage.id))
        self._sections.add((passage.source, passage.headings))
        snippets = [other for other in self.chosen if other.id < 0 and other.source == passage.source]
        for snippet in filter(self._is_quoted, snippets):
            self.chosen.remove(snippet)
            self.room += body_size(snippet)
        return True

    def _is_repeat(self, passage: Passage) -> bool:
        return self._seen.holds(passage, self._titles[passage.source]) or (passage.id < 0 and self._is_quoted(passage))

    def _is_quoted(self, snippet: Passage) -> bool:
        """Whether the other passages of its result say all that a snippet says."""
        others = (other for other in self.chosen if other.source == snippet.source and other is not snippet)
        shown = "\n".join(other.text for other in others)
        return bool(shown) and all(piece.strip(". \u2026") in shown for piece in sentences(snippet.text))


def _opening(passage: Passage, room: int) -> Passage | None:
    if room < MIN_ROOM // 2 or not passage.blocks or passage.blocks[0].kind not in ("paragraph", "item"):
        return None
    first = passage.blocks[0]
    block = replace(first, text=first_sentences(first.text, room), links=())
    return replace(passage, blocks=(block,), is_cut=True, ends_page=False)


def _in_order(lines: Iterable[str], text: str) -> bool:
    position = 0
    for line in lines:
        position = text.find(line, position)
        if position < 0:
            return False
        position += len(line)
    return True
