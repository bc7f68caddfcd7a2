"""Holds back an answer's first bytes while they could be a call that the server left as text."""

import re
from typing import Any, Literal

from sidecar.jsonio import as_str
from sidecar.tool.arguments import objects_in
from sidecar.tool.definition import NAMES

# Compared without white space.
_MARKUP = (
    *(
        "<tool_call>",
        "<tool_calls>",
        "<toolcall>",
        "<TOOLCALL>",
        "<function=",
        "<function_call",
        "<minimax:tool",
    ),
    *(
        "<|tool_call",
        "<|python_tag|>",
        "<|tool\u2581call",
        "<\uff5ctool\u2581call",
        "[TOOL_CALLS]",
        "[TOOL_REQUEST]",
    ),
    *(f'{bracket}{{"name":"{name}"' for name in NAMES for bracket in ("", "[")),
    *(f"[{name}(" for name in NAMES),
)
_OURS = re.compile("|".join(NAMES))
_NAMED = re.compile(r'"name"\s*:\s*"[^"]*"|<function=[^>]*>')
_PARAMETER = re.compile(
    r'(?:<parameter=|<parameter name="|<arg_key>|[(,]\s*)(query|url|question)'
    r'(?:"?>|</arg_key>\s*<arg_value>|=")\s*([^<"]+?)\s*[<"]'
)
MAX_UNDECIDED = 400  # markup that has not named our tool by then is the client's business
MAX_MARKUP = 16_000

# What may reach the client before the round is over: any text but markup, only JSON, or nothing.
Passes = Literal["text", "json", "nothing"]


class Opening:
    def __init__(self, passes: Passes) -> None:
        self.open = False
        self.is_call = False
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
        if self.open:
            return text
        self._held.append(text)
        self._size += len(text)
        if self._decided:
            return ""
        held = "".join(self._held)
        start = "".join(held[:MAX_UNDECIDED].split())
        if start.startswith(_MARKUP):
            self.is_call = bool(_OURS.search(held, 0, MAX_UNDECIDED))
            self._decided = self.is_call or bool(_NAMED.search(held))
        else:
            self._decided = not any(markup.startswith(start) for markup in _MARKUP)
        self._decided |= self._size > MAX_UNDECIDED
        may_pass = self._passes == "text" or (self._passes == "json" and start.startswith(("{", "[")))
        return self.release() if self._decided and may_pass and not self.is_call else ""

    def release(self) -> str:
        self.open = True
        held, self._held, self._size = "".join(self._held), [], 0
        return held

    def calls(self) -> list[tuple[str, Any]]:
        """The names and arguments of our calls in the held markup."""
        markup = "".join(self._held)[:MAX_MARKUP]
        name = _OURS.findall(markup)[0]
        found = objects_in(markup, skip_broken=True) or [dict(_PARAMETER.findall(markup))]
        calls = []
        for item in found:
            arguments = item.get("arguments", item.get("parameters", item))
            calls.append((as_str(item.get("name")) or name, arguments))
        return [call for call in calls if call[0] in NAMES and call[1]]
