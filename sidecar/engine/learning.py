"""What one request shows about its model. `upstream/profiles.py` keeps it for later requests."""

from sidecar.engine.commands import Remember
from sidecar.engine.dropped_tools import dropped_tools
from sidecar.engine.timing import reading_speed
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.protocols.results import ModelOutput
from sidecar.upstream.profile import CallsTools, DropsTools, ModelFact, ModelProfile


class Learning:
    """Blames the model for a refusal only after a simpler request has succeeded."""

    def __init__(self, request: ClientRequest, profile: ModelProfile) -> None:
        self._request = request
        self._profile = profile
        self._unconfirmed: list[ModelFact] = []
        self._last_round: ModelOutput | None = None

    def suspect(self, fact: ModelFact) -> None:
        self._unconfirmed.append(fact)

    def forget(self) -> None:
        """The simpler request failed too, so the cause lay elsewhere."""
        self._unconfirmed = []

    def confirm(self) -> list[Remember]:
        facts, self._unconfirmed = self._unconfirmed, []
        return [Remember(fact) for fact in facts]

    def about_speed(self, output: ModelOutput, new_text: str = "") -> list[Remember]:
        """Takes each good round. `new_text` is the evidence that no earlier round held."""
        speed, self._last_round = reading_speed(output, new_text, self._last_round), output
        return [Remember(speed)] if speed else []

    def about_tools(self, plan: RoundPlan, output: ModelOutput) -> list[Remember]:
        """What a good round shows of a model that is not yet known to call tools."""
        if self._profile.calls_tools or not plan.tools:
            return []
        if output.native_call:
            return [Remember(CallsTools())]
        if self._request.api.counts_cached_tokens and dropped_tools(self._request, plan, output):
            return [Remember(DropsTools())]
        return []
