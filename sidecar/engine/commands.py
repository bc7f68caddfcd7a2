"""What a `Run` asks the driver to do."""

from msgspec import Struct

from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.request import ClientRequest, RoundPlan
from sidecar.protocols.results import StopReason


class CheckKey(Struct, frozen=True):
    """Find out, without a generation, whether the model server takes the caller's key."""


class CallModel(Struct, frozen=True):
    plan: RoundPlan
    tools: tuple[str, ...] = ()  # those whose calls are ours to catch, also where the model writes them as text
    discard_last: bool = False  # the round before this one failed
    hidden: ClientRequest | None = None  # ask this in place of the client's request, and show the client none of it


class Retrieve(Struct, frozen=True):
    """Start those of the lookups that are not yet running, and wait for them all."""

    lookups: tuple[Lookup, ...]


class Finish(Struct, frozen=True):
    stop: StopReason


class Fail(Struct, frozen=True):
    message: str


Command = CheckKey | CallModel | Retrieve | Finish | Fail
