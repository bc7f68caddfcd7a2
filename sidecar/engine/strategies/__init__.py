"""How a request's model gets to search. Each strategy has a file, and this one chooses among them."""

from sidecar.config import Grant
from sidecar.engine.strategies.base import Strategy
from sidecar.engine.strategies.prompted import Prompted
from sidecar.engine.strategies.search_first import SearchFirst
from sidecar.engine.strategies.tool_calls import ToolCalls
from sidecar.jsonio import as_dict
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest, is_from_user
from sidecar.toolcalls.definitions import SEARCH
from sidecar.upstream.profile import ModelProfile

__all__ = ["BY_NAME", "Prompted", "SearchFirst", "Strategy", "ToolCalls", "for_model", "for_request"]

BY_NAME: dict[str, type[Strategy]] = {kind.name: kind for kind in (ToolCalls, Prompted, SearchFirst)}


def for_model(grant: Grant, profile: ModelProfile) -> Strategy:
    """The strategy for an ordinary message."""
    return SearchFirst("always") if grant.web_search == "always" else _for_calls(grant, profile)


def for_request(request: ClientRequest, grant: Grant, profile: ModelProfile) -> Strategy:
    options = request.options
    if options.search == "forced":
        return SearchFirst("forced")
    by_calls = _for_calls(grant, profile)
    if not _may_search_first(request):
        return by_calls
    if grant.web_search == "always":
        return SearchFirst("always")
    if options.search == "asked" and isinstance(by_calls, Prompted):
        return SearchFirst("asked")
    if options.search == "asked" and options.constrained and profile.grammar_blocks_calls:
        return SearchFirst("constrained")
    return by_calls


def _for_calls(grant: Grant, profile: ModelProfile) -> Strategy:
    """The strategy by which the model itself asks for a search."""
    if grant.function_calling == "prompt":
        return Prompted("setting")
    return Prompted(profile.no_tools) if profile.no_tools else ToolCalls("default")


def _may_search_first(request: ClientRequest) -> bool:
    """The sidecar searches first only on a user's turn. Claude Code may put a system message after that."""
    messages = (as_dict(item) for item in reversed(request.history))
    last = next((message for message in messages if message.get("role") not in SYSTEM_ROLES), {})
    return SEARCH in request.options.tools and is_from_user(last)
