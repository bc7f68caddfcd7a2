"""How the read of a page fails."""

from sidecar.types import LookupFailed, PageStatus

# The reasons for which the operator is told a fix.
NO_ADDRESS_FOR_PROXY = "its name has no address here, so the proxy was not asked"
FAKE_ADDRESS = "its address is in 198.18.0.0/15"
PROXY_FAILED = "the proxy failed"
TLS_FAILED = "TLS failed"


class PageFailed(LookupFailed):
    """The model is told the message. The operator sees the status and the short reason."""

    status: PageStatus = "failed"

    def __init__(self, message: str, reason: str) -> None:
        super().__init__("not_allowed" if self.status == "refused" else "failed", message)
        self.reason = reason


class Refused(PageFailed):
    """The guard or a domain list forbids the page."""

    status = "refused"


class Busy(PageFailed):
    """The sidecar has no room for the page just now."""

    status = "busy"


class NeedsBrowser(PageFailed):
    """We got no text from the page, but a browser might."""


class Unreachable(NeedsBrowser):
    status = "unreachable"

    def __init__(self, reason: str) -> None:
        super().__init__("The page could not be reached", reason)


class Wall(NeedsBrowser):
    """The site sent a bot check, a login form, a consent form, or a page that only its scripts fill."""

    status = "wall"
