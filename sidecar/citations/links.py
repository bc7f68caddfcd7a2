"""Turns an answer's citation marks into links as it streams, and reads them back in later turns."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

from sidecar.citations.check import CITATION_LINK, URL_ENDINGS
from sidecar.citations.marks import MARK, MARK_START, ends_in_url, may_grow, numbers_in, read_marks
from sidecar.evidence.sources import Source, Sources
from sidecar.markdown import MarkdownContext

# While the linker is idle, a piece without this passes unchanged, and may be fed later, joined with others.
TRIGGER = MARK_START

MAX_NUMBER = 9000  # leaves room for the sources that follow, within a mark's four digits
MAX_GAP = 20  # a plain mark further than this above all the others is a year or a code

_find_trigger = re.compile(TRIGGER).search
_LINK = re.compile(CITATION_LINK)
_AUTHORITY = re.compile(r"https?://(?:\[(?P<address>[0-9a-f:.]+)]|(?:[^/?#\\]*@)?(?P<name>[\w.-]*))", re.IGNORECASE)
_UNSAFE = re.compile(rf"[{URL_ENDINGS}\\|\x00-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPED_BRACKET = re.compile("%(?:28|29|5B|5D)")
_UPLOAD = re.compile(r"""<source\s[^<>]{0,300}?(?<![\w-])id=\\?["']?([0-9]{1,4})\b""")
_UPLOAD_EXAMPLE = "(e.g., [1], [2])"  # in Open WebUI's prompt for an upload, where it names no source
# How other front ends number their documents: `<document index="3">`, `[webpage 3 begin]`, `Source 3:`.
_DOCUMENT = re.compile(
    r"""(?:doc|document|source|context|webpage)(?: (?:id|index)=["']?| #?)([0-9]{1,4})(?:["'>\]:]| b)"""
)


class CitationLinker:
    """One answer's text. A mark such as `[2]` comes out as `([2: host](URL))`."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._context = MarkdownContext()
        self._held = ""

    @property
    def idle(self) -> bool:
        return not self._held

    def feed(self, text: str) -> str:
        """The text that may go on now."""
        if self._held or _find_trigger(text):
            return self._link(self._held + text, final=False)
        self._context.add(text)
        return text

    def close(self) -> str:
        return self._link(self._held, final=True)

    def _link(self, text: str, final: bool) -> str:
        context = self._context
        pieces = []
        position = copied = passed = 0
        end = len(text)
        while trigger := _find_trigger(text, position):
            start = trigger.start()
            context.add(text[passed:start])
            context.update()
            passed = start
            if context.in_code_block or context.in_inline_code or context.in_json():
                position = start + 1
                continue
            if not final and may_grow(text, start, context):
                end = start
                break
            marks, position = read_marks(text, start, context, self._sources)
            for mark in marks:
                if all(links := [_link_to(source) for source in mark.sources]):
                    between = text[copied : mark.start]
                    before = text[start : mark.start] or context.before
                    # Without a space, the link would become the target of `[9]`, or part of a bare URL.
                    apart = (between.endswith("]") and mark.start > start) or ends_in_url(before)
                    pieces += [between, " " * apart, " ".join(links)]
                    copied = mark.end
        context.add(text[passed:end])
        self._held = text[end:]
        return "".join(pieces) + text[copied:end]


def links_in(text: str) -> Iterator[tuple[int, str]]:
    """The number and URL of each link that the linker wrote."""
    for link in _LINK.finditer(text):
        yield int(link["number"]), _ESCAPED_BRACKET.sub(lambda escape: unquote(escape[0]), link["url"])


def upload_numbers(texts: Iterable[str]) -> set[int]:
    """The numbers that Open WebUI gave to the user's files, as `<source id="1">`."""
    return {int(number) for text in texts for number in _UPLOAD.findall(text)}


def highest_number(texts: Iterable[str]) -> int:
    """The highest number that a conversation already uses for a source, or 0."""
    text = "\n".join(texts).replace(_UPLOAD_EXAMPLE, "")
    certain = upload_numbers([text]) | {int(number) for number, _ in _LINK.findall(text)}
    likely = {int(number) for number in _DOCUMENT.findall(text.lower())}
    likely.update(*map(numbers_in, {numbers for _, numbers in MARK.findall(text)}))
    highest = max((number for number in certain if number <= MAX_NUMBER), default=0)
    for number in sorted(likely):
        if highest < number <= min(highest + MAX_GAP, MAX_NUMBER):
            highest = number
    return highest


def _link_to(source: Source) -> str:
    """Empty for what is no web address. The label is the host alone, since a page chooses its own title."""
    authority = _AUTHORITY.match(source.url)
    if not authority:
        return ""
    kept = authority.end() if authority["address"] else 0
    url = source.url[:kept] + _UNSAFE.sub(lambda char: quote(char[0], errors="replace"), source.url[kept:])
    return f"([{source.number}: {(authority['address'] or authority['name']).lower()}]({url}))"
