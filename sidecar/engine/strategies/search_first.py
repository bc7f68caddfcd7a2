"""The sidecar searches before it asks the model, whose only round has the results. `queries.py` finds the query."""

from collections.abc import Sequence

from sidecar.engine import prompts
from sidecar.engine.strategies.base import Strategy
from sidecar.protocols.exchanges import Exchange, lookups_in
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
        """No tool is on offer, but a model copies earlier calls, and a part of a page tells it how to get the next."""
        parts = (lookup.evidence.part for lookup in lookups_in(exchanges) if lookup.evidence)
        page_goes_on = any(part and part.number < part.total for part in parts)
        return page_goes_on or any(exchange.by_model for exchange in exchanges)
