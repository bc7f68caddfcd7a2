"""What requests have shown that a model cannot do.

A gateway may treat each key or user in its own way, so a restriction holds only for the caller whose request showed it.
"""

import hashlib
from collections.abc import Callable, Mapping

from cachetools import LRUCache
from msgspec import Struct
from msgspec.structs import replace

from sidecar.jsonio import Json, dumps
from sidecar.upstream.profile import DropsTools, ModelProfile, Overflow, RefusedFeature
from sidecar.upstream.refusals import is_about_model, request_kind

MEMORY_S = 300
DROPS_TOOLS_S = 3600
MAX_ENTRIES = 10_000

Restriction = RefusedFeature | Overflow | DropsTools


class ModelUse(Struct, frozen=True):
    """Who asks for which model, and how."""

    model: str
    credentials: Mapping[str, str]
    api: str = "chat"
    body: Json = {}
    # Tells apart the users of one key. None for the operator, who sees every caller's restrictions.
    user: tuple[str, ...] | None = None


class Restrictions:
    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self._entries: LRUCache[bytes, dict[str, tuple[Restriction, float]]] = LRUCache(MAX_ENTRIES)

    def learn(self, fact: Restriction, use: ModelUse, profile: ModelProfile) -> None:
        if isinstance(fact, RefusedFeature):
            if not is_about_model(fact, use.body):
                return
            name, fact = str(fact.of), replace(fact, error="")  # an error may quote the conversation
        else:
            name = type(fact).__name__
        expiry = self._timer() + (DROPS_TOOLS_S if isinstance(fact, DropsTools) else MEMORY_S)
        for whose in (use, replace(use, user=None)):
            self._entries.setdefault(_key(whose, profile), {})[name] = fact, expiry

    def apply(self, profile: ModelProfile, use: ModelUse) -> ModelProfile:
        entries = self._entries.get(_key(use, profile), {}) if self._entries else {}
        for fact in (fact for fact, expiry in entries.values() if self._timer() < expiry):
            match fact:
                case Overflow(size):
                    profile = replace(profile, context_tokens=size, context_guessed=False)
                case DropsTools() if not profile.calls_tools:
                    profile = replace(profile, no_tools=profile.no_tools or "usage")
                case RefusedFeature("tools"):
                    profile = replace(profile, no_tools=profile.no_tools or "refused")
                case RefusedFeature("note" | "usage" as extra):
                    profile = replace(profile, refused=profile.refused | {extra})
        return profile

    def clear(self) -> None:
        self._entries.clear()


def _key(use: ModelUse, profile: ModelProfile) -> bytes:
    caller: list[object] = []
    if use.user is not None:
        caller = [dict(use.credentials), *((use.user, use.body.get("user")) if profile.is_gateway else ())]
    return hashlib.sha256(dumps([use.model, request_kind(use.api, use.body), caller])).digest()
