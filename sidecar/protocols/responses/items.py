"""Our search items in a client's history, turned back into ordinary tool turns."""

from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

from sidecar.citations.links import links_in
from sidecar.citations.numbering import highest_number
from sidecar.evidence.sources import Evidence, Source
from sidecar.jsonio import Json, as_dict, as_dicts, as_str
from sidecar.protocols.call_reader import new_id
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Exchange, Lookup, replayed_sources
from sidecar.protocols.request import text_of
from sidecar.toolcalls.definitions import SEARCH
from sidecar.urls import url_key

SEARCH_ITEM = "web_search_call"


def assistant_message(text: str) -> Json:
    """With all that vLLM's and llama.cpp's validation asks for."""
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content, "id": f"msg_{new_id()}"}


def is_search(item: Json) -> bool:
    kind = item.get("type")
    return kind == SEARCH_ITEM or (kind == "item_reference" and as_str(item.get("id")).startswith("ws_"))


def replayed_exchanges(history: list[Any]) -> tuple[Exchange, ...]:
    """Each at its place in the history without them. Most clients replay a search without its results."""
    exchanges: list[Exchange] = []
    numbers = None
    place = 0
    for searches, group in groupby(map(as_dict, history), is_search):
        items = list(group)
        if searches:
            numbers = numbers or _Numbers(history)
            exchanges.append(Exchange(place, None, tuple(_lookup(item, numbers) for item in items)))
        else:
            place += len(items)
    return tuple(exchanges)


def with_answers_joined(history: list[Any]) -> Iterator[Any]:
    """Joins the messages that a search stood between, since Gemma's and Mistral's templates want roles to alternate."""
    for _, group in groupby(history, lambda item: _is_message(item) or as_dict(item).get("type") == "reasoning"):
        items = list(group)
        messages = list(filter(_is_message, items))
        if len(messages) > 1:
            yield from (item for item in items if not _is_message(item))
            yield assistant_message("\n\n".join(text_of(message).strip("\n") for message in messages))
        else:
            yield from items


class _Numbers:
    """A replayed result has lost its number. The answer's links give it back, and the others count on as they did."""

    def __init__(self, history: list[Any]) -> None:
        self._history = history
        self._by_url: dict[str, int] = {}
        self._free: Iterator[int] | None = None

    def of(self, url: str) -> int:
        if self._free is None:
            messages = as_dicts(self._history)
            links = [link for item in messages if _is_message(item) for link in links_in(text_of(item))]
            self._by_url = {url_key(linked): number for number, linked in links}
            taken = {number for number, _ in links}
            first = highest_number(text_of(item) for item in messages if not _is_message(item)) + 1
            self._free = (number for number in count(first) if number not in taken)
        key = url_key(url)
        if key not in self._by_url:
            self._by_url[key] = next(self._free)
        return self._by_url[key]


def _lookup(item: Json, numbers: _Numbers) -> Lookup:
    own_id, query = as_str(item.get("id")).removeprefix("ws_"), as_str(as_dict(item.get("action")).get("query"))
    sources = replayed_sources(
        Source(numbers.of(url), as_str(result.get("title")) or url, url, as_str(result.get("snippet")))
        for result in as_dicts(item.get("results"))
        if (url := as_str(result.get("url")))
    )
    call = ToolCall(SEARCH, {"query": query}, own_id or new_id())
    return Lookup(call.id, call, evidence=Evidence(query, sources) if sources else None)


def _is_message(item: Any) -> bool:
    return as_dict(item).get("role") == "assistant"
