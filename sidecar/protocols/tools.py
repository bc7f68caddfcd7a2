"""The tools as the model sees them. But for the date, their bytes never vary, so prefix caches keep working."""

from dataclasses import dataclass
from datetime import date
from typing import get_args

from sidecar.jsonio import Json
from sidecar.types import TimeRange, Topic

SEARCH = "web_search"
FETCH = "web_fetch"
NAMES = (SEARCH, FETCH)
MAX_DOMAINS = 10


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: Json


_SEARCH_PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "A short query, as typed into a search engine"},
        "domains": {
            "type": "array",
            "items": {"type": "string"},
            "maxItems": MAX_DOMAINS,
            "description": "Only these sites, if the user named any",
        },
        "topic": {"type": "string", "enum": get_args(Topic)},
        "time_range": {"type": "string", "enum": get_args(TimeRange)},
    },
    "required": ["query"],
}

FETCH_TOOL = Tool(
    FETCH,
    "Read a web page, when a search snippet is not enough. Only a URL from the search results or from the user "
    "can be opened.",
    {
        "type": "object",
        "properties": {
            "url": {"type": "string"},
            "question": {"type": "string", "description": "What to look for in the page"},
        },
        "required": ["url", "question"],
    },
)


def search_tool(description: str) -> Tool:
    return Tool(SEARCH, f"{description} Today is {date.today().isoformat()}.", _SEARCH_PARAMETERS)
