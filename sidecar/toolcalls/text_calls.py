"""Finds the tool calls that a model server left in the text, and holds back only what could be one.

Markup is a call where it names a tool on offer and the round ends with it. It is also one where a model acts a
search out: it writes the call on a line or in a code block of its own, and goes on with results that it makes up. The
text then ends at the call. Among other code, in an answer that is JSON, or quoted from the conversation, it is text.

A search that the model only announces, with its query, ends the text in the same way (`announced.py`).
"""

import re
from collections.abc import Callable, Collection

from msgspec import Struct, field
from msgspec.structs import replace

from sidecar.jsonio import Json
from sidecar.markdown import MarkdownContext
from sidecar.toolcalls import announced
from sidecar.toolcalls.definitions import SEARCH
from sidecar.toolcalls.markup import MAX_MARKUP, MarkupReader, NotACall, ProseFollows

_TRIGGER = r"[]<[{`]|[Ww][Ee][Bb]_|[Ww]$|[Ww][Ee]$|[Ww][Ee][Bb]$"

_START = re.compile(r"[<{]|\[(?![0-9])|](?=<|\Z)|(?<!`)`|(?<![A-Za-z0-9_/])(?i:web_|w(?:eb?)?\Z)")
_PROSE = re.compile(r"\s*[^\Wa-z_W]")  # an opening that no call has
_MID_SENTENCE = re.compile(r"[A-Za-z0-9,=(][ *`]*\Z")  # there, a call with no wrapper is being talked about
_ANNOUNCED = re.compile(  # unless it is announced
    rf"{announced.INTENT}[^.!?\n]*\Z|\b(?:Calling|Running|Executing|Using|Searching with)[ *`]+\Z"
)
_EXAMPLE = re.compile(r"\b(?:like (?:this|so)|for (?:example|instance)|an example|e\.g\.)[^.\n]*:\s*\Z", re.IGNORECASE)
_DECORATION = re.compile(r"\A[\s*]*(?:```\w*|`)?\s*")
_has_trigger = re.compile(_TRIGGER).search
_SHORT = 200  # longer markup is read again only when it has grown by an eighth, which keeps the total linear


class WrittenCall(Struct, frozen=True):
    markup: str
    amid_prose: bool = False  # it is inside prose, so the model may only be explaining the call


IsQuoted = Callable[[WrittenCall], bool]  # whether the conversation shows that the model only quotes or explains it


class TextCalls(Struct, frozen=True):
    rest: str = ""  # held text that is no call
    calls: list[tuple[str, Json]] = field(default_factory=list)
    cut_off: bool = False  # the round ended inside a call of ours, whose markup is in neither of the above
    wrapper: str = ""  # the end of `rest`, where it opens a call and names no tool yet


_NOTHING = TextCalls()


class _Nameless(NotACall):
    pass


class TextToolCallDetector:
    """A text filter for one round."""

    def __init__(self, tools: Collection[str], is_quoted: IsQuoted) -> None:
        self.trigger = f"{_TRIGGER}|{announced.TRIGGER}" if tools else ""
        self.found = _NOTHING  # how the text ended, once it has
        self.ended = False  # a call has ended the text, although the model wrote on
        self.dropped = 0  # the characters that it wrote after that call
        self._tools = tools
        self._is_quoted = is_quoted
        self._context = MarkdownContext()
        self._announcement = announced.Announcement()
        self._held = ""
        self._read_again_at = 0
        self._last = ""  # the last character that went on; none at the round's start
        # False also before the first text: there a call may open with a plain word, as in `functools[…]`.
        self._is_idle = not tools

    @property
    def idle(self) -> bool:
        return self._is_idle and not self._announcement.query

    def feed(self, text: str) -> str:
        """The text that may go on now."""
        if not self._tools or not text:
            return text
        if self.ended:
            self.dropped += len(text)
            return ""
        return self._until_invention(self._without_markup(text))

    def _without_markup(self, text: str) -> str:
        if (self._is_idle or (not self._last and not self._held and _PROSE.match(text))) and not _has_trigger(text):
            self._context.add(text)
            self._last, self._is_idle = text[-1], True
            return text
        self._held += text
        return self._scan(final=False).rest if len(self._held) >= self._read_again_at else ""

    def close(self) -> str:
        if self._held:
            self.found = self._scan(final=True)
            rest = self._until_invention(self.found.rest)
            self.found = replace(self.found, rest=rest)
        return self.found.rest

    @property
    def announced_calls(self) -> list[tuple[str, Json]]:
        """They stand in for a call that the model never made."""
        return [(SEARCH, {"query": self._announcement.query})] if self._announcement.query else []

    def _until_invention(self, text: str) -> str:
        """A model that announces a search and goes on in prose is making up the results."""
        announcement, was_known = self._announcement, bool(self._announcement.query)
        end = announcement.add(text)
        if announcement.query and not was_known:
            call = WrittenCall(f"{SEARCH}({announcement.quoted})", amid_prose=True)
            if SEARCH not in self._tools or self._is_quoted(call) or self._is_quoted(WrittenCall(announcement.words)):
                announcement.ignore()
                return text
        if end is None:
            return text
        self.dropped += len(text) - end + len(self._held)
        self.ended, self._held, self.found = True, "", _NOTHING
        return text[:end]

    def _scan(self, final: bool) -> TextCalls:
        """Releases the held text up to the first place where a call may begin."""
        text = self._last + self._held
        first = passed = position = len(self._last)
        calls: list[tuple[str, Json]] = []
        cut_off, wrapper = False, ""
        while (start := _next_start(text, position)) < len(text):
            self._context.add(text[passed:start])
            passed = start
            if not final and text[start:] in "[]":  # most often a citation's, as its next character will show
                break
            try:
                calls, cut_off = self._read(text[start : start + MAX_MARKUP + 1], final)
                break
            except ProseFollows as acted_out:
                self.ended, self._is_idle, self._held = True, False, ""
                self.found = TextCalls(calls=acted_out.calls)
                self.dropped = len(text) - start - len(acted_out.markup)
                return TextCalls(text[first:start], acted_out.calls)
            except NotACall as ordinary:
                position = start + max(ordinary.end, 1)
                wrapper = text[start:] if isinstance(ordinary, _Nameless) else wrapper
        self._context.add(text[passed:start])
        self._last = text[start - 1 : start] if start else ""
        self._held = "" if final else text[start:]
        self._read_again_at = len(self._held) * 9 // 8 if len(self._held) > _SHORT else 0
        self._is_idle = not self._held
        return TextCalls(text[first:start], calls, cut_off, wrapper)

    def _read(self, markup: str, final: bool) -> tuple[list[tuple[str, Json]], bool]:
        context = self._context
        context.update()
        if context.opening and (
            context.in_code_block
            or (markup[0] == "`" and context.in_inline_code)
            or (markup[0] != "<" and context.in_json())
        ):
            raise NotACall(0)
        mid_sentence = bool(context.opening and markup[0] in "Ww`{" and _MID_SENTENCE.search(context.before))
        if mid_sentence and not _ANNOUNCED.search(context.before):
            raise NotACall(0)
        reader = MarkupReader(markup, self._tools, not context.opening, final)
        try:
            calls, cut_off = reader.read()
        except ProseFollows as prose:
            if self._is_only_shown(prose.markup):
                raise NotACall(prose.end) from None
            raise
        if not final:
            return calls, cut_off
        if not (calls or cut_off):
            raise _Nameless(len(markup)) if reader.wrapped else NotACall(len(markup))
        if mid_sentence or (context.opening and markup.startswith("```")):
            is_text = not calls or self._is_only_shown(markup)
        else:
            is_text = self._is_quoted(WrittenCall(_undecorated(markup)))
        if is_text:
            raise NotACall(len(markup))
        return calls, cut_off

    def _is_only_shown(self, markup: str) -> bool:
        """Whether a call amid prose is one that the model weighs in its thinking, or shows to the user."""
        if self._context.opening.startswith(("<think", "[THINK]")) or _EXAMPLE.search(self._context.before):
            return True
        return self._is_quoted(WrittenCall(_undecorated(markup), amid_prose=True))


def calls_at_end(text: str, tools: Collection[str], is_quoted: IsQuoted) -> list[tuple[str, Json]]:
    """The calls with which a finished text ends, such as a round's reasoning."""
    if not any(name in text[-MAX_MARKUP:].lower() for name in tools):
        return []
    detector = TextToolCallDetector(tools, lambda call: call.amid_prose or is_quoted(call))
    detector.feed(text)
    detector.close()
    return detector.found.calls


def _next_start(text: str, position: int) -> int:
    if position == 0 and not _PROSE.match(text):
        return 0
    start = _START.search(text, position)
    return start.start() if start else len(text)


def _undecorated(markup: str) -> str:
    """Without what a model adds when it quotes."""
    return _DECORATION.sub("", markup).rstrip("`*.! \r\n")
