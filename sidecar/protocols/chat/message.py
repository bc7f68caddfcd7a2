"""What chat completions and Ollama share: one message, with each lookup shown as a line of reasoning."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Hashable

from sidecar.evidence.sources import Sources
from sidecar.jsonio import Json
from sidecar.protocols import progress
from sidecar.protocols.encoder import AnswerStyle, Encoder
from sidecar.protocols.events import CallDelta, Delta, ReasoningDelta, TextDelta
from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.text import Text
from sidecar.toolcalls.definitions import NAMES, SEARCH


class MessageEncoder(Encoder):
    """A stream holds the text of all rounds. A whole body holds the last round's only."""

    def __init__(self, request: ClientRequest, sources: Sources, style: AnswerStyle) -> None:
        super().__init__(request, sources, style)
        self._text = Text()
        self._reasoning: defaultdict[Hashable, Text] = defaultdict(Text)
        self._calls: list[tuple[CallDelta, Text]] = []
        self._mid_line = False  # the reasoning that the client has ends in the middle of a line

    def start_round(self) -> None:
        super().start_round()
        if not self._request.stream:
            self.discard_round()

    def discard_round(self) -> None:
        if not self._request.stream:
            self._text, self._reasoning, self._calls, self._tail = Text(), defaultdict(Text), [], ""
            self._marked = []

    def answer(self) -> list[Json]:
        calls = [self._whole_call(call, str(arguments)) for call, arguments in self._calls]
        return [{"role": "assistant", "content": str(self._text), **({"tool_calls": calls} if calls else {})}]

    def lookup_ended(self, lookup: Lookup) -> None:
        if lookup.call.name in NAMES and lookup.error:
            self._mark(progress.failed(lookup.call.name, str(lookup.error)))

    def withdraw_results(self) -> None:
        super().withdraw_results()
        self._mark(progress.failed(SEARCH, "The model could not answer with the results, and answers without them"))

    def _write_lookup(self, lookup: Lookup, subject: str) -> None:
        if lookup.call.name in NAMES and not lookup.error:
            self._mark(progress.started(lookup.call.name, subject))

    def _write_text(self, delta: TextDelta) -> None:
        self._text.add(delta.text)
        self._pass_on(delta)

    def _write_reasoning(self, delta: ReasoningDelta) -> None:
        self._reasoning[delta.block].add(delta.text)
        if delta.text:
            self._mid_line = not delta.text.endswith("\n")
        self._pass_on(delta)

    def _write_call(self, delta: CallDelta) -> None:
        if delta.first:
            self._calls.append((delta, Text()))
        self._calls[delta.number][1].add(delta.text)
        self._pass_on(delta)

    def _pass_on(self, delta: Delta) -> None:
        if self._request.stream and not delta.sent:
            self._send_delta(delta)

    def _text_in_hand(self) -> Text:
        return self._text

    def _mark(self, line: str) -> None:
        if self._request.stream:
            self._send_marker(f"\n{line}" if self._mid_line else line)
            self._mid_line = False

    def _intact_body(self) -> bytes:
        """The server's own reply, where the sidecar has nothing to add or take out."""
        untouched = self._rounds == 1 and not (self._searched or len(self._sources))
        return self._ended.body if untouched else b""

    @staticmethod
    @abstractmethod
    def _whole_call(call: CallDelta, arguments: str) -> Json: ...

    @abstractmethod
    def _send_delta(self, delta: Delta) -> None: ...

    @abstractmethod
    def _send_marker(self, line: str) -> None: ...
