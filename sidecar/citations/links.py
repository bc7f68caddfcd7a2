"""The link that stands for a citation, `([2: host](URL))`: how it is written, and read back in later turns."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from sidecar.citations.marks import MARK, numbers_in
from sidecar.evidence.sources import Source
from sidecar.url_scan import escape_endings

MAX_NUMBER = 9000  # leaves room for the sources that follow, within a mark's four digits
MAX_GAP = 20  # a plain mark further than this above all the others is a year or a code

# In its URL, brackets are left only around an IPv6 address.
LINK = re.compile(r"\(\[(?P<number>\d{1,4}):[ ][\w.:-]*+\]\((?P<url>(?i:https?)://[^\s()]++)\)\)")
_AUTHORITY = re.compile(r"https?://(?:\[(?P<address>[0-9a-f:.]+)]|(?:[^/?#\\]*@)?(?P<name>[\w.-]*))", re.IGNORECASE)
_ESCAPED_BRACKET = re.compile("%(?:28|29|5B|5D)")
_UPLOAD = re.compile(r"""<source\s[^<>]{0,300}?(?<![\w-])id=\\?["']?([0-9]{1,4})\b""")
_UPLOAD_EXAMPLE = "(e.g., [1], [2])"  # in Open WebUI's prompt for an upload, where it names no source
# How other front ends number their documents: `<document index="3">`, `[webpage 3 begin]`, `Source 3:`.
_DOCUMENT = re.compile(
    r"""(?:doc|document|source|context|webpage)(?: (?:id|index)=["']?| #?)([0-9]{1,4})(?:["'>\]:]| b)"""
)


class Citation(Struct, frozen=True):
    """A span of an answer that points to a source. Offsets count code points, as a Python slice does."""

    source: Source
    start: int
    end: int

    @property
    def span(self) -> dict[str, str | int]:
        """The fields of OpenAI's `url_citation`."""
        return {"url": self.source.url, "title": self.source.title, "start_index": self.start, "end_index": self.end}

    def moved(self, offset: int) -> "Citation":
        return replace(self, start=self.start + offset, end=self.end + offset)


def link_to(source: Source) -> str:
    """Empty for what is no web address. The label is the host alone, since a page chooses its own title."""
    authority = _AUTHORITY.match(source.url)
    if not authority:
        return ""
    kept = authority.end() if authority["address"] else 0
    url = source.url[:kept] + escape_endings(source.url[kept:])
    host = authority["address"] or authority["name"]
    return f"([{source.number}: {host.lower()}]({url}))"


def short_citations(text: str) -> str:
    """Each link that the sidecar wrote as its `[2]` again, for where Markdown is not rendered."""
    return LINK.sub(r"[\g<number>]", text)


def links_in(text: str) -> Iterator[tuple[int, str]]:
    """The number and URL of each link that the linker wrote."""
    for link in LINK.finditer(text):
        yield int(link["number"]), _ESCAPED_BRACKET.sub(lambda escape: unquote(escape[0]), link["url"])


def upload_numbers(texts: Iterable[str]) -> set[int]:
    """The numbers that Open WebUI gave to the user's files, as `<source id="1">`."""
    return {int(number) for text in texts for number in _UPLOAD.findall(text)}


def highest_number(texts: Iterable[str]) -> int:
    """The highest number that a conversation already uses for a source, or 0."""
    text = "\n".join(texts).replace(_UPLOAD_EXAMPLE, "")
    certain = upload_numbers([text]) | {int(number) for number, _ in LINK.findall(text)}
    likely = {int(number) for number in _DOCUMENT.findall(text.lower())}
    likely.update(*map(numbers_in, {numbers for _, numbers in MARK.findall(text)}))
    highest = max((number for number in certain if number <= MAX_NUMBER), default=0)
    for number in sorted(likely):
        if highest < number <= min(highest + MAX_GAP, MAX_NUMBER):
            highest = number
    return highest
