"""Writes the events of all rounds as the client's one answer. Each API adds its own frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from sidecar.citations.attribution import Attributor
from sidecar.citations.check import check_urls, with_quote
from sidecar.citations.linker import CitationLinker
from sidecar.citations.links import Citation
from sidecar.evidence.sources import Sources
from sidecar.jsonio import Json
from sidecar.protocols.events import CallDelta, Delta, Ended, Event, Other, ReasoningDelta, Started, TextDelta
from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.results import StopReason
from sidecar.protocols.streaming.filters import TextFilter
from sidecar.protocols.text import Text
from sidecar.types import CitationMode

_NOT_ENDED = Ended("", {}, b"")
PLACEHOLDER = "\x00text\x00"


class Template(Struct, frozen=True):
    """The client's frame for a delta, with a gap for its text."""

    frame: bytes = b""  # with PLACEHOLDER for the text. Empty means the server's frame as it is
    numbers: Iterator[int] | None = None  # each frame is closed with the next of these, as its sequence number


FORWARD = Template()


class AnswerStyle(Struct, frozen=True):
    citations: CitationMode = "links"
    reasoning_field: str = "reasoning_content"  # for chat's markers, until the model shows which field it thinks on


class Encoder(ABC):
    content_type: ClassVar[str] = "text/event-stream"
    frame_break: ClassVar[bytes] = b"\n\n"  # ends a frame that may have been cut, and is harmless after a whole one
    stop_words: ClassVar[Mapping[StopReason, str]]

    def __init__(self, request: ClientRequest, sources: Sources, style: AnswerStyle) -> None:
        """`sources` is only read here."""
        self.cited: list[Citation] = []
        self.invented: list[str] = []
        self._request = request
        self._sources = sources
        self._out: list[bytes] = []
        self._envelope: Json = {}  # the server's first, for the answer's id
        self._ended = _NOT_ENDED  # the latest round's
        self._rounds = 0
        self._searched = False
        # A schema or a grammar sets every character of a constrained answer.
        self._mode: CitationMode = "marks" if request.options.constrained else style.citations
        self._attributor = Attributor(sources, request.texts)
        self._linker: CitationLinker | None = None  # of the text in hand
        self._marked: list[Citation] = []  # what linkers have cited in that text
        self._tail = ""  # the last two characters of the answer's text
        self._new_round = False  # no text has come in this round

    @property
    def filters(self) -> tuple[TextFilter, ...]:
        return (self._linker,) if self._linker else ()

    def take(self) -> bytes:
        """The frames that are ready for the client."""
        data = b"".join(self._out)
        self._out.clear()
        return data

    def withdraw_results(self) -> None:
        """The model answers without the results, so the answer must not look as if it rested on them."""
        self._searched = False

    def start_round(self) -> None:
        self._rounds += 1
        self._ended, self._new_round = _NOT_ENDED, True

    def write(self, event: Event) -> None:
        if isinstance(event, TextDelta):
            self._write_text(self._edited(event))
        elif isinstance(event, Started):
            self._envelope = self._envelope or event.raw
        elif isinstance(event, Other):
            self._write_other(event)
        else:
            self._end_text()
            if isinstance(event, ReasoningDelta):
                self._write_reasoning(event)
            elif isinstance(event, CallDelta):
                self._write_call(event)
            elif isinstance(event, Ended):
                self._ended = event
            else:
                self._write_other(event)

    def lookup_started(self, lookup: Lookup, subject: str) -> None:
        """`subject` is the query as it was sent, or the page's URL."""
        self._searched |= not lookup.error
        self._end_text()
        self._write_lookup(lookup, subject)

    def continuable_id(self) -> str:
        """The finished answer's id, if a later request can point at it."""
        return ""

    def stored_id(self) -> tuple[str, str] | None:
        """An id and what it stands for, to store before the answer ends. It holds ids, never text."""
        return None

    def finish(self, stop: StopReason, usage: Json) -> bytes:
        """The end of the stream, or the whole body."""
        own = self._ended.reason  # a word of the server's own, such as `content_filter`, says more than ours
        reason = own if stop == "stop" and own and own not in self.stop_words.values() else self.stop_words[stop]
        return self._finish(reason, usage)

    def _edited(self, delta: TextDelta) -> TextDelta:
        text = self._edit(delta.text)
        return delta if text == delta.text else replace(delta, text=text, frame=b"")

    def _edit(self, text: str) -> str:
        if not text:
            return text
        # Each round's text is a paragraph of its own, unless the model left a space to go on from.
        if self._new_round and self._tail and not (self._tail.endswith(" ") and text[0].isalpha()):
            text = "\n" * (2 - len(self._tail) + len(self._tail.rstrip("\n"))) + text.lstrip()
        self._tail, self._new_round = (self._tail + text)[-2:], False
        if not self._linker and len(self._sources):
            self._linker = CitationLinker(self._attributor, self._mode, adds_links=self._searched)
        return self._linker.feed(text) if self._linker else text

    def _end_text(self) -> None:
        linker, self._linker = self._linker, None
        if not linker:
            return
        if rest := linker.close():
            self._write_text(TextDelta(rest, {}))
        if linker.citations:
            offset = len(str(self._text_in_hand())) - linker.length
            self._marked += [citation.moved(offset) for citation in linker.citations]

    def _cite(self, text: Text) -> list[Citation]:
        """The citations of the text in hand, once it is whole."""
        if not (self._searched or len(self._sources)):
            return []
        marked, self._marked = self._marked, []
        checked = check_urls(str(text), self._sources, marked)
        found = [with_quote(citation, str(text), self._attributor) for citation in checked.found]
        self.cited += found
        self.invented += checked.invented
        return found

    @abstractmethod
    def answer(self) -> list[Json]:
        """The finished answer, as the client will add it to its history."""

    @abstractmethod
    def template(self, delta: Delta) -> Template | None:
        """How to write the deltas that continue the one just written, if that needs nothing but their text."""

    @abstractmethod
    def lookup_ended(self, lookup: Lookup) -> None: ...

    @abstractmethod
    def discard_round(self) -> None:
        """Forgets what has not been sent of a round that will be asked again."""

    @abstractmethod
    def keep_alive(self) -> None: ...

    @abstractmethod
    def fail(self, message: str, usage: Json) -> bytes:
        """The end of a stream that failed."""

    @abstractmethod
    def _write_text(self, delta: TextDelta) -> None: ...

    @abstractmethod
    def _write_reasoning(self, delta: ReasoningDelta) -> None: ...

    @abstractmethod
    def _write_call(self, delta: CallDelta) -> None: ...

    @abstractmethod
    def _write_other(self, event: Event) -> None: ...

    @abstractmethod
    def _write_lookup(self, lookup: Lookup, subject: str) -> None: ...

    @abstractmethod
    def _text_in_hand(self) -> Text:
        """The text that `_write_text` adds to."""

    @abstractmethod
    def _finish(self, reason: str, usage: Json) -> bytes: ...
