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
MAX_DOMAINS = 10


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: Json


_SEARCH_PARAMETERS = {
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


def search_tool(description: str) -> Tool:
    return _search_tool(description, date.today())


@lru_cache(maxsize=4)
def _search_tool(description: str, today: date) -> Tool:
    return Tool(SEARCH, f"{description} Today is {today.isoformat()}.", _SEARCH_PARAMETERS)


def declared(tool: Tool, strict: bool) -> Json:
    """As OpenAI's APIs declare a function. Beside a schema for the answer, vLLM admits only a strict tool's calls."""
    described = {"name": tool.name, "description": tool.description}
    if not strict:
        return {**described, "parameters": tool.parameters}
    required = {name: tool.parameters["properties"][name] for name in tool.parameters["required"]}
    parameters = {**tool.parameters, "properties": required, "additionalProperties": False}
    return {**described, "parameters": parameters, "strict": True}
