"""Which links of an opened page the model may follow.

The model cannot add to a link, but its choice among links can tell the site a few bits. So a public page's links are
followed only while the conversation holds nothing private.
"""

import re
from collections.abc import Sequence
from urllib.parse import urlsplit

from sidecar.addresses import is_address, is_listed, is_public, lists_networks
from sidecar.citations.links import links_in
from sidecar.engine.uploads import has_upload, texts_of_parts
from sidecar.evidence.sources import Evidence
from sidecar.evidence.writing import link_targets
from sidecar.jsonio import Json, as_dict, as_dicts, as_str
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest
from sidecar.types import LookupFailed
from sidecar.urls import url_key

_TEXT_PARTS = ("text", "input_text")
# With these, the server holds a part of the conversation that the sidecar cannot see.
_UNSEEN = ("previous_response_id", "conversation", "documents")
_LOCAL_NAME = re.compile(r"[^.]*|.*\.(?:localhost|local|internal|intranet|corp|lan|home|home\.arpa)")
_NOT_FOLLOWED = (
    "A public page's links are not opened in a conversation that holds a private page, an upload or a tool's result"
)


def is_shown_link(url: str, shown: Sequence[Evidence], request: ClientRequest, private_hosts: tuple[str, ...]) -> bool:
    """Whether an opened page showed exactly this link to its own origin.

    Raises LookupFailed where it did, but the conversation holds something private.
    """
    pages = [page for page in shown if page.is_page and page.sources and _links_to(page, url)]
    if not pages:
        return False
    if any(_is_surely_private(page, private_hosts) for page in pages):
        return True
    if _holds_clients_data(request) or _holds_private_page(shown, request, private_hosts):
        raise LookupFailed("not_given", _NOT_FOLLOWED)
    return True


def _links_to(page: Evidence, url: str) -> bool:
    """The model may leave out a link's anchor, which is never sent anyway."""
    if not _origin(url) or _origin(url) != _origin(_final_url(page)):
        return False
    return any(url in (link, link.partition("#")[0]) for link in link_targets(page.sources[0].text))


def _final_url(page: Evidence) -> str:
    """Of a page that a client replays, only the URL that was asked for is known."""
    return page.read.final_url if page.read else page.sources[0].url


def _is_surely_private(page: Evidence, private_hosts: tuple[str, ...]) -> bool:
    if is_listed(_host(_final_url(page)), private_hosts):
        return True
    # A read counts as private also where a private host redirected it to a public one.
    return bool(page.read and page.read.is_private and url_key(page.read.final_url) == url_key(page.read.url))


def _holds_private_page(shown: Sequence[Evidence], request: ClientRequest, private_hosts: tuple[str, ...]) -> bool:
    """An answer counts for the pages that it cites, also once their text is forgotten."""
    sources = [source for evidence in shown for source in evidence.sources]
    if any(source.is_private for source in sources):
        return True
    public = {_host(source.url) for source in sources if source.is_private is False}
    cited = [url for _, text in request.texts("assistant") for _, url in links_in(text)]
    unknown = {_host(url) for url in (*(source.url for source in sources), *cited)} - public
    return any(_may_be_private(host, private_hosts) for host in unknown)


def _may_be_private(host: str, private_hosts: tuple[str, ...]) -> bool:
    """For a host whose page was not read here, so that its address is unknown."""
    if is_listed(host, private_hosts):
        return True
    if is_address(host):
        return not is_public(host)
    # Any name could lead into a network that the operator has listed.
    return bool(_LOCAL_NAME.fullmatch(host)) or lists_networks(private_hosts)


def _holds_clients_data(request: ClientRequest) -> bool:
    """An upload, or the result of one of the client's own tools."""
    body = request.body
    if any(body.get(key) for key in _UNSEEN):
        return True
    prompts = [{"role": "system", "content": body.get(key)} for key in ("system", "instructions")]
    return any(_is_clients_data(as_dict(item)) for item in (*request.history, *prompts))


def _is_clients_data(item: Json) -> bool:
    role = item.get("role")
    if role in ("tool", "function") or as_str(item.get("type")).endswith(("_output", "_call", "item_reference")):
        return True
    parts = as_dicts(item.get("content"))
    if role not in ("user", *SYSTEM_ROLES):
        return any(as_str(part.get("type")).endswith("tool_result") for part in parts)
    if item.get("images") or any(part.get("type") not in _TEXT_PARTS for part in parts):
        return True
    return any(map(has_upload, texts_of_parts(item)))


def _origin(url: str) -> str:
    """Empty for a URL that has none."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return ""
    return f"{parts.scheme}://{parts.hostname}:{port}" if parts.hostname and "@" not in parts.netloc else ""


def _host(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return ""
