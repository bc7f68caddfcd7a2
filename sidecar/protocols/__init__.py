"""The model APIs, each a dialect with no I/O. Start at `exchange.py`."""

from sidecar.protocols.chat import ChatExchange
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.messages import CountExchange, MessagesExchange
from sidecar.protocols.ollama import OllamaExchange
from sidecar.protocols.responses import ResponsesExchange

_BY_PATH_END: dict[str, type[Exchange]] = {
    "/chat/completions": ChatExchange,
    "/v1/responses": ResponsesExchange,
    "/v1/messages": MessagesExchange,
    "/v1/messages/count_tokens": CountExchange,
    "/api/chat": OllamaExchange,
}


def dialect_for(path: str) -> type[Exchange] | None:
    for end, dialect in _BY_PATH_END.items():
        if path.endswith(end):
            return dialect
    return None
