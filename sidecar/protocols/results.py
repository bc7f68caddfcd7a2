"""How a round ended. A *round* is one request to the model server on a client's behalf."""

from typing import Any, Literal

from msgspec import Struct

from sidecar.jsonio import Json, as_dict, as_int
from sidecar.protocols.events import ToolCall
from sidecar.protocols.text import Text

StopReason = Literal["stop", "length", "tool_calls"]


class ServerTiming(Struct, frozen=True):
    """How long the server says that it read the prompt for. No time in a queue is part of it."""

    seconds: float
    tokens: int | None = None  # those that it had not cached, where it tells


class Wait(Struct, frozen=True):
    """How long the sidecar waited for a reply."""

    seconds: float
    until_first_token: bool = True  # False where that is the time of the whole reply
    beside_others: bool = False  # other requests were under way, so this one may have stood in a queue


class ModelOutput(Struct, frozen=True):
    """What the model wrote in one round."""

    text: Text = Text()
    usage: Json = {}  # in the API's own form
    prompt_tokens: int = 0  # cached ones included
    completion_tokens: int = 0
    deltas: int = 0  # stands for the completion tokens where the server reports no usage
    answered: bool = False  # it holds text or a call for the client
    reasoned: bool = False
    out_of_tokens: bool = False
    native_call: bool = False  # the server parsed a call, so its template shows the tools
    dropped_share: float = 0.0  # of all that it wrote, what came after a call that it acted out
    timing: ServerTiming | None = None
    wait: Wait | None = None  # the driver adds it

    @property
    def cached_tokens(self) -> int:
        """0 also where the server does not say."""
        details = as_dict(self.usage.get("prompt_tokens_details") or self.usage.get("input_tokens_details"))
        return as_int(details.get("cached_tokens") or self.usage.get("cache_read_input_tokens")) or 0


class Answered(Struct, frozen=True):
    """Also an answer that is empty on purpose, as after a content filter."""

    output: ModelOutput


class WantsLookups(Struct, frozen=True):
    output: ModelOutput
    calls: tuple[ToolCall, ...]
    message: Any  # what the model said beside the calls, in the API's own form


class CallsClientTool(Struct, frozen=True):
    output: ModelOutput
    calls: tuple[ToolCall, ...]  # of ours, in the same round
    message: Any


class Empty(Struct, frozen=True):
    output: ModelOutput
    lost_call: bool = False  # the server said that it stopped for a call, and sent none


class CutOff(Struct, frozen=True):
    """The reply ended in the middle of a call of ours."""

    output: ModelOutput


class Rejected(Struct, frozen=True):
    """An error status, an error in the stream, or a reply that broke off."""

    output: ModelOutput
    message: str
    status: int = 200
    by_server: bool = True  # the message is the server's own


RoundResult = Answered | WantsLookups | CallsClientTool | Empty | CutOff | Rejected
