"""Our lookups as server tool blocks, and those blocks turned back into ordinary tool turns.

A result's `encrypted_content` is opaque to clients, and they send it back. We put the snippet there, so that any
replica can show it to the model again. It is not encrypted, and is untrusted on its return.
"""

from base64 import b64decode, b64encode
from datetime import UTC, datetime
from itertools import groupby
from typing import Any

from sidecar.citations.links import Citation
from sidecar.citations.matching import excerpt
from sidecar.evidence.sources import Evidence, Source, Sources
from sidecar.evidence.text import clip
from sidecar.evidence.writing import plain_lines
from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str, dumps, loads
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Exchange, Lookup, replayed_sources
from sidecar.toolcalls.definitions import FETCH, NAMES, SEARCH
from sidecar.types import LookupFailed, PageQuery

MAX_CITED_TEXT = 150  # characters, as the API promises

_RESULT_TYPES = tuple(f"{name}_tool_result" for name in NAMES)
_ERROR_CODES = {
    "limit": "max_uses_exceeded",
    "rate_limit": "too_many_requests",
    "bad_call": "invalid_tool_input",
}
_FETCH_ERROR_CODES = {
    "not_allowed": "url_not_allowed",
    "not_given": "url_not_in_prior_context",
    "failed": "url_not_accessible",
    "timeout": "url_not_accessible",
}


def use_block(lookup: Lookup, subject: str) -> Json:
    call = lookup.call
    arguments: Json = {"query" if call.name == SEARCH else "url": subject} if lookup.query else call.arguments
    if isinstance(lookup.query, PageQuery) and lookup.query.part > 1:
        arguments["part"] = lookup.query.part
    return {"type": "server_tool_use", "id": f"srvtoolu_{lookup.id}", "name": call.name, "input": arguments}


def result_block(lookup: Lookup) -> Json:
    kind, evidence = f"{lookup.call.name}_tool_result", lookup.evidence
    content: Any
    if not evidence:
        codes = _ERROR_CODES | (_FETCH_ERROR_CODES if lookup.call.name == FETCH else {})
        code = codes.get(lookup.error.kind if lookup.error else "", "unavailable")
        content = {"type": f"{kind}_error", "error_code": code}
    elif evidence.is_page:
        page = evidence.sources[0]
        text = {"type": "text", "media_type": "text/plain", "data": page.text}
        document = {"type": "document", "source": text, "title": page.title}
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        content = {"type": "web_fetch_result", "url": page.url, "content": document, "retrieved_at": now}
    else:
        content = [
            _result(source, evidence.answer if source is evidence.sources[0] else None) for source in evidence.sources
        ]
    return {"type": kind, "tool_use_id": f"srvtoolu_{lookup.id}", "content": content}


def _result(source: Source, answer: str | None) -> Json:
    packed = b64encode(dumps({"number": source.number, "snippet": source.text, "answer": answer})).decode()
    described = {"url": source.url, "title": source.title, "page_age": source.date}
    return {"type": "web_search_result", **described, "encrypted_content": packed}


def citation(cited: Citation) -> Json:
    source = cited.source
    # The field may not be left out, so with no matching sentence it holds the source's opening.
    text = excerpt(cited.quote, cited.claim, MAX_CITED_TEXT) or clip(_opening(source), MAX_CITED_TEXT)
    return {
        "type": "web_search_result_location",
        "url": source.url,
        "title": source.title,
        "cited_text": text,
        "encrypted_index": b64encode(str(source.number).encode()).decode(),
    }


def _opening(source: Source) -> str:
    return next((line for kind, line in plain_lines(source.text) if kind != "heading"), source.title)


def holds_ours(message: Any) -> bool:
    return any(_is_ours(block) or _cites_us(block) for block in as_dicts(as_dict(message).get("content")))


def unfold(blocks: list[Json], place: int, sources: Sources) -> tuple[list[Exchange], list[Json]]:
    """The exchanges in an assistant message that holds our blocks, and the blocks that come after them."""
    results = {as_str(block.get("tool_use_id")): block for block in blocks if block.get("type") in _RESULT_TYPES}
    # A call of the client's goes last, next to the message with its result.
    blocks = sorted(blocks, key=lambda block: block.get("type") == "tool_use")
    exchanges: list[Exchange] = []
    said: list[Json] = []
    for is_use, group in groupby(blocks, _is_use):
        if is_use:
            lookups = [_lookup(use, results.get(as_str(use.get("id")), {}), sources) for use in group]
            exchanges.append(Exchange(place, said, tuple(lookups), replayed=True))
            said = []
        else:
            said = [_uncited(block) for block in group if not _is_ours(block)]
    return exchanges, said


def _uncited(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != "citations"}


def _is_use(block: Json) -> bool:
    return block.get("type") == "server_tool_use" and block.get("name") in NAMES


def _is_ours(block: Json) -> bool:
    return block.get("type") in _RESULT_TYPES or _is_use(block)


def _cites_us(block: Json) -> bool:
    return any(cited.get("type") == "web_search_result_location" for cited in as_dicts(block.get("citations")))


def _lookup(use: Json, result: Json, sources: Sources) -> Lookup:
    call = ToolCall(use["name"], as_dict(use.get("input")), as_str(use.get("id")))
    own_id, content = call.id.removeprefix("srvtoolu_"), result.get("content")
    if isinstance(content, list):
        entries = [(entry, _unpack(entry.get("encrypted_content"))) for entry in as_dicts(content)]
        found = replayed_sources(_source(entry, packed, sources) for entry, packed in entries)
        answer = as_str(entries[0][1].get("answer")) if entries else None
        return Lookup(own_id, call, evidence=Evidence(as_str(call.arguments.get("query")), found, answer))
    if document := as_dict(as_dict(content).get("content")):
        text = as_dict(document.get("source"))
        snippet = text.get("data") if text.get("type") == "text" else ""
        page = _source({**document, "url": as_dict(content).get("url")}, {"snippet": snippet}, sources)
        return Lookup(own_id, call, evidence=Evidence("", (page,), is_page=True))
    return Lookup(own_id, call, error=LookupFailed("failed", "This call gave no result"))


def _source(entry: Json, packed: Json, sources: Sources) -> Source:
    url = as_str(entry.get("url"))
    known = sources.find(url)
    number = known.number if known else as_int(packed.get("number")) or 0
    if not known and (not 0 < number < 10_000 or sources.numbered(number)):
        number = sources.next_number
    title = as_str(entry.get("title")) or url
    source = Source(number, title, url, as_str(packed.get("snippet")), as_str(entry.get("page_age")) or None)
    sources.restore(Evidence("", (source,)))
    return source


def _unpack(packed: Any) -> Json:
    try:
        return as_dict(loads(b64decode(as_str(packed))))
    except ValueError:  # another server's, and really encrypted
        return {}
