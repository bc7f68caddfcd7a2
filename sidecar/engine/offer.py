"""Which requests get search."""

from collections.abc import Mapping

from sidecar.config import Settings
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.tools import SEARCH

MAX_MODEL_CHARS = 1000


def is_offered(request: ClientRequest, headers: Mapping[str, str], settings: Settings) -> bool:
    options, web_search = request.options, settings.web_search
    boons = {boon.strip() for boon in headers.get(web_search.header, "").lower().split(",")}
    if len(request.model) > MAX_MODEL_CHARS:  # what is known of a model is kept under its name
        return False
    if options.search == "never" or "off" in boons or headers.get("x-sidecar-task") or not settings.can_search:
        return False
    # A client that brings a search of its own keeps it, unless it also declares the hosted tool.
    own_search = (SEARCH,) if options.declared else (SEARCH, *web_search.client_search_tools)
    if not request.client_tools.isdisjoint(own_search):
        return False
    grant = settings.grant(request.model).web_search
    if options.search != "allowed" or SEARCH in boons:
        return bool(grant)
    return grant is True and not options.only_if_asked
