"""What a `Run` tells the driver to do. `events.py` has what the driver tells it in return."""

from msgspec import Struct

from sidecar.engine.strategies import Strategy
from sidecar.jsonio import Json
from sidecar.protocols.exchanges import Exchange, Lookup
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.protocols.results import StopReason
from sidecar.toolcalls.text_calls import IsQuoted
from sidecar.types import Fallback, PageQuery, Query
from sidecar.upstream.profile import ModelFact

# These are done at once, and have no result.


class UseStrategy(Struct, frozen=True):
    """Note how the model gets to search from here on."""

    strategy: Strategy


class StartLookup(Struct, frozen=True):
    """Start a search or a page read in the background."""

    query: Query | PageQuery
    evidence_chars: int


class ShowLookup(Struct, frozen=True):
    """Tell the client that a lookup has begun, or why it may not."""

    lookup: Lookup


class ShowResults(Struct, frozen=True):
    """Tell the client how these lookups ended."""

    lookups: tuple[Lookup, ...]


class WithdrawResults(Struct, frozen=True):
    """Tell the client that the model will answer without the results that were found."""


class Remember(Struct, frozen=True):
    """Keep this for the model's later requests."""

    fact: ModelFact


# The driver waits for these, and answers each with an event.


class CheckKey(Struct, frozen=True):
    """Find out, without a generation, whether the model server takes the caller's key."""


class CallModel(Struct, frozen=True):
    request: ClientRequest
    plan: RoundPlan
    tools: tuple[str, ...]  # those whose calls are ours to catch, also where the model writes them as text
    is_quoted: IsQuoted
    hidden: bool = False  # the request is the sidecar's own, and the client sees none of the reply
    offers_search: bool = True
    discard_last: bool = False  # the round before this one failed
    fallback: Fallback | None = None  # why this round asks for less than the one before


class WaitForLookups(Struct, frozen=True):
    lookups: tuple[Lookup, ...]
    ask_context_size: bool = False  # meanwhile, ask the model server how large the loaded model's context is


# These end the request.


class Relay(Struct, frozen=True):
    """Pass the response that has just begun on to the client, as it is."""

    offers_search: bool
    client_at_fault: bool = False  # the client's own request fails too, so no fallback counts against the model


class Finish(Struct, frozen=True):
    stop: StopReason
    usage: Json  # of all rounds, in the API's own form
    exchanges: tuple[Exchange, ...]  # to keep for the conversation's next request


class Fail(Struct, frozen=True):
    message: str
    usage: Json


Notice = UseStrategy | StartLookup | ShowLookup | ShowResults | WithdrawResults | Remember
Command = Notice | CheckKey | CallModel | WaitForLookups | Relay | Finish | Fail
