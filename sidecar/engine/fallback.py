"""The one answer to a round that failed, was refused or came back empty: ask for less.

Each step is taken once at most, and the last is the request that the client sent.
"""

import re
from enum import IntEnum

from sidecar.protocols.results import Rejected, RoundResult
from sidecar.types import Fallback

# Our rewrite cannot have caused these, and asking again would only add load.
NON_RETRYABLE_STATUSES = frozenset({401, 403, 429, 502, 503, 504, 529})

# Wording never decides whether to go on, only whether a gentler step is worth a try.
_ABOUT_THE_NOTE = re.compile(r"system|developer|role", re.IGNORECASE)
_ABOUT_SIZE = re.compile(r"context|too (long|large)|tokens|length|pars(e|ing)\b|tool_use_failed", re.IGNORECASE)


class FallbackStep(IntEnum):
    FULL = 0
    NO_NOTE = 1
    SHORT = 2
    FLAT = 3  # the results as plain text, and no tool
    PLAIN = 4


_REASONS: dict[FallbackStep, Fallback] = {
    FallbackStep.NO_NOTE: "no_note",
    FallbackStep.SHORT: "short_results",
    FallbackStep.FLAT: "flattened",
    FallbackStep.PLAIN: "plain",
}


class FallbackPolicy:
    def __init__(self) -> None:
        self.step = FallbackStep.FULL
        self.taken: list[Fallback] = []
        self.shortens = False  # the evidence is cut to a third
        self.drops_note = False

    def step_down(self, failed: RoundResult, has_results: bool, has_note: bool, forced: bool) -> None:
        refusal = failed.message if isinstance(failed, Rejected) and failed.by_server else None
        if has_results:
            self.step = FallbackStep(max(self.step + 1, FallbackStep.SHORT))
            # Short text helps where the context was full, and only there.
            self.shortens = self.step is FallbackStep.SHORT or refusal is None or bool(_ABOUT_SIZE.search(refusal))
        elif self.step is FallbackStep.FULL and (forced or (has_note and _ABOUT_THE_NOTE.search(refusal or ""))):
            self.step, self.drops_note = FallbackStep.NO_NOTE, True
        else:
            self.step = FallbackStep.PLAIN
        self.taken.append(_REASONS[self.step])

    def withdraw_tools(self) -> None:
        """Ollama ignores `tool_choice: none`, so a model's last round has no tool to call."""
        if self.step < FallbackStep.FLAT:
            self.step = FallbackStep.FLAT
            self.taken.append("round_limit")

    def start_plain(self, reason: Fallback) -> None:
        self.step = FallbackStep.PLAIN
        self.taken.append(reason)
