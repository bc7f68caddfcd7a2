"""OpenAI's Responses API, with its hosted web search tool."""

from sidecar.apis.responses.exchange import ResponsesExchange

__all__ = ["ResponsesExchange"]
