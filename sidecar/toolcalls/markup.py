"""Reads tool calls that are written as text, whatever the model family.

One rule covers the notations: a wrapper, then the name of a tool, then keys and values in JSON, Python or tags. A
wrapper is made of special tokens, punctuation and a few words such as `function`. Any other word is prose, and
ends the markup.
"""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from sidecar.jsonio import Json
from sidecar.toolcalls.arguments import ENVELOPE_KEYS, SUBJECT_KEYS, objects_in
from sidecar.toolcalls.definitions import ALIASES, FETCH

MAX_WRAPPER = 400  # markup that has not named a tool of ours by then is passed on as text
MAX_MARKUP = 16_000

_NAME_KEYS = {"name", "tool", "tool_name", "function", "function_name", "action", "call", "to", "recipient_name"}
_ID_KEYS = {"id", "call_id", "tool_call_id", "index"}
_ARGUMENT_KEYS = {*SUBJECT_KEYS, "question", "domains", "topic", "time_range"}
_WRAPPER_WORDS = {
    *_NAME_KEYS,
    *_ID_KEYS,
    *ENVELOPE_KEYS,
    *("type", "functions", "functools", "function_call", "tools", "tool_call", "tool_calls", "tool_code", "tool_use"),
    *("assistant", "commentary", "analysis", "json", "xml", "python", "print", "text", "plaintext", "default_api"),
    *("javascript", "js", "yaml"),
}
# A tag that HTML would not have: a special token, a compound name, or a word for calling.
_WRAPPER_TAG = re.compile(r"(?!.*(?:think|arg_|param))\W*\w*?(?:[|\uff5c_]|:\w|\[>|tool|func|call|invoke|ctrl)", re.I)
_QUOTES = "\"'`\u2018\u2019\u201c\u201d\u201e\xab\xbb\u300c\u300d\uff02"

# A token that the text's end cuts short matches too, so that the reader can wait for the rest of it.
_TOKEN = re.compile(
    r"""
    (?P<filler> \s+ | \]?<\]\w*(?:\[>\[|\[?>?\Z) | \]<\Z )
  | (?P<tag> <\|(?:open|close)\|> [^<>]*+ (?:<\|sep\|>|[<|sep]*\Z)
           | < (?:[/|\uff5c]*+[^\W\d] (?:[\w|\uff5c\u2581:.=/' -]|"[^"<>\n]*+(?:"|\Z))*+ (?:>|\Z) | [/|\uff5c]*\Z)
           | \[ /? (?:[A-Z][A-Z_]{3,}\] | [A-Z_]*\Z) )
  | (?P<word> (?P<quote>["']?) (?P<text>\w++(?:[.-]\w++)*+(?::\d+)?) (?:(?P=quote)|\Z|[.-]\Z)
              [ ]*+ (?P<assigns>[:=])? )
  | (?P<mark> `+ | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s<>]+))""")
_ELEMENT_TEXT = re.compile(r"\s*(?:<!\[CDATA\[(.*?)(?:]]>|\Z)|(.*?)(?=(?:]<]\w+\[>\[)?(?:</|<\|)|\Z))", re.DOTALL)
_INNER_TAG = re.compile(r"(?:]<]\w+\[>\[)?</?item>")

# A quote closes a string only before a delimiter: models leave inner quotes unescaped.
_BEFORE_DELIMITER = r"(?=\s*+(?:[,:;)}\]<\uff09]|\w+=|\Z)|[.`\n])"
_STRING = re.compile(
    rf"""(?P<open>"{{3}}|["']|<\|"\|>|<escape>)(?P<text>(?:\\.|[^\\])*?)(?P=open){_BEFORE_DELIMITER}\s*""", re.DOTALL
)
_ODD_STRING = re.compile(rf"[{_QUOTES}]++(?P<text>.*?)[{_QUOTES}]+{_BEFORE_DELIMITER}\s*")
_BARE_VALUE = re.compile(r"[^\n,(){}<]*")
_LINE_START = re.compile(r"\n[ \t]*\Z")
_SENTENCE_START = re.compile(r"(?<=[)}`.] )[A-Z]")
_LIST = re.compile(r"\[[^\[\]]*+(?:]|\Z)")


class NotACall(Exception):
    """The text up to `end` is ordinary, whatever follows it."""

    def __init__(self, end: int) -> None:
        self.end = end


class ProseFollows(NotACall):
    """Whole calls, and then a new line or sentence. Often that is results which the model has made up."""

    def __init__(self, end: int, markup: str, calls: list[tuple[str, Json]]) -> None:
        super().__init__(end)
        self.markup = markup
        self.calls = calls


class _Unfinished(Exception):
    """The text ends inside a token or a value."""


class MarkupReader:
    """Reads a text once. `at_start` says that no prose came before it, and `final` that nothing will follow."""

    def __init__(self, text: str, tools: Collection[str], at_start: bool, final: bool) -> None:
        self._whole = text
        self._text = text[:MAX_WRAPPER]  # until a tool of ours is named
        self._tools = tools
        self._at_start = at_start
        self._final = final
        self._start = self._position = self._depth = 0
        self._previous = ""  # the last token, other than filler
        self.wrapped = False  # a tag says that this is a call
        self._has_envelope = False  # a key such as `arguments` was seen
        self._key = ""  # from `<arg_key>`
        self._arguments: Json = {}
        self._calls: list[tuple[str, Json]] = []
        self._in_fence = False
        # The calls that stand even if prose follows, where their markup ends, and how many calls had been read by then.
        self._whole_calls: list[tuple[str, Json]] = []
        self._whole_end = self._calls_noted = 0

    def read(self) -> tuple[list[tuple[str, Json]], bool]:
        """The calls of ours, and whether the text ends inside another. Raises NotACall where prose begins."""
        try:
            cut_off = self._read_tokens()
        except NotACall as prose:
            if self._whole_calls:
                raise ProseFollows(prose.end, self._whole[: self._whole_end], self._whole_calls) from None
            raise
        if cut_off and self._final and self._whole_calls and len(self._calls) == self._calls_noted:
            raise ProseFollows(len(self._whole), self._whole[: self._whole_end], self._whole_calls)
        calls = self._ours(self._calls[:-1] if cut_off else self._calls)
        return calls, cut_off and bool(self._calls) and (self.wrapped or self._depth > 0)

    def _read_tokens(self) -> bool:
        """Gives whether the text is cut off."""
        try:
            while token := _TOKEN.match(self._text, self._position):
                self._start, self._position = token.span()
                if not token["filler"]:
                    self._note_whole_calls()
                self._read_token(token)
            cut_off = not self._previous.endswith((">", "]", "}", ")", "`")) and (
                self._depth > 0 or (self.wrapped and not self._arguments)
            )
        except _Unfinished:
            cut_off = True
        if len(self._text) < len(self._whole):
            raise NotACall(len(self._text))
        return cut_off

    def _note_whole_calls(self) -> None:
        """The calls so far are whole where nothing is open, and a line, a sentence or a closing tag has ended."""
        if len(self._calls) == self._calls_noted or not self._arguments or self._in_fence:
            return
        starts_line = _LINE_START.search(self._text, max(self._start - 20, 0), self._start)
        starts_anew = self._depth <= 0 and (starts_line or _SENTENCE_START.match(self._text, self._start))
        follows_closing_tag = self._previous.startswith(("</", "[/")) and self._text[self._start] not in "<]"
        if starts_anew or follows_closing_tag:
            self._whole_calls = [(name, dict(arguments)) for name, arguments in self._ours(self._calls)]
            self._whole_end, self._calls_noted = self._start, len(self._calls)

    def _ours(self, calls: list[tuple[str, Json]]) -> list[tuple[str, Json]]:
        return [
            (name, arguments)
            for name, arguments in calls
            if name in self._tools and (self.wrapped or self._asks_something(arguments))
        ]

    def _asks_something(self, arguments: Json) -> bool:
        """Without a wrapper, this tells a call from a mention of the tool, and from its definition."""
        keys = arguments if self._has_envelope and "description" not in arguments else SUBJECT_KEYS
        return any(re.search(r"\w", str(arguments.get(key, ""))) for key in keys)

    def _read_token(self, token: re.Match[str]) -> None:
        if not self._calls and self._is_ordinary(token):
            raise NotACall(self._start)
        self._need_more_after(token.end())
        if token["filler"]:
            return
        if self._is_positional(token):
            self._position = self._start
            self._keep("", self._read_value())
        elif token["tag"]:
            self._read_tag(token[0])
        elif token["word"]:
            self._read_word(token["text"], bool(token["assigns"]))
        else:
            self._read_mark(token[0])
        self._previous = self._text[self._start : self._position].strip()

    def _need_more_after(self, end: int) -> None:
        if end == len(self._text) and not (self._final and end == len(self._whole)):
            raise _Unfinished

    def _is_ordinary(self, token: re.Match[str]) -> bool:
        """Lets an ordinary word or tag go before it is even complete."""
        if token["tag"]:
            name, space, _ = token[0].partition(" ")
            return bool(space) and not _WRAPPER_TAG.match(name)
        if not (word := token["text"]):
            return False
        first = word.partition(".")[0].partition(":")[0]
        name = first.lower()  # at a sentence's start, a tool's name may get a capital
        if name in self._tools or (token[0][-1] != " " and any(tool.startswith(name) for tool in self._tools)):
            return False
        known = (*_WRAPPER_WORDS, *(_ARGUMENT_KEYS if self._depth > 1 else ()), *(["browser"] if self.wrapped else ()))
        return not any(other.startswith(first) for other in known)

    def _is_positional(self, token: re.Match[str]) -> bool:
        """As in `web_search("tides")`, `web_search(tides)` and `web_fetch("https://…", "when?")`."""
        if not self._calls or token["tag"] or token["assigns"] == "=":
            return False
        quoted = token[0][0] in _QUOTES
        if self._previous == "(":
            is_word = bool(token["word"]) and not (token["assigns"] and token["text"] in _ARGUMENT_KEYS)
            opening = f"{self._calls[-1][0]}("
            follows_name = self._text[max(self._start - len(opening), 0) : self._start].lower() == opening
            return quoted or token[0] == "[" or (is_word and follows_name)
        if self._depth:
            return quoted and self._previous == "," and bool(self._arguments) and not token["assigns"]
        return token[0][0] == '"' and not self._arguments and self._text[self._start - 1] == " "

    def _read_mark(self, mark: str) -> None:
        self._depth += (mark in "([{") - (mark in ")]}")
        stands_apart = self._at_start or self.wrapped
        if mark.startswith("```"):
            fits = stands_apart or self._start == 0 or self._in_fence
            self._in_fence = not self._in_fence
        elif mark[0] == "`":  # right after the name, it closes a mention
            fits = bool(self._arguments) or not self._calls
        elif self._depth < 0:  # the model's slip, or else it closes something that began before the markup
            fits = stands_apart and bool(self._calls)
        else:
            fits = mark[0] in "([{}]),:*\"'" or (mark in f";.!\u3002{_QUOTES}" and bool(self._arguments))
        if not fits:
            raise NotACall(self._start)

    def _read_word(self, word: str, assigns: bool) -> None:
        key = word.lower()
        if tool := self._tool(word):
            self._begin_call(tool)
        elif assigns and key in _NAME_KEYS | {"type"}:
            pass  # the name comes next
        elif assigns and (key in _WRAPPER_WORDS or key in _ARGUMENT_KEYS or (self._calls and self._depth)):
            self._has_envelope |= key in ENVELOPE_KEYS
            if not (key in ENVELOPE_KEYS and self._text.startswith("\n", self._position)):  # as in YAML
                self._keep(key, self._read_value())
        elif key in _WRAPPER_WORDS:
            pass
        elif self._calls and (self._depth or self.wrapped) and re.search(r"[:=,\]]$|^<(?!/)", self._previous):
            if self._arguments:  # another tool's call follows ours. Before any argument, the word is an id
                self._begin_call(word)
        elif self.wrapped and not self._calls and self._position == len(self._whole):
            raise _Unfinished  # the start of a tool's name
        else:
            raise NotACall(self._start)

    def _read_tag(self, tag: str) -> None:
        closes = tag.startswith(("</", "[/", "<|close"))
        attributes = {key: "".join(value) for key, *value in _ATTRIBUTE.findall(tag)}
        label = next(iter(attributes.values()), "")  # as in `<function=…>` and `<parameter name="…">`
        name = re.split(r" +\w+ *=", tag)[0].strip("<>/ ")
        is_wrapper = bool(_WRAPPER_TAG.match(name))
        if closes:
            if not (self.wrapped or (self._calls and (is_wrapper or "think" in name or name == "s"))):
                raise NotACall(self._start)
        elif tool := self._tool(label) or self._tool(name):
            self.wrapped = True
            self._begin_call(tool)
            self._arguments.update((key, value) for key, value in attributes.items() if key in _ARGUMENT_KEYS)
            no_text = r"\s*[<{]" if self._at_start else r"\s*[<{]|[ `]"  # after prose, that is a mention of the tag
            if name == tool and not attributes and not re.match(no_text, self._text[self._position :]):
                self._keep("", self._read_element())
        elif not self._calls:
            if label or not (is_wrapper or (self.wrapped and name in _WRAPPER_WORDS)):
                raise NotACall(self._start)
            self.wrapped = True
        elif re.search("param|arg", name) and label:
            self._keep(label, self._read_element())
        elif "arg_key" in name:
            self._key = self._read_element()
        elif "arg_" in name:
            self._keep(self._key if "arg_value" in name else "type", self._read_element())
        elif label:
            self._begin_call(label)
        elif not is_wrapper or name in _ARGUMENT_KEYS:
            if not self.wrapped:
                raise NotACall(self._start)
            if name.isidentifier() and name not in _WRAPPER_WORDS:
                self._keep(name, self._read_element())

    def _read_element(self) -> str:
        """The raw text up to a closing tag."""
        element = _ELEMENT_TEXT.match(self._text, self._position)
        assert element  # it may be empty
        if element.end() == len(self._text):
            raise _Unfinished
        self._position = element.end()
        return _INNER_TAG.sub(" ", element[1] or element[2] or "").strip()

    def _read_value(self) -> Any:
        """None where the value is an object, whose own keys are read next."""
        rest = self._text[self._position :].lstrip()
        start = len(self._text) - len(rest)
        if re.match(r"\[?\s*\{", rest):
            return None
        if rest[:1] in _QUOTES or rest.startswith("<"):
            # Quotes that do not pair are a last resort, since the right one may yet come.
            odd = self._final or rest[:1] not in "\"'<"
            value = _STRING.match(rest) or (_ODD_STRING.match(rest) if odd else None)
        else:
            value = _LIST.match(rest) or _BARE_VALUE.match(rest)
        if not value:
            raise _Unfinished
        self._position = start + value.end()
        self._need_more_after(self._position)
        if value.re is _BARE_VALUE:
            return (
                value[0].strip() if value[0].strip() not in {*_ARGUMENT_KEYS, "str", "string"} else None
            )  # a signature, not a call
        with suppress(ValueError):
            return json.loads(value[0], strict=False)
        if value.re is _LIST:
            return re.findall(r"""[^\s,"'\[\]<>|][^,"'\[\]<>|]*""", value[0].replace("<escape>", ""))
        return re.sub(r"""\\(["'\\])""", r"\1", value["text"])

    def _tool(self, word: str) -> str:
        """The tool of ours that `Web_search`, `functions.web_search:0` or gpt-oss's `browser.search` names."""
        name = word.rpartition(".")[2].partition(":")[0].lower()
        if self.wrapped and word.startswith("browser."):
            name = ALIASES.get(word, "")
        return name if name in self._tools else ""

    def _begin_call(self, name: str) -> None:
        if self._calls and self._calls[-1] == (name, {}):
            return  # some notations name the tool twice
        if self._calls:
            self._arguments = {}
        self._calls.append((name, self._arguments))
        self._text = self._whole[:MAX_MARKUP]

    def _keep(self, key: str, value: Any) -> None:
        names_page = key == "id" and "browser.open" in self._text[: self._start]
        if value is None or (key in _ID_KEYS and not names_page) or key == "type":
            return
        if key in ENVELOPE_KEYS and isinstance(value, str) and (encoded := objects_in(value, skip_broken=False)):
            self._arguments.update(encoded[0])
            return
        if not key or key in ENVELOPE_KEYS:
            order = ("url", "question") if self._calls and self._calls[-1][0] == FETCH else ("query",)
            key = next((name for name in order if name not in self._arguments), order[0])
        self._arguments.setdefault(key, value)
