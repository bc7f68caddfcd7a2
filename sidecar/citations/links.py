"""The link that stands for a citation, `([2: host](URL))`: how it is written, and read back in later turns."""

import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence.sources import Source
from sidecar.url_scan import escape_endings

# In its URL, brackets are left only around an IPv6 address.
LINK = re.compile(r"\(\[(?P<number>\d{1,4}):[ ][\w.:-]*+\]\((?P<url>(?i:https?)://[^\s()]++)\)\)")
_AUTHORITY = re.compile(r"https?://(?:\[(?P<address>[0-9a-f:.]+)]|(?:[^/?#\\]*@)?(?P<name>[\w.-]*))", re.IGNORECASE)
_ESCAPED_BRACKET = re.compile("%(?:28|29|5B|5D)")

Action = Literal["kept", "corrected", "added"]  # the model's own, led to another source, or where it had none


class Citation(Struct, frozen=True):
    """A span of an answer that points to a source. Offsets count code points, as a Python slice does."""

    source: Source
    start: int
    end: int
    claim: str = ""  # the answer's words that it stands for
    quote: str = ""  # the source's sentence that matches them best, if any shares a word
    action: Action = "kept"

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
