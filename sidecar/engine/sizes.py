"""How much evidence one search hands to a model."""

from msgspec import Struct

from sidecar.config import Grant, WebSearch
from sidecar.types import SIZE_CHARS, SizeName, size_tokens
from sidecar.upstream.profile import ModelProfile

CONTEXT_SHARE = 4  # a search fills at most a quarter of the context


class EvidenceSize(Struct, frozen=True):
    chars: int
    explanation: str
    name: SizeName | None = None  # None for a number that the operator set

    def __str__(self) -> str:
        size = f"{self.name} ({self.chars} characters)" if self.name else f"{self.chars} characters"
        return f"{size}, {self.explanation}"


def evidence_size(
    settings: WebSearch, grant: Grant, profile: ModelProfile, context_tokens: int | None, asked: str = ""
) -> EvidenceSize:
    """`asked` is the request's `search_context_size`. Clients send `medium` by default, so that picks nothing."""
    chosen = grant.evidence_chars or settings.evidence_chars
    if chosen != "auto":
        return EvidenceSize(chosen, "as evidence_chars says")
    if asked in ("low", "high"):
        return _named("low" if asked == "low" else "high", "as the request asks")

    by_speed = profile.size_by_speed or "medium"
    if context_tokens is None:
        if by_speed == "high":
            return _named("medium", "since the context's size is unknown; set context_tokens to allow more")
    elif size_tokens(by_speed) > context_tokens // CONTEXT_SHARE and by_speed != "low":
        fits_medium = size_tokens("medium") <= context_tokens // CONTEXT_SHARE
        return _named("medium" if fits_medium else "low", "since more would fill over a quarter of the context")
    if not profile.size_by_speed:
        return _named(by_speed, "until a few searches have shown how fast the server reads")
    return _named(by_speed, f"since the server reads about {profile.tokens_per_second} tokens a second")


def _named(name: SizeName, explanation: str) -> EvidenceSize:
    return EvidenceSize(SIZE_CHARS[name], explanation, name)
