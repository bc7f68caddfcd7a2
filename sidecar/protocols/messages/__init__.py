"""Anthropic's Messages API, with its server tools for search and fetch."""

from sidecar.protocols.messages.exchange import CountExchange, MessagesExchange

__all__ = ["CountExchange", "MessagesExchange"]
