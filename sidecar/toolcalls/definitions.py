"""The tools as the model sees them. But for the date, their bytes never vary, so prefix caches keep working."""

from datetime import date
from functools import lru_cache
from typing import get_args

from msgspec import Struct

from sidecar.jsonio import Json
from sidecar.types import TimeRange, Topic

SEARCH = "web_search"
FETCH = "web_fetch"
NAMES = (SEARCH, FETCH)
# gpt-oss was trained with a browser of its own, and calls that. Some servers drop the name's first part.
ALIASES = {"browser.search": SEARCH, "search": SEARCH, "browser.open": FETCH, "open": FETCH}
MAX_DOMAINS = 10


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: Json


_QUERY_ONLY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
_WITH_FILTERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string"},
        "domains": {"type": "array", "items": {"type": "string"}},
        "topic": {"type": "string", "enum": get_args(Topic)},
        "time_range": {"type": "string", "enum": get_args(TimeRange)},
    },
    "required": ["query"],
}

FETCH_TOOL = Tool(
    FETCH,
    "Read a URL. Give no question to read it all, in order.",
    {
        "type": "object",
        "properties": {"url": {"type": "string"}, "question": {"type": "string"}, "part": {"type": "integer"}},
        "required": ["url"],
    },
)


@lru_cache(maxsize=16)
def search_tool(description: str, today: date, with_filters: bool) -> Tool:
    """A small model makes up values for the filters, and calls the tool more readily without them."""
    parameters = _WITH_FILTERS if with_filters else _QUERY_ONLY
    return Tool(SEARCH, f"{description} Today is {today.isoformat()}.", parameters)


def tool_named(name: str) -> str:
    """The tool of ours that a model means, as by Kimi's `functions.web_search:0`. Any other name stays as it is."""
    return ALIASES.get(name) or next((ours for ours in NAMES if ours in name), name)


def declared(tool: Tool, strict: bool) -> Json:
    """As OpenAI's APIs declare a function. Beside a schema for the answer, vLLM admits only a strict tool's calls."""
    described = {"name": tool.name, "description": tool.description}
    if not strict:
        return {**described, "parameters": tool.parameters}
    required = {name: tool.parameters["properties"][name] for name in tool.parameters["required"]}
    parameters = {**tool.parameters, "properties": required, "additionalProperties": False}
    return {**described, "parameters": parameters, "strict": True}
