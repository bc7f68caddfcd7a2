"""Our tools as MCP clients list them, and how to know them again among a client's tools."""

import re
from collections.abc import Iterable
from datetime import date
from typing import Any

from sidecar.jsonio import as_dict, as_list, as_str
from sidecar.toolcalls.definitions import FETCH, SEARCH, Tool, search_tool

# It ends the search tool's description, which a client passes on whatever it does to the name.
SIGNATURE = "Served by search-sidecar."
# Claude Code writes mcp__NAME__web_search, opencode and Open WebUI NAME_web_search, and LibreChat web_search_mcp_NAME.
_PREFIXED_SEARCH = re.compile(rf"[_.:/-]{SEARCH}$|^{SEARCH}_mcp_")
_MAX_NESTING = 3  # a function in a tool in a namespace

MCP_FETCH_TOOL = Tool(
    FETCH,
    "Read a web page, a PDF or an Office file. A long one comes in parts.",
    {
        "type": "object",
        "properties": {
            "url": {"type": "string"},
            "question": {"type": "string", "description": "Gives a long page's best passages, in place of its start."},
            "part": {"type": "integer", "description": "Which part to read, from 1."},
        },
        "required": ["url"],
    },
)


def mcp_search_tool(description: str) -> Tool:
    tool = search_tool(description, date.today(), with_filters=True)
    return Tool(SEARCH, f"{tool.description} It gives the best passages of the pages. {SIGNATURE}", tool.parameters)


def names_mcp_search(names: Iterable[str]) -> bool:
    """Whether a tool is some MCP server's `web_search`, under the name that its client gave it."""
    return any(_PREFIXED_SEARCH.search(name) for name in names)


def holds_our_search(tools: Any, depth: int = 0) -> bool:
    """Whether a request's tools hold our own MCP search, under any name."""
    for tool in as_list(tools):
        fields = as_dict(as_dict(tool).get("function", tool))
        if SIGNATURE in as_str(fields.get("description")):
            return True
        if depth < _MAX_NESTING and holds_our_search(fields.get("tools"), depth + 1):
            return True
    return False
