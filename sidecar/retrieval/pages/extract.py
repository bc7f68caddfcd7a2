"""Turns a downloaded file into a page. This runs in the worker processes, which alone import the parsers."""

from msgspec import Struct

from sidecar.evidence.page import Page, index_document
from sidecar.retrieval.pages.formats import read_document


class Download(Struct, frozen=True):
    body: bytes
    content_type: str
    charset: str
    url: str  # after redirects


def extract(download: Download) -> Page:
    """Raises `Unreadable` or `Refresh` for a file that gives no page."""
    return index_document(read_document(download.body, download.content_type, download.charset, download.url))
