"""OpenAI's Responses API, with its hosted web search tool."""

from sidecar.protocols.responses.exchange import ResponsesExchange

__all__ = ["ResponsesExchange"]
