"""The one answer to a round that failed, was refused or came back empty: ask for less.

Each step is taken once at most, and the last is the request that the client sent.
"""

import re
from enum import IntEnum

from sidecar.protocols.request import RoundPlan
from sidecar.types import Fallback
from sidecar.upstream.profile import Extra

# Our rewrite cannot have caused these, and asking again would only add load.
NON_RETRYABLE_STATUSES = frozenset({401, 403, 429, 502, 503, 504, 529})

# Wording never decides whether to go on, only whether a gentler step is worth a try.
_ABOUT_THE_NOTE = re.compile(r"system|developer|role", re.IGNORECASE)
_ABOUT_USAGE = re.compile(r"stream_options|include_usage", re.IGNORECASE)
OVERFLOW = re.compile(r"context|too (long|large)|tokens|length", re.IGNORECASE)
_ABOUT_SIZE = re.compile(rf"{OVERFLOW.pattern}|pars(e|ing)\b|tool_use_failed", re.IGNORECASE)


class FallbackStep(IntEnum):
    FULL = 0
    SHORT = 1
    FLAT = 2  # the results as plain text, and no tool
    PLAIN = 3


_REASONS: dict[FallbackStep, Fallback] = {
    FallbackStep.SHORT: "short_results",
    FallbackStep.FLAT: "flattened",
    FallbackStep.PLAIN: "plain",
}


class FallbackPolicy:
    def __init__(self, refused: frozenset[Extra]) -> None:
        self.step = FallbackStep.FULL
        self.left_out = set(refused)
        self.shortens = False  # the evidence is cut to a third
        self._reason: Fallback | None = None

    @property
    def offers_tools(self) -> bool:
        return self.step < FallbackStep.FLAT

    @property
    def offers_search(self) -> bool:
        return self.step is not FallbackStep.PLAIN

    def note(self, reason: Fallback) -> None:
        self._reason = reason

    def take_reason(self) -> Fallback | None:
        """Why the next round asks for less than the last, if it does."""
        reason, self._reason = self._reason, None
        return reason

    def leave_out(self, plan: RoundPlan, refusal: str) -> Extra | None:
        """Gives up the one small addition that the server's words are about, if there is one."""
        extra: Extra
        if plan.ask_usage and _ABOUT_USAGE.search(refusal):  # Mistral, and older Azure
            extra = "usage"
        elif plan.note and not plan.parts and _ABOUT_THE_NOTE.search(refusal):  # Gemma
            extra = "note"
        else:
            return None
        self.left_out.add(extra)
        self.note("no_note")
        return extra

    def step_down(self, refusal: str | None, has_results: bool) -> None:
        """`refusal` is the server's own error, where it gave one."""
        self.step = FallbackStep(self.step + 1) if has_results else FallbackStep.PLAIN
        # Short text helps where the context was full, and only there.
        self.shortens = self.step is FallbackStep.SHORT or refusal is None or bool(_ABOUT_SIZE.search(refusal))
        self.note(_REASONS[self.step])

    def withdraw_tools(self) -> None:
        """Ollama ignores `tool_choice: none`, so a model's last round has no tool to call."""
        if self.offers_tools:
            self.step = FallbackStep.FLAT
            self.note("round_limit")
