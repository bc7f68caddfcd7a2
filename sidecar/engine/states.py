"""The states of a `Run`. Each names what the run is waiting for, and holds what it will need when that comes."""

from msgspec import Struct

from sidecar.protocols.request import RoundPlan
from sidecar.protocols.results import RoundResult


class NotStarted(Struct, frozen=True):
    pass


class CheckingKey(Struct, frozen=True):
    """No search may run for a caller whom the model server would refuse."""

    query_round_failed: bool = False


class WritingQuery(Struct, frozen=True):
    """A hidden round writes the query. Where the query is known already, the round only proves the caller's key."""

    key_was_checked: bool = False


class Asking(Struct, frozen=True):
    """The model answers the client, or calls a tool."""

    plan: RoundPlan
    lookups_before: int  # how many had been started when the round began
    new_text: str = ""  # the evidence that the model server reads for the first time


class LookingUp(Struct, frozen=True):
    asked_by: RoundResult | None = None  # None where the sidecar searches first
    repeats_only: bool = False  # the round asked for nothing new


class Done(Struct, frozen=True):
    pass


State = NotStarted | CheckingKey | WritingQuery | Asking | LookingUp | Done
