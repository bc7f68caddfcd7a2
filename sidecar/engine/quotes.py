"""Tells from the conversation whether a call in the model's text is only quoted or explained."""

import re
from collections.abc import Iterator, Sequence

from sidecar.jsonio import as_dict, strings_in
from sidecar.protocols.exchanges import Exchange, lookups_in
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest
from sidecar.toolcalls.text_calls import WrittenCall
from sidecar.types import PageQuery

_TALK_OF_CALLS = re.compile(
    r"web_(?:search|fetch)|<tool_call|(?:tool|function)[ -]call|your (?:search )?(?:tool|function)", re.IGNORECASE
)
# "Use web_search to find the score" asks for a search, and not for an explanation.
_ORDER = re.compile(r"(?:\A|[.!?\n])\s*(?:please )?(?:use|call|run) (?:the |your )?`?\Z", re.IGNORECASE)


def is_quoted(request: ClientRequest, exchanges: Sequence[Exchange], takes_calls: bool, call: WrittenCall) -> bool:
    """A call that stands in the words of a user, a tool or a page is never run: a page could have planted it."""
    texts = list(_words_of_others(request, exchanges))
    if any(call.markup in text for text in texts):
        return True
    if not call.amid_prose:
        return False
    # To end the text at a call that brings nothing new would lose the answer that follows it.
    return not takes_calls or _was_made(call.markup, request, exchanges) or any(map(_talks_of_calls, texts))


def _words_of_others(request: ClientRequest, exchanges: Sequence[Exchange]) -> Iterator[str]:
    for item in request.history:
        if as_dict(item).get("role") not in ("assistant", *SYSTEM_ROLES):
            yield from strings_in(item)
    for lookup in lookups_in(exchanges):
        if lookup.evidence:
            yield lookup.evidence.answer or ""
            yield from (f"{source.title}\n{source.text}" for source in lookup.evidence.sources)


def _was_made(markup: str, request: ClientRequest, exchanges: Sequence[Exchange]) -> bool:
    """Whether this request has run that very call, so that the model only tells what it did."""
    current = (exchange for exchange in exchanges if exchange.place == len(request.history))
    queries = (lookup.query for lookup in lookups_in(current) if lookup.query)
    subjects = (query.url if isinstance(query, PageQuery) else query.text for query in queries)
    return any(f"{quote}{subject}{quote}" in markup for subject in subjects for quote in "\"'")


def _talks_of_calls(text: str) -> bool:
    lowered = text.lower()
    if not any(word in lowered for word in ("web_", "tool", "function")):  # far quicker, on a long conversation
        return False
    mentions = _TALK_OF_CALLS.finditer(text)
    return any(not _ORDER.search(text[max(mention.start() - 30, 0) : mention.start()]) for mention in mentions)
