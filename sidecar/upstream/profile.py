"""What is known of one model, and what a request can show of it. No I/O."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from sidecar.types import ServerKind, SizeName, ThinkingSwitch

Extra = Literal["note", "usage"]  # small things that the sidecar adds to a request, and can do without


class ModelProfile(Struct, frozen=True):
    server: ServerKind = "other"  # for display only. The fields below hold how servers differ
    is_gateway: bool = True  # it may send each user to another model server, or make up token counts
    takes_usage_option: bool = False  # it is known to accept `stream_options.include_usage`
    takes_shift_option: bool = False  # Ollama's `shift` can change for one request, without a reload of the model
    grammar_blocks_calls: bool = False  # it holds the whole reply to a schema or a grammar, so no call can be made
    truncates_prompt: bool = False  # it drops the oldest messages, where other servers refuse
    resizes_context: bool = False  # one request's own context size stays in force for the next
    apis_without_tools: tuple[str, ...] = ()  # it serves these, but ignores their tools
    reasoning_field: str = "reasoning_content"  # where chat completions carry the thinking
    thinking_switch: ThinkingSwitch = None

    context_tokens: int | None = None
    context_guessed: bool = False  # the server tells the size only once it has loaded the model
    own_prompt: bool = False  # a system message of ours could displace one that is set on the server
    calls_tools: bool = False  # the server says so, or the model has done it
    always_thinks: bool = False  # it has spent a round on thinking, which was to be switched off
    no_tools: Literal["metadata", "refused", "usage"] | None = None  # why it is known to lack tools
    refused: frozenset[Extra] = frozenset()
    token_weights: Mapping[str, float] = {}  # by script; `engine/estimates.py` explains them
    size_by_speed: SizeName | None = None  # the largest evidence size that its server reads quickly
    tokens_per_second: int | None = None  # for display only


_KNOWN = ModelProfile(is_gateway=False, takes_usage_option=True, grammar_blocks_calls=True, thinking_switch="template")
# What holds for every model on a server of each kind.
SERVERS: dict[ServerKind, ModelProfile] = {
    "vllm": replace(_KNOWN, server="vllm", reasoning_field="reasoning"),
    "sglang": replace(_KNOWN, server="sglang", apis_without_tools=("ollama",)),
    "llama.cpp": replace(_KNOWN, server="llama.cpp"),
    "ollama": replace(
        _KNOWN,
        server="ollama",
        truncates_prompt=True,
        resizes_context=True,
        reasoning_field="reasoning",
        thinking_switch="api",
    ),
    "lmstudio": replace(_KNOWN, server="lmstudio", truncates_prompt=True, thinking_switch=None),
    "tgi": ModelProfile(server="tgi", is_gateway=False, grammar_blocks_calls=True),
    "other": ModelProfile(),
}


class RefusedFeature(Struct, frozen=True):
    """The server refused something that the sidecar added, and then took the request without it."""

    of: Literal["tools"] | Extra
    error: str


class Overflow(Struct, frozen=True):
    context_tokens: int


class CallsTools(Struct, frozen=True):
    pass


class AlwaysThinks(Struct, frozen=True):
    pass


class DropsTools(Struct, frozen=True):
    pass


class TokenWeight(Struct, frozen=True):
    script: str
    weight: float


class ReadingSpeed(Struct, frozen=True):
    """Bounds on the prompt tokens that the server read in a second."""

    at_least: float
    at_most: float
    text_key: int | None = None  # where the bounds hold only if the server has not read this text before
    is_exact: bool = False  # the server itself gave the tokens and the time


ModelFact = RefusedFeature | Overflow | CallsTools | AlwaysThinks | DropsTools | TokenWeight | ReadingSpeed
