"""Which requests get search."""

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.protocols.request import ClientRequest, text_of
from sidecar.toolcalls.definitions import SEARCH
from sidecar.toolcalls.mcp import holds_our_search, names_mcp_search
from sidecar.tracing import NotOffered

MAX_MODEL_CHARS = 1000
MAX_JOB_MESSAGES = 4
JOB_ENDS = 300  # the characters at each end of a prompt that a pattern sees. Between them may be an upload


def with_search(request: ClientRequest, headers: Mapping[str, str], settings: Settings) -> ClientRequest | NotOffered:
    """The request, with what its headers say of search; or else why it gets none."""
    options, web_search = request.options, settings.web_search
    boons = headers.get(web_search.header, "").lower().replace(",", " ").split()
    if len(request.model) > MAX_MODEL_CHARS:  # what is known of a model is kept under its name
        return "unreadable"
    if not settings.can_search:
        return "switched_off"
    if options.search == "never" or "off" in boons:
        return "declined"
    if headers.get("x-sidecar-task"):
        return "background_job"
    grant = settings.grant(request.model).web_search
    if not grant:
        return "model_rule"
    if options.search == "undeclared" and (grant != "always" or options.constrained):
        return "no_hosted_tool"
    # A client that brings a search of its own keeps it, unless it also declares the hosted tool.
    own_search = (SEARCH,) if options.declared else (SEARCH, *web_search.client_search_tools)
    if not request.client_tools.isdisjoint(own_search):
        return "client_has_search"
    if options.search != "forced" and _has_mcp_search(request):
        return "client_has_search"
    if _is_background_job(request, web_search.background_jobs):
        return "background_job"
    if SEARCH in boons and options.search in ("allowed", "offered"):
        return replace(request, options=replace(options, search="asked"))
    if options.search == "allowed" and (grant == "on_request" or options.only_if_asked):
        return "not_asked"
    return request


def _has_mcp_search(request: ClientRequest) -> bool:
    """Our own MCP tool always counts. Another server's counts as any search that a client brings."""
    if holds_our_search(request.body.get("tools")):
        return True
    return not request.options.declared and names_mcp_search(request.client_tools)


def _is_background_job(request: ClientRequest, patterns: tuple[str, ...]) -> bool:
    """A job is a new conversation, whose system prompt or first message is the front end's own text."""
    if len(request.history) > MAX_JOB_MESSAGES:
        return False
    for item in (*request.history, {"content": request.body.get("system") or request.body.get("instructions")}):
        if isinstance(item, dict) and item.get("role") != "assistant" and (text := text_of(item)):
            ends = (text if len(text) <= 2 * JOB_ENDS else f"{text[:JOB_ENDS]}\n{text[-JOB_ENDS:]}").lstrip()
            for pattern in _compiled(patterns):
                if pattern.match(ends):
                    return not any(request.texts("assistant"))
    return False


@lru_cache(maxsize=4)
def _compiled(patterns: tuple[str, ...]) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.DOTALL) for pattern in patterns]
