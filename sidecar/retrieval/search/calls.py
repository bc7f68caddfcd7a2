"""Notes each call to a provider that one search makes, for the request's trace."""

from time import perf_counter
from typing import Literal

from msgspec import Struct

from sidecar.retrieval.search.health import ProviderHealth
from sidecar.types import ProviderCall

CallOutcome = Literal["success", "error", "timeout", "cancelled"]


class _Call(Struct):
    member: ProviderHealth
    began: float
    ended: float | None = None
    outcome: CallOutcome = "cancelled"
    reason: str = ""


class CallLog:
    """It outlives the search, so a failed or cancelled search still shows whom it asked."""

    def __init__(self) -> None:
        self.cached = False  # the results came from the cache, or from an equal search in flight
        self._began = perf_counter()
        self._calls: list[_Call] = []

    def begin(self, member: ProviderHealth) -> None:
        self._calls.append(_Call(member, perf_counter()))

    def end(self, member: ProviderHealth, outcome: CallOutcome, reason: str = "") -> None:
        """The first ending counts: a call that the pool has given up on is cancelled afterwards."""
        for call in self._calls:
            if call.member is member and call.ended is None:
                call.ended, call.outcome, call.reason = perf_counter(), outcome, reason

    def calls(self) -> tuple[ProviderCall, ...]:
        now = perf_counter()
        return tuple(
            ProviderCall(
                provider=call.member.name,
                start=call.began - self._began,
                seconds=(call.ended or now) - call.began,
                outcome=call.outcome,
                personal_key=call.member.personal,
                reason=call.reason,
            )
            for call in self._calls
        )
