"""What a `Run` asks the driver to do."""

from msgspec import Struct

from sidecar.protocols.decoder import Live
from sidecar.protocols.request import RoundPlan
from sidecar.protocols.results import StopReason
from sidecar.protocols.turns import Lookup


class CallModel(Struct, frozen=True):
    plan: RoundPlan
    tools: tuple[str, ...] = ()  # those whose calls are ours to catch, also where the model writes them as text
    live: Live = "text"
    discard_last: bool = False  # the round before this one failed


class Retrieve(Struct, frozen=True):
    """Start those of the lookups that are not yet running, and wait for them all."""

    lookups: tuple[Lookup, ...]


class Finish(Struct, frozen=True):
    stop: StopReason


class Fail(Struct, frozen=True):
    message: str


Command = CallModel | Retrieve | Finish | Fail
