"""Rewords messages for the pages, with a field's label in place of the setting's name in the config file."""

import re

from sidecar.retrieval.recording import CLIENT_LEFT
from sidecar.store import AuditEvent

_PHRASES = {
    "web_search needs function_calling: true": "web search needs function calling",
    "function_calling is prompt": "its function calling is “By prompt”",
    "web_search is always": "its web search is “Always”",
    "set web_search.read_pages to false": "switch “Read pages” off",
    "names no entry of integrations.search.providers": "there is no provider of that name",
    "its url and params": "its Address and Parameters",
    "and set results": "and set its Results",
    "its type, url and params": "its type, Address and Parameters",
    "its params": "its Parameters",
    "its url": "its Address",
}
_LABELS = {
    "context_tokens": "Context, tokens",
    "evidence_chars": "Evidence",
    "hedge_ms": "Race after",
    "max_results": "Results for each search",
    "page_wait_ms": "Wait for pages",
    "private_hosts": "Private hosts",
    "proxy_resolves_names": "The proxy resolves names",
    "read_pages": "Read pages",
    "timeout_ms": "Timeout",
    "upstream_api_key": "Key for the model server",
    "web_search.contact": "Contact",
    "web_search.safe_search": "Safe search",
    "web_search.tool": "Search tool",
}
_WORDS = _PHRASES | {name: f"“{label}”" for name, label in _LABELS.items()}
_NAMES = "|".join(re.escape(name) for name in sorted(_WORDS, key=len, reverse=True))
_NAMED = re.compile(rf"(?<![\w.])(?:web_search\.|integrations\.search\.)?({_NAMES})(?!\w)")


def in_page_words(message: str) -> str:
    return _NAMED.sub(lambda found: _WORDS[found[1]], message)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"


def event_status(event: AuditEvent) -> str:
    """The audit log counts a lookup whose client left as an error. The pages tell the two apart."""
    return "cancelled" if event.reason == CLIENT_LEFT else event.status
