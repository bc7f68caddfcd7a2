"""Keeps a profile for each model: what the server says of it, and what its requests have shown."""

import asyncio
from collections.abc import Mapping
from time import monotonic
from typing import Self

from cachetools import LRUCache, TTLCache
from msgspec.structs import replace

from sidecar.jsonio import Json
from sidecar.upstream import discovery
from sidecar.upstream.client import Upstream, UpstreamError
from sidecar.upstream.profile import ModelProfile, Refusal, ServerKind
from sidecar.upstream.refusals import NO_SYSTEM_ROLE, NO_TOOLS, Refusals

FRESH_S = 60
RETRY_S = 5
WAIT_S = 1.0  # for a model's first profile. Later ones are fetched while requests go on
MAX_MODELS = 1000
_UNKNOWN = ModelProfile(own_prompt=True)  # the tool's description is enough without the note


class Profiles:
    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._refusals = {"tools": Refusals(NO_TOOLS), "note": Refusals(NO_SYSTEM_ROLE)}
        self._kind: tuple[ServerKind, int] | None = None  # with the count of outages when it was found
        self._known: LRUCache[str, tuple[ModelProfile, float]] = LRUCache(MAX_MODELS)  # with their expiry
        # By credentials too, so that one caller's bad key keeps nothing from another.
        self._attempts: TTLCache[tuple[str, ...], asyncio.Task[None]] = TTLCache(MAX_MODELS, RETRY_S)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for attempt in self._attempts.values():
            attempt.cancel()

    async def get(self, model: str, credentials: Mapping[str, str]) -> ModelProfile:
        known = self._known.get(model)
        if not known or known[1] < monotonic():
            key = (model, *credentials.values())
            if not (attempt := self._attempts.get(key)):
                attempt = self._attempts[key] = asyncio.create_task(self._discover(model, credentials))
            if not known:
                await asyncio.wait([attempt], timeout=WAIT_S)
                known = self._known.get(model)
        return known[0] if known else _UNKNOWN

    def for_request(self, profile: ModelProfile, api: str, body: Json) -> ModelProfile:
        """Adds the refusals, which may depend on a request's parameters."""
        tools, note = (refusals.applies(api, body) for refusals in self._refusals.values())
        return replace(profile, refuses_tools=tools, refuses_note=note) if tools or note else profile

    def learn(self, refusal: Refusal, api: str, body: Json) -> None:
        self._refusals[refusal.of].learn(api, body, refusal.error)

    def refusing_models(self) -> list[str]:
        return self._refusals["tools"].models()

    def forget(self) -> None:
        self._kind = None
        self._known.clear()
        self._attempts.clear()
        for refusals in self._refusals.values():
            refusals.clear()

    async def _discover(self, model: str, credentials: Mapping[str, str]) -> None:
        upstream = self._upstream
        try:
            kind = self._kind[0] if self._kind and self._kind[1] == upstream.outages else None
            profile = await discovery.describe(upstream, kind, model, credentials)
            self._kind = profile.server, upstream.outages
            self._known[model] = profile, monotonic() + FRESH_S
        except UpstreamError as error:
            if error.status != 401:  # that is one caller's key, and says nothing of the model
                self._known[model] = self._known.get(model, (_UNKNOWN,))[0], monotonic() + RETRY_S
