"""One provider in the pool, with its last failure, its cooldown and its quota. No I/O.

Each wait is checked against its start as well as its end, so that a clock that is put back prolongs none.
"""

from typing import Literal

from msgspec import Struct

from sidecar.clock import Clock
from sidecar.config import Provider
from sidecar.retrieval.limits import clock_time
from sidecar.retrieval.search.providers.base import ErrorKind, ProviderError
from sidecar.store import quota_counter

PROBE_S = 300  # how often a provider with a bad key or no credit gets another chance
FIRST_COOLDOWN_S = 5
LONGEST_COOLDOWN_S = 120
LONGEST_HINT_S = 86400
EMPTY_SEARCHES_TO_FLAG = 3  # in a row, with failed engines: one alone may be a query that nothing matches
SHORT_WAIT_S = 2  # a rate limit this short is waited out when no other provider answers
_NOT_IN_A_CALL = {"enabled", "quota", "merge"}


class ProviderState(Struct, frozen=True):
    name: str
    # "benched" is in a cooldown. "failing" is still asked, but no call has succeeded since its last failure.
    state: Literal["ready", "failing", "benched", "out_of_quota", "no_key", "off"]
    reason: str = ""  # the cause and its fix, in every state but "ready"
    quota_remaining: int | None = None  # None with no quota, and until the store has been asked
    called: bool = False  # whether a call with this entry has succeeded or failed, in this process


class ProviderHealth:
    def __init__(self, name: str, provider: Provider, clock: Clock, personal: bool = False) -> None:
        self._clock = clock
        self.name = name
        self.provider = provider
        self.personal = personal  # it holds a user's own key, and lasts for one search
        self.rate = provider.rate
        self.counter = quota_counter(name, provider)
        self.error: ProviderError | None = None  # the last, until a call succeeds
        self.called = False
        self._failed_at = 0.0
        self._cooldown_until = 0.0
        self._failures = 0
        self._empty_searches = 0
        self._quota_left: int | None = None
        self._quota_resets_at = 0.0

    def with_entry(self, provider: Provider) -> "ProviderHealth":
        """After an edit. A new key or address starts afresh, but a new quota mends no failure."""
        if provider == self.provider:
            return self
        health = ProviderHealth(self.name, provider, self._clock)
        if provider.model_dump(exclude=_NOT_IN_A_CALL) == self.provider.model_dump(exclude=_NOT_IN_A_CALL):
            health.error, health._failed_at, health._cooldown_until = self.error, self._failed_at, self._cooldown_until
            health.called = self.called
        return health

    @property
    def ready(self) -> bool:
        return not self._cooldown_left and not self.out_of_quota

    @property
    def last_resort(self) -> bool:
        """In a cooldown, but worth a try when the others have failed."""
        if self.ready or self.out_of_quota or self.error is None:
            return False
        return self.error.kind is not ErrorKind.SETUP and self.wait_s <= SHORT_WAIT_S

    @property
    def wait_s(self) -> float:
        """What is left of a wait that the provider asked for."""
        return self._cooldown_left if self.error and self.error.wait_s else 0

    @property
    def _cooldown_left(self) -> float:
        now = self._clock.time()
        return self._cooldown_until - now if self._failed_at <= now < self._cooldown_until else 0

    @property
    def out_of_quota(self) -> bool:
        return self.quota_remaining == 0

    @property
    def quota_remaining(self) -> int | None:
        if self.rate is None or self._quota_left is None:
            return None
        window_left = self._quota_resets_at - self._clock.time()
        return self._quota_left if 0 < window_left <= self.rate.seconds else self.rate.count

    def note_quota(self, remaining: int, resets_at: float) -> None:
        self._quota_left, self._quota_resets_at = remaining, resets_at

    def note_call(self) -> None:
        """Only one search at a time retries a provider whose key or set-up failed."""
        if self.error and self.error.kind is ErrorKind.SETUP:
            self._cooldown_until = self._clock.time() + PROBE_S

    def note_success(self, started_at: float) -> None:
        self.called = True
        if not started_at < self._failed_at <= self._clock.time():  # an older call says nothing about the failure
            self.error, self._empty_searches = None, 0
            self.clear_cooldown()

    def note_failure(self, error: ProviderError) -> None:
        self.called = True
        now = self._clock.time()
        if error.kind is ErrorKind.ENGINES:
            self._empty_searches += 1
            if self._empty_searches < EMPTY_SEARCHES_TO_FLAG:
                return
        if error.kind in (ErrorKind.QUERY, ErrorKind.ENGINES):  # the next query may do well, so no cooldown
            if not self._cooldown_left:
                self.error, self._failed_at = error, now
            return
        if error.kind is ErrorKind.SETUP:
            pause: float = PROBE_S
        elif error.wait_s:
            pause = min(error.wait_s, LONGEST_HINT_S)
        elif self._cooldown_left:
            return  # calls that fail together count once
        else:
            pause = min(FIRST_COOLDOWN_S << self._failures, LONGEST_COOLDOWN_S)
            self._failures += 1
        self.error, self._failed_at, self._cooldown_until = error, now, now + pause

    def clear_cooldown(self) -> None:
        """For a reload, which says that a key or a setting was mended. Any other failure still shows."""
        self._cooldown_until, self._failures = 0, 0
        if self.error and self.error.kind is ErrorKind.SETUP:
            self.error = None

    def state(self) -> ProviderState:
        name, left = self.name, self.quota_remaining
        if not self.provider.enabled:
            return ProviderState(name, "off", "it is switched off")
        if not self.provider.in_rotation:
            return ProviderState(name, "no_key", "it has no key: set one")
        if self.out_of_quota:
            return ProviderState(name, "out_of_quota", self.quota_reason, left, self.called)
        # A bad key is still bad when its probe is due.
        if self.error and (self.error.kind is ErrorKind.SETUP or not self.ready):
            return ProviderState(name, "benched", self.error.reason, left, self.called)
        if self.error:
            return ProviderState(name, "failing", self.error.reason, left, self.called)
        return ProviderState(name, "ready", "", left, self.called)

    @property
    def quota_reason(self) -> str:
        until = clock_time(self._quota_resets_at, self._clock.time())
        return f"its quota is used up until {until}: wait, or raise its quota"
