"""Which sites have stopped answering, and whether the whole web seems out of reach."""

import time
from collections.abc import Sequence

from cachetools import TTLCache

from sidecar.retrieval.pages.address import origin_of
from sidecar.retrieval.pages.advice import Advice, advise, is_unreached
from sidecar.types import Caller, PageRead

SILENT_READS = 3  # an origin is silent after this many reads in a row got no reply
SILENT_REQUESTS = 3  # the web seems out of reach after this many requests in a row reached no page
SILENT_ORIGINS = 3  # and they tried at least this many origins
MEMORY_S = 60
MAX_ORIGINS = 4096


class Reach:
    def __init__(self) -> None:
        self._unanswered: TTLCache[str, int] = TTLCache(MAX_ORIGINS, MEMORY_S)
        self._last_reply = float("-inf")
        self._silent_requests: list[Caller] = []
        self._silent_origins: set[str] = set()
        self._advice: Advice | None = None

    @property
    def advice(self) -> Advice | None:
        """Set while the web seems out of reach. It informs the operator, and changes nobody's wait."""
        is_lasting = len(self._silent_requests) >= SILENT_REQUESTS and len(self._silent_origins) >= SILENT_ORIGINS
        return self._advice if is_lasting else None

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

    def note_search(self, pages: Sequence[PageRead], caller: Caller) -> None:
        advice = advise(pages)
        if not advice or time.monotonic() - self._last_reply < MEMORY_S:
            return
        self._advice = advice
        if len(self._silent_origins) < SILENT_ORIGINS:
            self._silent_origins |= {origin_of(page.url) for page in pages if is_unreached(page)}
        # A request's searches share one Caller object, and count once.
        is_new = all(caller is not other for other in self._silent_requests)
        if is_new and len(self._silent_requests) < SILENT_REQUESTS:
            self._silent_requests.append(caller)
