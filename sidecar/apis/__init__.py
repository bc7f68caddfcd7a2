"""The model APIs, one dialect a file, with no I/O. `exchange.py` defines the terms."""

from sidecar.apis.chat import ChatExchange
from sidecar.apis.exchange import Exchange

_BY_PATH_END: dict[str, type[Exchange]] = {
    "/chat/completions": ChatExchange,
}


def dialect_for(path: str) -> type[Exchange] | None:
    for end, dialect in _BY_PATH_END.items():
        if path.endswith(end):
            return dialect
    return None
