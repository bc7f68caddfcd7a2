"""What is known of one model. No I/O."""

from typing import Literal

from msgspec import Struct

ServerKind = Literal["vllm", "sglang", "llama.cpp", "ollama", "other"]


class ModelProfile(Struct, frozen=True):
    server: ServerKind = "other"
    own_prompt: bool = False  # a system message of ours could displace one that is set on the server
    refuses_tools: bool = False
    refuses_note: bool = False


class Refusal(Struct, frozen=True):
    """The server refused something that the sidecar added, and then took the request without it."""

    of: Literal["tools", "note"]
    error: str
