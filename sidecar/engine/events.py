"""What the driver tells a `Run`."""

from collections.abc import Mapping

from msgspec import Struct

from sidecar.protocols.events import ToolCall
from sidecar.protocols.results import RoundResult
from sidecar.types import Findings, LookupFailed, PageQuery, Query

Outcomes = Mapping[Query | PageQuery, Findings | LookupFailed]


class KeyChecked(Struct, frozen=True):
    accepted: bool  # False also where the check proved nothing


class ResponseBegan(Struct, frozen=True):
    """The head of the model server's response has come, and nothing of it has been read."""

    status: int
    client_has_output: bool = False  # the client's own response has begun, so this one can no longer take its place


class Unreachable(Struct, frozen=True):
    """The model server gave no response, or one that cannot be read."""

    error: Exception


class LookupsEnded(Struct, frozen=True):
    outcomes: Outcomes
    context_tokens: int | None = None


# A `ToolCall` comes as soon as the call is whole, while its round goes on. A `RoundResult` ends the round.
Event = KeyChecked | ResponseBegan | ToolCall | RoundResult | LookupsEnded | Unreachable
