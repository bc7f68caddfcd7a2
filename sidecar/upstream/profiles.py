"""Keeps a profile for each model: what the server says of it, and what its requests have shown."""

import asyncio
from collections import deque
from collections.abc import Mapping
from statistics import median_low
from typing import Self

from cachetools import LRUCache, TTLCache
from msgspec import Struct, field
from msgspec.structs import replace

from sidecar.clock import Clock
from sidecar.types import ServerKind
from sidecar.upstream.client import Upstream, UpstreamError
from sidecar.upstream.discovery import Discovery
from sidecar.upstream.profile import AlwaysThinks, CallsTools, ModelFact, ModelProfile, ReadingSpeed, TokenWeight
from sidecar.upstream.restrictions import ModelUse, Restrictions
from sidecar.upstream.speed import SpeedHistory

FRESH_S = 60
RETRY_S = 10
WAIT_S = 1.0  # for a model's first profile. Later ones are fetched while requests go on
MAX_MODELS = 1000
RECENT_WEIGHTS = 8
_UNKNOWN = ModelProfile(own_prompt=True)  # the tool's description is enough without the note


class _Model(Struct):
    profile: ModelProfile | None = None
    expiry: float = 0.0
    has_called: bool = False
    always_thinks: bool = False
    weights: dict[str, deque[float]] = {}
    speed: SpeedHistory = field(default_factory=SpeedHistory)
    loaded_context: int | None = None
    # A request has set its own `num_ctx` since the size was last asked for. Ollama's is then that request's.
    resized: bool = False


class Profiles:
    def __init__(self, upstream: Upstream, clock: Clock) -> None:
        self._clock = clock
        self._upstream = upstream
        self._restrictions = Restrictions(clock.monotonic)
        self._kind: tuple[ServerKind, int] | None = None  # with the count of outages when it was found
        self._models: LRUCache[str, _Model] = LRUCache(MAX_MODELS)
        # By credentials too, so that one caller's bad key keeps nothing from another.
        self._attempts: TTLCache[tuple[str, ...], asyncio.Task[ModelProfile | None]] = TTLCache(
            MAX_MODELS, RETRY_S, clock.monotonic
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for attempt in self._attempts.values():
            attempt.cancel()

    async def get(self, use: ModelUse) -> ModelProfile:
        model, credentials = use.model, use.credentials
        known = self._known(model)
        profile = known.profile
        if known.expiry < self._clock.monotonic():
            key = (model, *credentials.values())
            if not (attempt := self._attempts.get(key)):
                attempt = self._attempts[key] = asyncio.create_task(self._discover(known, model, credentials))
            profile = profile or await _within_wait(attempt)
        profile = profile or _UNKNOWN
        if known.resized and profile.resizes_context:
            profile = replace(profile, context_guessed=True)
        # Too low a token estimate costs one retry, unless the server silently cuts the prompt. Too high a one shrinks
        # the evidence, so one caller's odd text must not set it for the others.
        usual = max if profile.truncates_prompt else median_low
        profile = replace(
            profile,
            calls_tools=profile.calls_tools or known.has_called,
            no_tools="metadata" if use.api in profile.apis_without_tools else profile.no_tools,
            always_thinks=known.always_thinks,
            token_weights={script: usual(weights) for script, weights in known.weights.items()},
            size_by_speed=known.speed.size,
            tokens_per_second=known.speed.tokens_per_second,
        )
        return self._restrictions.apply(profile, use)

    async def loaded_context(self, model: str, credentials: Mapping[str, str]) -> int | None:
        """Asks the server for the model's size, just after it has answered a request that set none."""
        known = self._known(model)
        known.resized = False
        profile = await _within_wait(asyncio.create_task(self._discover(known, model, credentials)))
        return profile.context_tokens if profile else None

    def note_resize(self, model: str) -> None:
        self._known(model).resized = True

    def learn(self, fact: ModelFact, use: ModelUse) -> None:
        known = self._known(use.model)
        match fact:
            case CallsTools():
                known.has_called = True
            case AlwaysThinks():
                known.always_thinks = True
            case TokenWeight(script, weight):
                known.weights.setdefault(script, deque(maxlen=RECENT_WEIGHTS)).append(weight)
            case ReadingSpeed():
                known.speed.add(fact)
            case _:
                self._restrictions.learn(fact, use, known.profile or _UNKNOWN)

    def forget(self) -> None:
        self._kind = None
        self._models.clear()
        self._attempts.clear()
        self._restrictions.clear()

    def _known(self, model: str) -> _Model:
        if (known := self._models.get(model)) is None:
            known = self._models[model] = _Model()
        return known

    async def _discover(self, known: _Model, model: str, credentials: Mapping[str, str]) -> ModelProfile | None:
        """What this caller can find out. It is kept for all, unless the server refused the caller something."""
        upstream, discovery = self._upstream, Discovery(self._upstream, model, credentials)
        try:
            kind = self._kind[0] if self._kind and self._kind[1] == upstream.outages else await discovery.server_kind()
            profile = await discovery.profile(kind)
            if profile.context_guessed and profile.resizes_context and not known.resized:
                known.loaded_context = await discovery.loaded_context() or known.loaded_context
        except UpstreamError as error:
            if error.status != 401:
                known.profile, known.expiry = known.profile or _UNKNOWN, self._clock.monotonic() + RETRY_S
            return None
        if profile.context_guessed and known.loaded_context:
            profile = replace(profile, context_tokens=known.loaded_context, context_guessed=False)
        if kind != "other" or not discovery.refused:
            self._kind = kind, upstream.outages
        if discovery.refused:
            return replace(profile, own_prompt=True)
        known.profile, known.expiry = profile, self._clock.monotonic() + FRESH_S
        return profile


async def _within_wait(attempt: asyncio.Task[ModelProfile | None]) -> ModelProfile | None:
    if not attempt.done():
        await asyncio.wait([attempt], timeout=WAIT_S)
    return attempt.result() if attempt.done() and not attempt.cancelled() else None
