"""Which sites have stopped answering, and whether the whole web seems out of reach."""

import time

from cachetools import TTLCache

from sidecar.types import Caller

SILENT_READS = 3  # an origin is silent after this many reads in a row got no reply
SILENT_REQUESTS = 3  # the web seems out of reach after this many requests in a row reached no page
SILENT_ORIGINS = 3  # and they tried at least this many origins
MEMORY_S = 60
MAX_ORIGINS = 4096

OUT_OF_REACH = (
    "no result page can be reached, so searches hand over snippets only: let the sidecar reach the web "
    "(it obeys HTTPS_PROXY), or set web_search.read_pages to false"
)


class Reach:
    def __init__(self) -> None:
        self._unanswered: TTLCache[str, int] = TTLCache(MAX_ORIGINS, MEMORY_S)
        self._last_reply = float("-inf")
        self._silent_requests: list[Caller] = []
        self._silent_origins: set[str] = set()

    @property
    def web_is_out_of_reach(self) -> bool:
        """This only informs the operator. One caller's searches must not change how long others wait."""
        return len(self._silent_requests) >= SILENT_REQUESTS and len(self._silent_origins) >= SILENT_ORIGINS

    def is_silent(self, origin: str) -> bool:
        return self._unanswered.get(origin, 0) >= SILENT_READS

    def note_reply(self, origin: str) -> None:
        self._unanswered.pop(origin, None)
        self._last_reply = time.monotonic()
        self._silent_requests.clear()
        self._silent_origins.clear()

    def note_late(self, origin: str) -> None:
        if not self.is_silent(origin):  # a silent origin's entry must expire, so that it gets a full wait again
            self._unanswered[origin] = self._unanswered.get(origin, 0) + 1

    def note_unreached(self, origins: set[str], caller: Caller) -> None:
        """Takes the origins that one search did not reach."""
        if not origins or time.monotonic() - self._last_reply < MEMORY_S:
            return
        if len(self._silent_origins) < SILENT_ORIGINS:
            self._silent_origins |= origins
        # A request's searches share one Caller object, and count once.
        is_new = all(caller is not other for other in self._silent_requests)
        if is_new and len(self._silent_requests) < SILENT_REQUESTS:
            self._silent_requests.append(caller)
