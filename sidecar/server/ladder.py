"""The one answer to a round that failed, was refused or came back empty: ask for less.

Each rung is tried once at most, and the last is the request that the client sent.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

from sidecar.jsonio import loads
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.tools import Tool
from sidecar.protocols.turns import Plan, Turn
from sidecar.types import Fallback
from sidecar.upstream import Upstream
from sidecar.upstream.refusals import refusal_key

# Our rewrite cannot have caused these, and asking again would only add load.
NOT_OUR_DOING = frozenset({401, 403, 429, 502, 503, 504, 529})

# Wording never decides whether to go on, only whether a gentler step is worth a try.
_ABOUT_THE_NOTE = re.compile(r"system|developer|role", re.IGNORECASE)
_ABOUT_THIS_REQUEST = re.compile(
    r"context|too (long|large)|tokens|length|pars(e|ing)\b|tool_use_failed|request\.tools", re.IGNORECASE
)


class Rung(IntEnum):
    FULL = 0
    NO_NOTE = 1
    SHORT = 2
    FLAT = 3
    PLAIN = 4


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    status: int = 200
    refusal: bool = False  # the server said no, as against a reply that was empty or cut


_REASONS: dict[Rung, Fallback] = {
    Rung.NO_NOTE: "no_note",
    Rung.SHORT: "short_results",
    Rung.FLAT: "flattened",
    Rung.PLAIN: "plain",
}


class Ladder:
    def __init__(self, exchange: Exchange, upstream: Upstream, tools: Sequence[Tool], note: str) -> None:
        self.rung = Rung.FULL
        self.steps: list[Fallback] = []
        self._exchange = exchange
        self._upstream = upstream
        self._tools = tools
        self._key = refusal_key(exchange.api, exchange.body)
        self._note = note if note and self._key not in upstream.note_refusals else ""
        self._short = False
        self._refusal = ""  # the error that caused the last step down

    def request(self, turns: Sequence[Turn]) -> bytes:
        if self.rung is Rung.PLAIN:
            return self._exchange.plain()
        if self.rung is Rung.FLAT:
            return self._exchange.request(Plan(turns=turns, short=self._short))
        force = self._exchange.wish.forced and not turns and self.rung is Rung.FULL
        return self._exchange.request(Plan(self._tools, self._note, turns, self._short, force))

    def step_down(self, failure: Failure, turns: Sequence[Turn]) -> bool:
        """Moves to the next rung that asks for something else. False at the bottom."""
        if self.rung is Rung.PLAIN:
            return False
        has_results = bool(turns or self._exchange.restored)
        self._refusal = failure.message if failure.refusal and not has_results else ""
        if has_results:
            self.rung = Rung(max(self.rung + 1, Rung.SHORT))
            # Text as short as possible helps where the context was full, and only there.
            self._short = (
                self.rung is Rung.SHORT or bool(_ABOUT_THIS_REQUEST.search(failure.message)) or not failure.refusal
            )
        elif self.rung is Rung.FULL and (
            self._exchange.wish.forced or (self._note and _ABOUT_THE_NOTE.search(failure.message))
        ):
            self.rung, self._note = Rung.NO_NOTE, ""
        else:
            self.rung = Rung.PLAIN
        self.steps.append(_REASONS[self.rung])
        return True

    def withdraw_tools(self) -> None:
        """No `tool_choice` stops every model from calling, so its last round has no tool to call."""
        if self.rung < Rung.FLAT:
            self.rung = Rung.FLAT
            self.steps.append("round_limit")

    def succeeded(self) -> None:
        """A refusal is the model's own only once a lesser request has worked."""
        error, self._refusal = self._refusal, ""
        if not error:
            return
        body = loads(self._exchange.plain())
        if self.rung is Rung.PLAIN and not body.get("tools"):  # if the client's tools were taken, the model takes tools
            self._upstream.tool_refusals.learn(self._key, error, body)
        elif self.rung is Rung.NO_NOTE and not self._exchange.has_system_message:
            self._upstream.note_refusals.learn(self._key, error, body)
