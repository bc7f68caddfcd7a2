"""Reads a file as a worker does, and writes it out as the model gets it."""

from sidecar.evidence.page import index_document
from sidecar.evidence.writing import write_passages
from sidecar.retrieval.pages.formats import read_document

URL = "https://site.example/docs/page"
PROSE = "<p>The harbour was quiet all week, and the boats stayed in, because the wind blew hard from the west.</p>"


def read(body, content_type="text/html", charset="", url=URL):
    return read_document(body.encode() if isinstance(body, str) else body, content_type, charset, url)


def written(document, with_links=False):
    page = index_document(document)
    return write_passages(map(page.passage, range(len(page))), document.title, with_links)


def markdown_of(body, *args, **kwargs):
    return written(read(body, *args, **kwargs))
