"""The top-level `event` of a chunk, which Open WebUI shows as a status line or a source. Other clients ignore it."""

from sidecar.evidence.sources import Source
from sidecar.jsonio import Json
from sidecar.protocols.exchanges import Lookup
from sidecar.toolcalls.definitions import SEARCH


def started(lookup: Lookup, subject: str) -> Json:
    return _status(f"Searching the web: {subject}" if lookup.call.name == SEARCH else f"Reading {subject}", done=False)


def ended(lookup: Lookup, subject: str) -> Json:
    if not lookup.evidence:
        return _status(str(lookup.error), done=True)
    sources = lookup.evidence.sources
    results = f"{len(sources) or 'no'} result{'' if len(sources) == 1 else 's'}"
    line = f"Searched the web: {subject} ({results})" if lookup.call.name == SEARCH else f"Read {subject}"
    return _status(line, done=True)


def _status(description: str, done: bool) -> Json:
    return {"type": "status", "data": {"description": description, "done": done}}


def passages(source: Source) -> Json:
    return _source(source, source.text)


def quote(source: Source, sentence: str) -> Json:
    """Open WebUI joins the events of one URL, and lists their texts when the source is opened."""
    return _source(source, f"Matching sentence: \u201c{sentence}\u201d")


def _source(source: Source, text: str) -> Json:
    about = {
        "source": {"name": source.title, "url": source.url},
        "metadata": [{"source": source.url, "name": source.title}],
    }
    return {"type": "source", "data": {**about, "document": [text]}}
