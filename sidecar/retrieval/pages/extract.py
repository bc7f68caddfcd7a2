"""Turns a downloaded file into a page. This runs in the worker processes, which alone import the parsers."""

from msgspec import Struct

from sidecar.evidence.page import Page, index_document
from sidecar.retrieval.pages.formats import format_of, read_document


class Download(Struct, frozen=True):
    body: bytes
    content_type: str
    charset: str
    url: str  # after redirects

    def is_slow(self) -> bool:
        """Whether a sound file of this format may take seconds to parse. Raises Unreadable."""
        return format_of(self.body, self.content_type, self.url) in ("pdf", "office")


def extract(download: Download) -> Page:
    """Raises `Unreadable` or `Refresh` for a file that gives no page."""
    return index_document(read_document(download.body, download.content_type, download.charset, download.url))
