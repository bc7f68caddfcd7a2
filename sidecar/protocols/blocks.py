"""What Responses and Messages share: an answer is a list of blocks, which are opened, filled and closed."""

from abc import abstractmethod
from collections.abc import Collection, Hashable

from msgspec import Struct, field

from sidecar.evidence.sources import Sources
from sidecar.jsonio import Json
from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import PLACEHOLDER, AnswerStyle, Encoder, Template
from sidecar.protocols.events import BlockEnd, BlockStart, CallDelta, Delta, Event, Other, ReasoningDelta, TextDelta
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.text import Text
from sidecar.toolcalls.text_calls import IsQuoted

REASONING_TYPES = ("reasoning", "thinking", "redacted_thinking")
_TEXT = "text"  # the key of the text block in hand


class BlockDecoder(Decoder):
    """Keeps the server's blocks that are neither text nor function calls."""

    def __init__(self, request: ClientRequest, tools: Collection[str], is_quoted: IsQuoted) -> None:
        super().__init__(request, tools, is_quoted)
        self._blocks: dict[Hashable, Json] = {}
        self._open: set[Hashable] = set()

    def close(self) -> list[Event]:
        for key in self._blocks:
            self._end_block(key)
        return super().close()

    @abstractmethod
    def _filled(self, key: Hashable) -> Json:
        """A block with the reasoning that has come for it."""

    def _thoughts(self) -> list[Json]:
        return [self._filled(key) for key, value in self._blocks.items() if value.get("type") in REASONING_TYPES]

    def _start_block(self, key: Hashable, value: Json) -> None:
        self._end_reasoning()
        self.reasoned = True
        self._blocks[key] = value
        self._open.add(key)
        self._emit(BlockStart(key, value))

    def _end_block(self, key: Hashable, final: Json | None = None) -> None:
        if key in self._open:
            self._open.remove(key)
            self._emit(BlockEnd(key, {**self._filled(key), **(final or {})}))

    def _end_reasoning(self) -> None:
        """llama.cpp ends all blocks last, and Codex goes by the order of their ends."""
        for key in [key for key in self._open if self._blocks[key].get("type") in REASONING_TYPES]:
            self._end_block(key)


class Block(Struct, eq=False):
    index: int
    value: Json  # whole once the block is closed
    text: Text = field(default_factory=Text)
    open: bool = True


class BlockEncoder(Encoder):
    """Numbers the blocks across rounds."""

    def __init__(self, request: ClientRequest, sources: Sources, style: AnswerStyle) -> None:
        super().__init__(request, sources, style)
        self._blocks: list[Block] = []
        self._keyed: dict[Hashable, Block] = {}  # this round's
        self._round_start = 0
        self._tail_before_round = ""

    def start_round(self) -> None:
        super().start_round()
        self._close_all()
        self._keyed, self._round_start, self._tail_before_round = {}, len(self._blocks), self._tail

    def discard_round(self) -> None:
        self._close_all()
        if not self._request.stream:
            del self._blocks[self._round_start :]
            self._tail = self._tail_before_round

    def answer(self) -> list[Json]:
        return [block.value for block in self._blocks]

    def template(self, delta: Delta) -> Template | None:
        block = self._keyed.get(_key(delta))
        return self._template(block, delta, PLACEHOLDER) if block and block.open else None

    def _write_text(self, delta: TextDelta) -> None:
        if delta.text and not ((block := self._keyed.get(_TEXT)) and block.open):
            self._keyed[_TEXT] = self._open_text(delta)
        self._add(delta)

    def _write_reasoning(self, delta: ReasoningDelta) -> None:
        self._add(delta)

    def _write_call(self, delta: CallDelta) -> None:
        if delta.first:
            self._keyed[_key(delta)] = self._open_call(delta)
        self._add(delta)

    def _write_other(self, event: Event) -> None:
        if isinstance(event, BlockStart):
            self._keyed[event.block] = self._open(event.value)
        elif isinstance(event, BlockEnd):
            self._close(self._keyed[event.block], event.value)
        elif isinstance(event, Other) and (block := self._keyed.get(event.block or _TEXT)) and block.open:
            self._pass(block, event.value)

    def _text_in_hand(self) -> Text:
        return self._keyed[_TEXT].text

    def _add(self, delta: Delta) -> None:
        if delta.text and (block := self._keyed.get(_key(delta))) and block.open:
            block.text.add(delta.text)
            if self._request.stream and not delta.sent:
                self._send_delta(block, delta)

    def _open(self, value: Json) -> Block:
        for earlier in self._blocks[self._round_start :]:
            if earlier.open and self._ends_at_next(earlier):
                self._close(earlier)
        block = Block(len(self._blocks), dict(value))
        self._blocks.append(block)
        self._send_start(block)
        return block

    def _close(self, block: Block, final: Json | None = None) -> None:
        if block.open:
            block.open = False
            self._send_end(block, final or {})

    def _close_all(self) -> None:
        for block in self._blocks[self._round_start :]:
            self._close(block)

    @abstractmethod
    def _ends_at_next(self, block: Block) -> bool:
        """Whether an open block is closed when another opens."""

    @abstractmethod
    def _open_text(self, delta: TextDelta) -> Block: ...

    @abstractmethod
    def _open_call(self, delta: CallDelta) -> Block: ...

    @abstractmethod
    def _send_start(self, block: Block) -> None: ...

    @abstractmethod
    def _send_delta(self, block: Block, delta: Delta) -> None: ...

    @abstractmethod
    def _send_end(self, block: Block, final: Json) -> None:
        """Makes the block's value whole, too."""

    @abstractmethod
    def _pass(self, block: Block, value: Json) -> None: ...

    @abstractmethod
    def _template(self, block: Block, delta: Delta, text: str) -> Template: ...


def _key(delta: Delta) -> Hashable:
    if isinstance(delta, ReasoningDelta):
        return delta.block
    return ("call", delta.number) if isinstance(delta, CallDelta) else _TEXT
