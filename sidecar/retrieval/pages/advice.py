"""What the operator can do when none of a search's pages can be read. No I/O."""

from collections.abc import Sequence

from msgspec import Struct

from sidecar.retrieval.pages.errors import FAKE_ADDRESS, NO_ADDRESS_FOR_PROXY, PROXY_FAILED, TLS_FAILED
from sidecar.types import PageRead

OUT_OF_REACH = "no result page can be reached, so searches hand over snippets only"

_FIXES = {
    NO_ADDRESS_FOR_PROXY: (
        "this machine cannot resolve their names; if the proxy can, and it refuses private addresses, "
        "set web_search.proxy_resolves_names to true"
    ),
    FAKE_ADDRESS: (
        "their names resolve to 198.18.0.0/15, as they do behind a proxy such as Clash; "
        "add that network to web_search.private_hosts"
    ),
    PROXY_FAILED: "check the address and password in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY, and that the proxy runs",
    TLS_FAILED: "if a proxy signs their certificates, name a file with its authority in SSL_CERT_FILE",
}
_USUAL_FIX = "let the sidecar reach the web (it obeys HTTPS_PROXY), or set web_search.read_pages to false"


class Advice(Struct, frozen=True):
    cause: str
    fix: str


def is_unreached(page: PageRead) -> bool:
    return page.status in ("late", "unreachable") or page.reason.startswith(FAKE_ADDRESS)


def advise(pages: Sequence[PageRead]) -> Advice | None:
    """Gives None if some site answered, or if none was tried."""
    tried = [page for page in pages if is_unreached(page) or page.status not in ("given", "refused", "busy")]
    if not tried or not all(map(is_unreached, tried)):
        return None
    for reason, fix in _FIXES.items():
        if any(page.reason.startswith(reason) for page in tried):
            return Advice(OUT_OF_REACH, fix)
    is_slow = any(page.status == "late" for page in tried)
    return Advice(OUT_OF_REACH, _USUAL_FIX + ("; on a slow line, raise page_wait_ms" if is_slow else ""))
