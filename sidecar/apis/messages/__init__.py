"""Anthropic's Messages API, with its server tools for search and fetch."""

from sidecar.apis.messages.exchange import CountExchange, MessagesExchange

__all__ = ["CountExchange", "MessagesExchange"]
