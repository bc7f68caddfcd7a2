"""The model is offered functions, and calls them."""

from collections.abc import Sequence

from sidecar.engine import prompts
from sidecar.engine.strategies.base import Strategy
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.toolcalls.definitions import Tool


class ToolCalls(Strategy, frozen=True):
    name = "tools"
    label = "tool calls"

    def plan(
        self, request: ClientRequest, tools: Sequence[Tool], note: str, exchanges: Sequence[Exchange]
    ) -> RoundPlan:
        return RoundPlan(tuple(tools), note, prompts.as_tool_calls(request, exchanges))
