"""How a request's model gets to search.

- `tools`: it is offered functions, and calls them.
- `prompted`: it is told in words to reply with `web_search("query")`, and gets the results as plain text.
- `first`: the sidecar searches before it asks the model, whose only round has the results.
"""

from typing import NamedTuple

from sidecar.config import Grant
from sidecar.jsonio import as_dict
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest, is_from_user
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import StrategyName, StrategyReason
from sidecar.upstream.profile import ModelProfile

_EXPLANATIONS: dict[StrategyReason, str] = {
    "default": "nothing says that it cannot call tools",
    "setting": "function_calling is prompt",
    "metadata": "the server says that its template has no tools",
    "refused": "the server refuses tools for it",
    "usage": "its prompts' token counts show that its template drops tools",
    "always": "web_search is always",
    "forced": "the client forced a search",
    "asked": "the client asked for search, and the model cannot call tools",
    "constrained": "the client asked for search, and its schema or grammar rules out a call",
}


class Strategy(NamedTuple):
    name: StrategyName
    reason: StrategyReason

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self.reason]


def for_calls(grant: Grant, profile: ModelProfile) -> Strategy:
    """How the model asks for a search itself."""
    if grant.function_calling == "prompt":
        return Strategy("prompted", "setting")
    return Strategy("prompted", profile.no_tools) if profile.no_tools else Strategy("tools", "default")


def for_model(grant: Grant, profile: ModelProfile) -> Strategy:
    """For an ordinary message."""
    return Strategy("first", "always") if grant.web_search == "always" else for_calls(grant, profile)


def for_request(request: ClientRequest, grant: Grant, profile: ModelProfile) -> Strategy:
    options, calls = request.options, for_calls(grant, profile)
    if options.search == "forced":
        return Strategy("first", "forced")
    if (options.search != "asked" and grant.web_search != "always") or not _may_search_first(request):
        return calls
    if grant.web_search == "always":
        return Strategy("first", "always")
    if calls.name == "prompted":
        return Strategy("first", "asked")
    # vLLM, SGLang, llama.cpp and Ollama hold the whole reply to the grammar, so the model could never call.
    return Strategy("first", "constrained") if options.constrained and profile.server != "other" else calls


def _may_search_first(request: ClientRequest) -> bool:
    """Only on a user's turn, not after a tool's result. Claude Code may put a system message last."""
    messages = (as_dict(item) for item in reversed(request.history))
    last = next((message for message in messages if message.get("role") not in SYSTEM_ROLES), {})
    return SEARCH in request.options.tools and is_from_user(last)
