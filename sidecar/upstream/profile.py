"""What is known of one model, and what a request can show of it. No I/O."""

from typing import Literal

from msgspec import Struct

from sidecar.types import ServerKind

Extra = Literal["note", "usage"]  # small things that the sidecar adds to a request, and can do without


class ModelProfile(Struct, frozen=True):
    server: ServerKind = "other"
    context_tokens: int | None = None
    context_guessed: bool = False  # Ollama tells the size only once it has loaded the model
    own_prompt: bool = False  # a system message of ours could displace one that is set on the server
    calls_tools: bool = False  # the server says so, or the model has done it
    no_tools: Literal["metadata", "refused", "usage"] | None = None  # how it is known that it cannot
    refused: frozenset[Extra] = frozenset()


class RefusedFeature(Struct, frozen=True):
    """The server refused something that the sidecar added, and then took the request without it."""

    of: Literal["tools"] | Extra
    error: str


class Overflow(Struct, frozen=True):
    context_tokens: int


class CallsTools(Struct, frozen=True):
    pass


class DropsTools(Struct, frozen=True):
    pass


ModelFact = RefusedFeature | Overflow | CallsTools | DropsTools
