"""Reads a downloaded file into a `Document`.

Each format's module is imported when it is first needed, so only the workers ever load a parser.
"""

from msgspec.structs import replace

from sidecar.evidence.document import Document
from sidecar.retrieval.pages.formats.errors import Refresh, Unreadable
from sidecar.retrieval.pages.formats.limits import within_limits
from sidecar.retrieval.pages.formats.sniff import Format, format_of

__all__ = ["Format", "Refresh", "Unreadable", "format_of", "load_parsers", "read_document"]

MAX_TITLE = 300


def read_document(body: bytes, content_type: str, charset: str, url: str) -> Document:
    """Gives a document with at least one block, or raises `Unreadable` or `Refresh`."""
    try:
        document = _read(format_of(body, content_type, url), body, charset, url)
    except (Unreadable, Refresh, MemoryError, ImportError):
        raise
    except Exception as error:  # each parser has errors of its own, and a damaged file can cause any
        raise Unreadable("broken", "the file is damaged") from error
    if not document.blocks:
        raise Unreadable("shell")
    title = " ".join(document.title[:MAX_TITLE].split())
    return within_limits(replace(document, title=title))


def load_parsers() -> None:
    """Loads what most pages need, so that the first one does not wait for it."""
    read_document(b"<p>Ready.", "text/html", "", "http://localhost/")


def _read(file_format: Format, body: bytes, charset: str, url: str) -> Document:
    if file_format == "pdf":
        from sidecar.retrieval.pages.formats.pdf import read_pdf

        return read_pdf(body)
    if file_format == "office":
        from sidecar.retrieval.pages.formats.office import read_office

        return read_office(body)

    from w3lib.encoding import html_to_unicode

    if file_format == "markdown":
        charset = charset or "utf-8"  # a <meta charset> in it is only an example
    _, text = html_to_unicode(f"charset={charset}", body)
    if file_format == "html":
        from sidecar.retrieval.pages.formats.html import read_html

        return read_html(text, url)
    if file_format == "markdown":
        from sidecar.retrieval.pages.formats.markdown import read_markdown

        return read_markdown(text, url)

    from sidecar.retrieval.pages.formats.text import read_csv, read_text

    return read_csv(text) if file_format == "csv" else read_text(text, url)
