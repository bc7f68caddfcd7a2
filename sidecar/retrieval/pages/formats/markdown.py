"""Reads a Markdown file, with its front matter and the HTML between its blocks."""

import re

from sidecar.evidence.document import Block, Document
from sidecar.evidence.from_text import document_from_text
from sidecar.retrieval.dates import iso_date
from sidecar.retrieval.pages.formats.html import read_fragment

_FRONT_MATTER = re.compile(r"---\r?\n([\w-]+:.{0,20000}?)\r?\n---\r?\n", re.DOTALL)


def read_markdown(text: str, url: str) -> Document:
    front = _FRONT_MATTER.match(text)
    if not front:
        return document_from_text(text, url, read_fragment)
    document = document_from_text(text[front.end() :], url, read_fragment)
    settings = "\n".join(front[1].splitlines())
    # It stays in the document, since it may hold facts, such as a model's licence.
    blocks = (Block("code", settings, language="yaml"), *document.blocks)
    return Document(_field(settings, "title") or document.title, iso_date(_field(settings, "date")), blocks)


def _field(settings: str, name: str) -> str:
    found = re.search(rf"^{name}:(.*)", settings, re.MULTILINE)
    return found[1].strip(" \"'") if found else ""
