"""Holds back an answer's first bytes while they could be a call that the server left as text."""

import re
from typing import Literal

from sidecar.jsonio import Json, as_dict, as_str
from sidecar.protocols.arguments import objects_in
from sidecar.protocols.tools import NAMES

_TAGS = """
    <tool_call <toolcall> <TOOLCALL> <function= <function_call <minimax:tool <|tool_call <|python_tag|>
    <|tool\u2581call <\uff5ctool\u2581call [TOOL_CALLS] [TOOL_REQUEST]
"""
_UNTAGGED = """
    %s( %s{ [%s( {"name":"%s" [{"name":"%s" {"type":"function","name":"%s" {"type":"function","function":{"name":"%s"
"""
_FENCES = ("", "```", "```json", "```xml", "```tool_call", "```tool_code")
# How a call can begin, compared without white space.
_MARKUP = tuple(
    fence + start
    for fence in _FENCES
    for start in (*_TAGS.split(), *(form % name for form in _UNTAGGED.split() for name in NAMES))
)
_BEGINNINGS = frozenset(markup[:size] for markup in _MARKUP for size in range(len(markup)))

_OURS = "|".join(NAMES)
_FIRST_NAME = re.compile(rf'(?P<ours>{_OURS})|(?:"name"\s*:\s*"|<function=)(?:(?!{_OURS})[^">])*+[">]')
_CALL_HEAD = re.compile(rf'({_OURS})(?=\s*[(<]|"?>)')
_TAGGED_VALUE = re.compile(
    r'(?:<parameter=|<parameter name="|<arg_key>)(\w+)(?:"?>|</arg_key>\s*<arg_value>)([^<]*+)</'
)
_PYTHON_VALUE = re.compile(r"""(?:\b(\w++)\s*=|\()\s*("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\[[^][]*+])""")
_ESCAPE = re.compile(r"""\\(["'\\])""")
MAX_UNDECIDED = 400  # markup that has not named our tool by then is the client's business
MAX_MARKUP = 16_000

# What may reach the client before the round is over: any text but markup, only JSON, or nothing.
Passes = Literal["text", "json", "nothing"]


class Opening:
    def __init__(self, passes: Passes) -> None:
        self.open = False
        self.is_call = False  # it is markup, and names our tool or none yet
        self._passes = passes
        self._decided = False
        self._held: list[str] = []
        self._size = 0

    @property
    def is_prose(self) -> bool:
        """The model has set out to answer, and that answer is being held."""
        return self._decided and not self.is_call and self._size > MAX_UNDECIDED

    def admit(self, text: str) -> str:
        """The text that may go to the client now."""
        if self.open or not text:
            return text
        self._held.append(text)
        self._size += len(text)
        if self._decided:
            return ""
        head = "".join(self._held)[:MAX_UNDECIDED]
        start = "".join(head.split())
        is_markup = start.startswith(_MARKUP)
        named = _FIRST_NAME.search(head) if is_markup else None
        self._decided = bool(named) or self._size > MAX_UNDECIDED or not (is_markup or start in _BEGINNINGS)
        self.is_call = bool(named and named["ours"]) if self._decided else is_markup
        may_pass = self._passes == "text" or (self._passes == "json" and start.startswith(("{", "[")))
        return self.release() if self._decided and may_pass and not self.is_call else ""

    def release(self) -> str:
        self.open = True
        held, self._held, self._size = "".join(self._held), [], 0
        return held

    def calls(self) -> list[tuple[str, Json]]:
        """The names and arguments of our calls in the held markup. What could not run is no call."""
        markup = "".join(self._held)[:MAX_MARKUP]
        found = _calls_without_json(markup) or _calls_in_json(markup)
        return [(name, arguments) for name, arguments in found if name in NAMES and _has_subject(arguments)]


def _has_subject(arguments: Json) -> bool:
    return bool(as_str(arguments.get("query") or arguments.get("url")))


def _calls_in_json(markup: str) -> list[tuple[str, Json]]:
    first = re.search(_OURS, markup)  # some dialects put the name before the object
    calls = []
    for item in objects_in(markup, skip_broken=True):
        call = as_dict(item.get("function")) or item
        given = call.get("arguments", call.get("parameters", call))
        name = as_str(call.get("name")) or (first[0] if first else "")
        calls += [(name, arguments) for arguments in objects_in(as_str(given), skip_broken=False) or [as_dict(given)]]
    return calls


def _calls_without_json(markup: str) -> list[tuple[str, Json]]:
    """Calls written as in Python, or with a tag for each argument."""
    _, *parts = _CALL_HEAD.split(markup)
    calls = []
    for name, rest in zip(parts[::2], parts[1::2], strict=True):
        if rest.lstrip().startswith("("):
            pairs = [(key or "query", _ESCAPE.sub(r"\1", value[1:-1])) for key, value in _PYTHON_VALUE.findall(rest)]
        else:
            pairs = [(key, value.strip()) for key, value in _TAGGED_VALUE.findall(rest)]
        if pairs:
            calls.append((name, dict(reversed(pairs))))  # a later value may belong to another tool's call
    return calls
