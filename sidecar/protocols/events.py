"""What a decoder finds in the model server's reply, and an encoder writes to the client.

`raw` is the server's own JSON for an event, so that fields which the sidecar does not know still reach the client.
"""

from collections.abc import Hashable

from msgspec import Struct

from sidecar.jsonio import Json


class Started(Struct, frozen=True):
    raw: Json  # the reply's envelope, with its id


class Delta(Struct, frozen=True):
    """A piece of a text that grows."""

    text: str
    raw: Json
    # Both are set only where the server's frame held this piece and no other.
    frame: bytes = b""
    text_key: str = ""  # the piece's JSON key, if the frame holds nothing else of note
    sent: bool = False  # the client has this piece already, so the encoder only records it


class TextDelta(Delta, frozen=True):
    pass


class ReasoningDelta(Delta, frozen=True, kw_only=True):
    block: Hashable  # the field, or the server's block, that it belongs to
    part: Hashable = None


class CallDelta(Delta, frozen=True, kw_only=True):
    """A piece of the arguments of a call of the client's own tool."""

    number: int  # among the client's calls, from 0
    id: str
    name: str
    first: bool
    extra: Json


class ToolCall(Struct, frozen=True):
    """A whole call that the sidecar must answer."""

    name: str
    arguments: Json
    id: str = ""
    extra: Json = {}  # what the server added and wants back, such as Gemini's signature


class BlockStart(Struct, frozen=True):
    """A block that is neither text nor a function call, such as reasoning. Only Responses and Messages have blocks."""

    block: Hashable
    value: Json


class BlockEnd(Struct, frozen=True):
    block: Hashable
    value: Json


class Other(Struct, frozen=True):
    """Something that passes as it is."""

    value: Json
    raw: Json = {}
    block: Hashable = None


class Ended(Struct, frozen=True):
    reason: str  # the server's own word
    raw: Json
    body: bytes  # the server's whole reply, if it was one document with no call of ours in it


Event = Started | Delta | ToolCall | BlockStart | BlockEnd | Other | Ended
