"""A provider's raw reply, made fit for Test to show."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import quote_plus

from sidecar import jsonio
from sidecar.config import Provider
from sidecar.config.masks import MASK
from sidecar.retrieval.search.providers.base import RawReply

MAX_CHARS = 6000
MAX_VALUE_CHARS = 200  # so that one whole page does not hide the fields after it
MAX_ITEMS = 3
MAX_DEPTH = 20
_SHORTEST_SECRET = 4


def shown_reply(reply: RawReply, provider: Provider) -> RawReply:
    """Indented and shortened where it is JSON, and without the provider's secrets, which an error may echo."""
    text = reply.text
    for secret in provider.secrets:
        token = secret.get_secret_value().rpartition(" ")[2]  # less `Bearer`
        if len(token) >= _SHORTEST_SECRET:
            for spelling in (token, json.dumps(token)[1:-1], token.replace("/", "\\/"), quote_plus(token)):
                text = text.replace(spelling, MASK)
    with suppress(ValueError):
        text = json.dumps(_shortened(jsonio.loads(text.encode(errors="replace"))), indent=2, ensure_ascii=False)
    return RawReply(reply.status, _cut(text, MAX_CHARS).encode(errors="replace").decode())


def _shortened(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        return "…"
    if isinstance(value, dict):
        return {name: _shortened(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        more = [f"… {len(value) - MAX_ITEMS} more"] if len(value) > MAX_ITEMS else []
        return [_shortened(item, depth + 1) for item in value[:MAX_ITEMS]] + more
    return _cut(value, MAX_VALUE_CHARS) if isinstance(value, str) else value


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
