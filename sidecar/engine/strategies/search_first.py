"""The sidecar searches before it asks the model, whose only round has the results. `queries.py` finds the query."""

from collections.abc import Sequence

from sidecar.engine import prompts
from sidecar.engine.strategies.base import Strategy
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.toolcalls.definitions import Tool


class SearchFirst(Strategy, frozen=True):
    name = "first"
    label = "search first"
    searches_first = True

    def plan(
        self, request: ClientRequest, tools: Sequence[Tool], note: str, exchanges: Sequence[Exchange]
    ) -> RoundPlan:
        return RoundPlan(parts=prompts.as_messages(request, exchanges))

    def expects_calls(self, exchanges: Sequence[Exchange]) -> bool:
        """No tool is on offer, but a model copies the calls that it sees earlier in the conversation."""
        return any(exchange.by_model for exchange in exchanges)
