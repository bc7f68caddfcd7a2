"""What each strategy must say."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec import Struct

from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.toolcalls.definitions import Tool
from sidecar.types import StrategyName, StrategyReason

_EXPLANATIONS: dict[StrategyReason, str] = {
    "default": "nothing says that it cannot call tools",
    "setting": "function_calling is prompt",
    "metadata": "the server says that its template has no tools",
    "refused": "the server refuses tools for it",
    "usage": "its prompts' token counts show that its template drops tools",
    "always": "web_search is always",
    "forced": "the client forced a search",
    "asked": "the client asked for search, and the model cannot call tools",
    "constrained": "the client asked for search, and its schema or grammar rules out a call",
}


class Strategy(Struct, frozen=True):
    reason: StrategyReason

    name: ClassVar[StrategyName]  # in the metrics and the log
    label: ClassVar[str]  # for people
    searches_first: ClassVar[bool] = False

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self.reason]

    def plan(
        self, request: ClientRequest, tools: Sequence[Tool], note: str, exchanges: Sequence[Exchange]
    ) -> RoundPlan:
        """How a round tells the model of the tools, and shows it the results so far."""
        raise NotImplementedError

    def expects_calls(self, exchanges: Sequence[Exchange]) -> bool:
        """Whether the sidecar should look for its tools' calls in the model's reply."""
        return True
