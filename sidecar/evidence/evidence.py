"""All that the model is told of one search or one page."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence import wording
from sidecar.evidence.packing import pack, write_within
from sidecar.evidence.parts import Part
from sidecar.evidence.passages import Passage, first_sentences
from sidecar.evidence.sanitize import disarm_tokens, one_visible_line, safe_url, sanitize, without_footnotes
from sidecar.evidence.text import clip
from sidecar.evidence.tokens import estimate_tokens
from sidecar.evidence.writing import made_safe, opening_of
from sidecar.types import PageRead

# In characters.
TITLE_LIMIT = 200
SHORT_TITLE = 40
QUERY_LIMIT = 200


class Source(Struct, frozen=True):
    number: int
    title: str
    url: str
    text: str  # the Markdown that is handed over
    date: str | None = None
    is_private: bool | None = None  # whether it is on a private network. None where its page was not reached


class Evidence(Struct, frozen=True, dict=True):
    """But for `notes`, every field may hold web text."""

    query: str
    sources: tuple[Source, ...]
    answer: str | None = None  # the provider's own
    notes: tuple[str, ...] = ()
    is_page: bool = False
    repeats: frozenset[int] = frozenset()  # the numbers of sources that were shown before, and have nothing new
    # What the sources' texts are written from, best first. Results that a client replays have only the texts.
    ranked: tuple[Passage, ...] = ()
    part: Part | None = None  # of a page that is read in order
    read: PageRead | None = None  # how an opened page was reached

    @property
    def web_text(self) -> str:
        """All that counts towards its size."""
        return "".join([self.answer or "", *(source.text for source in self.sources)])

    def text(self, asks_for_marks: bool = True) -> str:
        """As a tool's result."""
        if not (self.sources and asks_for_marks):
            return self.results()
        return f"{self.results()}\n{wording.how_to_cite(self.sources[0].number)}"

    def results(self, names_query: bool = True, can_call: bool = True) -> str:
        """`can_call` is false for a model that cannot ask for a page's next part."""
        query = self._safe_query
        if not self.sources and not self.answer:
            return " ".join([*self.notes, wording.nothing_found(query, wording.NO_ROOM in self.notes)])
        lines = [*self.notes, wording.about_part(self.part) if self.part else ""]
        lines += wording.introduction(query if names_query else "", self.is_page), self._wrapped
        lines.append(wording.after_part(self.part, can_call) if self.part else "")
        return "\n".join(filter(None, lines))

    @cached_property
    def _safe_query(self) -> str:
        return sanitize(clip(self.query, QUERY_LIMIT))

    @cached_property
    def _wrapped(self) -> str:
        lines = [wording.OPEN]
        if self.answer:
            lines.append(f"Summary: {_as_prose(self.answer)}")
        for source in self.sources:
            if source.number in self.repeats:
                lines.append(f"[{source.number}] {wording.ALREADY_SHOWN}")
                continue
            date = f" ({_as_prose(source.date[:TITLE_LIMIT])})" if source.date else ""
            lines.append(f"[{source.number}] {_as_prose(source.title[:TITLE_LIMIT])}{date}")
            lines += safe_url(source.url), made_safe(source.text)
        return "\n".join([*filter(None, lines), wording.CLOSE])

    def fit(self, max_tokens: int) -> "Evidence":
        """Gives up the worst passages first, then the ends of the titles, then the last results."""
        if estimate_tokens(self.text()) <= max_tokens:
            return self
        if fitted := largest_within(TokenLimits(in_all=max_tokens), len(self.web_text), self._cut):
            return fitted
        bare = self._cut(0)
        sources = tuple(replace(source, title=clip(source.title, SHORT_TITLE)) for source in bare.sources)
        for count in range(len(sources), 0, -1):
            fewer = replace(bare, sources=sources[:count], answer=None)
            if estimate_tokens(fewer.text()) <= max_tokens:
                return fewer
        return Evidence(self.query, (), None, (wording.NO_ROOM,), self.is_page, part=bare.part)

    def _cut(self, chars: int) -> "Evidence":
        """With at most so many characters of web text."""
        answer = first_sentences(self.answer or "", chars // 4 if self.sources else chars)
        chars -= len(answer)
        part = self.part
        if not self.ranked:
            texts = _openings(self.sources, chars)
            return replace(self, sources=with_texts(self.sources, texts), answer=answer or None)
        if part:
            packed = write_within(self.ranked, titles_of(self.sources), chars, with_links=True)
            if len(packed.passages) < len(self.ranked):
                part = part.ending_at(part.start + len(packed.passages))
        else:
            packed = pack(self.ranked, (), titles_of(self.sources), chars, with_links=self.is_page)
        sources = with_texts(self.sources, packed.texts)
        return replace(self, sources=sources, answer=answer or None, ranked=packed.passages, part=part)


class TokenLimits(Struct, frozen=True):
    in_all: int | None = None  # with the titles, the URLs and our own words
    of_web_text: int | None = None

    def excess(self, evidence: Evidence) -> int:
        limits = ((self.in_all, evidence.text()), (self.of_web_text, evidence.web_text))
        return max((estimate_tokens(text) - limit for limit, text in limits if limit is not None), default=0)


def largest_within(limits: TokenLimits, chars: int, build: Callable[[int], Evidence]) -> Evidence | None:
    """What `build` makes of at most `chars` characters, scaled down until it fits."""
    while True:
        evidence = build(chars)
        excess, web_text = limits.excess(evidence), evidence.web_text
        if excess <= 0:
            return evidence
        if not chars or not web_text:
            return None
        kept_share = 1 - excess / max(estimate_tokens(web_text), 1)
        chars = max(int(min(chars, len(web_text)) * min(kept_share, 0.97)), 0)


NO_LIMITS = TokenLimits()


def titles_of(sources: Iterable[Source]) -> dict[int, str]:
    return {source.number: source.title[:TITLE_LIMIT] for source in sources}


def with_texts(sources: Iterable[Source], texts: Mapping[int, str]) -> tuple[Source, ...]:
    return tuple(replace(source, text=texts.get(source.number, "")) for source in sources)


def _openings(sources: Iterable[Source], chars: int) -> dict[int, str]:
    """Equal shares. The shortest text goes first, so that what it leaves goes to the others."""
    by_length = sorted(sources, key=lambda source: len(source.text))
    texts = {}
    for done, source in enumerate(by_length):
        texts[source.number] = opening_of(source.text, chars // (len(by_length) - done))
        chars -= len(texts[source.number])
    return texts


def _as_prose(text: str) -> str:
    """One line, in which nothing can pose as a template's token or as a source's number."""
    return disarm_tokens(without_footnotes(one_visible_line(text)))
