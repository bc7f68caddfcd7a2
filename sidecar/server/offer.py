"""Which requests get the tool."""

from collections.abc import Mapping

from sidecar.config import Settings
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.tools import SEARCH

MAX_MODEL_CHARS = 1000


def is_offered(exchange: Exchange, headers: Mapping[str, str], settings: Settings) -> bool:
    wish, web_search = exchange.wish, settings.web_search
    boons = {boon.strip() for boon in headers.get(web_search.header, "").lower().split(",")}
    if len(exchange.model) > MAX_MODEL_CHARS:  # what is known of a model is kept under its name
        return False
    if wish.search == "never" or "off" in boons or headers.get("x-sidecar-task") or not settings.can_search:
        return False
    # A client that brings a search of its own keeps it. A hosted tool is a clearer wish than such a name.
    if SEARCH in exchange.client_tools or (
        not wish.named and exchange.client_tools & set(web_search.client_search_tools)
    ):
        return False
    grant = settings.grant(exchange.model).web_search
    if wish.search == "asked" or SEARCH in boons:
        return bool(grant)
    return grant is True and not wish.only_if_asked
