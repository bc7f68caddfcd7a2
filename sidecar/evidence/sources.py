"""One conversation's numbered sources, and what the model has been handed of each."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from sidecar.evidence import wording
from sidecar.evidence.evidence import NO_LIMITS, Evidence, Source, TokenLimits, largest_within, titles_of, with_texts
from sidecar.evidence.findings import OpenedPage, RankedFindings
from sidecar.evidence.packing import Seen, pack, write_within
from sidecar.evidence.parts import LEEWAY, PART_FACTOR, PageParts, Part, find_anchor, split_to_fit
from sidecar.evidence.sanitize import sanitize
from sidecar.evidence.text import clip
from sidecar.types import Findings, LookupFailed, PageRead, Result
from sidecar.urls import url_key

__all__ = ["Evidence", "Source", "Sources", "failure_text"]


class Sources:
    """Numbers run on across searches and turns, and a URL keeps the number that it got first."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}  # by the URL's key
        self._sources: dict[int, Source] = {}
        self._last_number = 0
        self._seen = Seen()
        self._restored: list[Source] = []  # not yet in `_seen`, which most turns never need
        self._parts: dict[int, dict[int, Part]] = {}  # those that the model got, by source and by their own number

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[Source]:
        """In the order of their numbers, each with all its text so far."""
        return (self._sources[number] for number in sorted(self._sources))

    @property
    def next_number(self) -> int:
        return self._last_number + 1

    def start_above(self, number: int) -> None:
        self._last_number = max(self._last_number, number)

    def find(self, url: str) -> Source | None:
        """Forgives small differences in spelling, so use the source's own `url` from here on."""
        return self._sources.get(self._numbers.get(url_key(url), -1))

    def numbered(self, number: int) -> Source | None:
        return self._sources.get(number)

    def add(self, findings: Findings, size: int, page_limits: TokenLimits = NO_LIMITS) -> Evidence:
        """Numbers the results, and hands over what the model has not had yet.

        A search hands over at most `size` characters. A page may take PART_FACTOR times that, within `page_limits`.
        """
        while self._restored:
            source = self._restored.pop()
            self._seen.add(source.number, source.text)
        reads = {read.url: read for read in findings.pages}
        listed = [self._number(result, reads.get(result.url)) for result in findings.results]
        if isinstance(findings, OpenedPage):
            evidence = self._of_page(findings, listed[0], PART_FACTOR * size, page_limits)
        else:
            evidence = self._of_search(findings, listed, size)
        for source in evidence.sources:
            self._keep(source)
            self._seen.add(source.number, source.text)
        self.note_part(evidence)
        return evidence

    def restore(self, evidence: Evidence) -> None:
        """Takes in an earlier turn, so that the answer can cite its sources and its text is not handed over again."""
        for source in evidence.sources:
            self._keep(source)
        self._restored += evidence.sources
        self.note_part(evidence)

    def shown_only(self, shown: Iterable[Evidence]) -> None:
        """Of the earlier turns, only this much is still in the prompt. The rest may be handed over again."""
        self._restored = [source for evidence in shown for source in evidence.sources]

    def note_part(self, evidence: Evidence) -> None:
        """The next part will start where this one ends."""
        part = evidence.part
        if part and evidence.sources and part.number <= part.total:
            got = self._parts.get(evidence.sources[0].number, {})
            before = got.get(part.number)
            if not before or (before.end, before.rest) != (part.end, part.rest):  # or the later parts still follow it
                earlier = {number: other for number, other in got.items() if number < part.number}
                self._parts[evidence.sources[0].number] = {**earlier, part.number: part}

    def _of_search(self, findings: Findings, listed: list[Source], size: int) -> Evidence:
        found = findings.passages if isinstance(findings, RankedFindings) else ()
        ranked = [replace(passage, source=listed[passage.source].number) for passage in found]
        own = {passage.source: passage for passage in reversed(ranked)}
        answer = clip(findings.answer or "", size // 4)
        packed = pack(ranked, own.values(), titles_of(listed), size - len(answer), self._seen)
        sources = with_texts({source.number: source for source in listed}.values(), packed.texts)

        notes = list(findings.notes)
        walls = {read.url for read in findings.pages if read.status == "wall"}
        notes += (wording.unreadable(source.number) for source in sources if source.url in walls)
        if ranked and not packed.passages:
            notes.append(wording.NOTHING_NEW)
        repeats = self._repeats(sources)
        return Evidence(findings.query, sources, answer or None, tuple(notes), False, repeats, packed.passages)

    def _of_page(self, opened: OpenedPage, source: Source, size: int, limits: TokenLimits) -> Evidence:
        def build(chars: int) -> Evidence:
            parts = PageParts(opened.page, max(chars, 1))
            if opened.passages and not parts.is_single:
                return self._best_passages(opened, source, chars)
            return self._part(opened, source, parts, chars)

        evidence = largest_within(limits, size, build) or replace(build(0), notes=(wording.NO_ROOM,))
        return replace(evidence, read=opened.pages[0])

    def _best_passages(self, opened: OpenedPage, source: Source, size: int) -> Evidence:
        ranked = [replace(passage, source=source.number) for passage in opened.passages]
        packed = pack(ranked, (), titles_of([source]), size, self._seen, with_links=True)
        sources = with_texts([source], packed.texts)
        notes = (wording.BEST_PASSAGES,) if packed.passages else (wording.NOTHING_NEW,)
        return Evidence(opened.query, sources, None, notes, True, self._repeats(sources), packed.passages)

    def _part(self, opened: OpenedPage, source: Source, parts: PageParts, size: int) -> Evidence:
        page, notes = opened.page, []
        first_passage = find_anchor(page, opened.anchor) if opened.anchor and not opened.passages else 0
        if opened.part == 1 and first_passage != 0:
            notes.append(wording.NO_SUCH_ANCHOR if first_passage is None else wording.FROM_ANCHOR)
        got, titles = self._parts.get(source.number, {}), titles_of([source])
        part = parts.find(opened.part, first_passage or 0, got)
        passages = [page.passage(at) for at in range(part.start, part.end)]
        if passages and (previous := got.get(part.number - 1)) and previous.rest:
            passages[0] = previous.rest
        passages = [replace(passage, source=source.number) for passage in passages]
        packed = write_within(passages, titles, size + (len(passages) > 1) * int(size * LEEWAY), with_links=True)
        if passages and not packed.passages:
            *opening, rest = split_to_fit(passages[0], titles[source.number], size) or passages[:1]
            packed, part = write_within(opening, titles, size, with_links=True), part.ending_at(part.start, rest)
        elif len(packed.passages) < len(passages):
            part = part.ending_at(part.start + len(packed.passages))
        text = packed.texts.get(source.number, "")
        if page.is_cut and part.end == len(page):
            notes.append(wording.PAGE_GOES_ON)
        if page.is_shell:
            notes.append(wording.ONLY_A_SHELL)

        evidence = Evidence(opened.query, with_texts([source], {}), None, tuple(notes), True, part=part)
        if self._seen.holds_text(source.number, text):
            return replace(evidence, repeats=frozenset([source.number]))
        return replace(evidence, sources=(replace(source, text=text),), ranked=packed.passages)

    def _repeats(self, sources: Iterable[Source]) -> frozenset[int]:
        return frozenset(source.number for source in sources if not source.text and self._sources[source.number].text)

    def _number(self, result: Result, read: PageRead | None) -> Source:
        source = self.find(result.url) or Source(self.next_number, result.url, result.url, "")
        source = replace(
            source,
            title=result.title or source.url if source.title == source.url else source.title,
            date=source.date or result.published_date,
            is_private=source.is_private or _is_private(read),
        )
        self._keep(source)
        return source

    def _keep(self, source: Source) -> None:
        known = self._sources.get(source.number)
        if known and known.url == source.url and known.text:
            more = "" if source.text in known.text else f"\n{source.text}"
            source = replace(source, text=known.text + more)
        self._numbers.setdefault(url_key(source.url), source.number)
        self._sources[source.number] = source
        self.start_above(source.number)


def failure_text(error: LookupFailed, is_page: bool = False) -> str:
    reason = sanitize(str(error)).rstrip(".")
    if error.kind == "bad_call":  # the call can be made again
        return f"{reason}."
    if error.kind == "limit":  # the earlier lookups of this request have run
        return f"{reason}; {wording.READ_NO_MORE if is_page else wording.FALL_BACK}"
    return f"{reason}; {wording.NOT_OPENED if is_page else wording.NOT_SEARCHED}"


def _is_private(read: PageRead | None) -> bool | None:
    """A result that was refused may be at a private address too. Only a download proves that one is public."""
    if read and (read.is_private or read.status == "refused"):
        return True
    return False if read and read.status == "read" else None
