"""Assembles tool calls from their fragments. It trusts no index, id, order or chunk boundary.

Gemini sends no index, and may split a name. Ollama puts every call at index 0. TGI gives every call the id "0", and
sends arguments as an object. LM Studio sends a fresh id with each fragment. NVIDIA NIM repeats the name in each.
"""

import random
import re
import string
from collections.abc import Collection
from typing import Any, Literal

from msgspec import Struct, field

from sidecar.jsonio import Json, dumps, loads
from sidecar.protocols.events import ToolCall
from sidecar.protocols.text import Text
from sidecar.toolcalls.arguments import objects_in
from sidecar.toolcalls.definitions import NAMES, SEARCH, tool_named

MAX_ARGUMENT_BYTES = 16_000  # of a call that is ours to read; a client's may be any size
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


class PartialToolCall(Struct, eq=False):
    """A call as far as it has arrived."""

    index: object
    id: str = ""
    name: str = ""
    arguments: Text = field(default_factory=Text)
    extra: Json = field(default_factory=dict)
    owner: Literal["client", "sidecar"] | None = None
    found: list[Json] = field(default_factory=list)  # its whole arguments: several, where Ollama merged calls


def arguments_object(arguments: str) -> Json:
    """For an API that has a call's arguments as an object."""
    return next((found for found in objects_in(arguments, skip_broken=False) if found), {})


def is_whole(arguments: str) -> bool:
    if not arguments.rstrip().endswith("}"):
        return False
    try:
        loads(arguments)
    except ValueError:
        return False
    return True


def _is_unclosed(arguments: str) -> bool:
    outside_strings = _STRING.sub("", arguments)
    return outside_strings.count("{") > outside_strings.count("}")


def new_id() -> str:
    """Nine letters and digits: the only form that Mistral accepts."""
    return "".join(random.choices(string.ascii_letters + string.digits, k=9))


class CallReader:
    def __init__(self, client_tools: Collection[str]) -> None:
        self.partial: list[PartialToolCall] = []
        self.clients: list[PartialToolCall] = []  # the calls of the client's tools, in the order that it sees them
        self.cut_off = False  # a call of ours never became whole
        self._client_tools = client_tools
        self._ours: list[tuple[PartialToolCall, str, Json]] = []

    def add(self, index: object, call_id: str, name: str, arguments: Any, extra: Json) -> tuple[PartialToolCall, str]:
        """Takes one fragment. Gives the call that it belongs to, and its arguments as text."""
        text = arguments if isinstance(arguments, str) else "" if arguments is None else dumps(arguments).decode()
        call = self._continued(index, call_id, name, text)
        if call is None:
            if self.partial:
                self._settle(self.partial[-1])
            call = PartialToolCall(index)
            self.partial.append(call)
        call.id = call.id or call_id
        if name != call.name and call.owner is None:
            call.name = name if name.startswith(call.name) else call.name + name
        call.extra.update(extra)
        if call.owner != "sidecar" or call.arguments.size < MAX_ARGUMENT_BYTES:
            call.arguments.add(text)
        if call.arguments:  # by now the name is whole
            self._settle(call)
        if call.owner == "sidecar" and "}" in text:
            self._collect(call, final=False)
        return call, text

    @property
    def ours(self) -> list[ToolCall]:
        """The calls that the sidecar must answer, in the order in which they became whole."""
        return [
            ToolCall(name, arguments, call.id, call.extra) if arguments is call.found[0] else ToolCall(name, arguments)
            for call, name, arguments in self._ours
        ]

    @property
    def has_ours(self) -> bool:
        return self.cut_off or len(self.partial) > len(self.clients)

    def close(self, out_of_tokens: bool, cut_off: bool = False) -> None:
        """Decides on what is left. `cut_off` is for a call that broke off in the answer's text."""
        self.cut_off = cut_off
        for call in self.partial:
            self._settle(call)
            if call.owner == "client" or self._is_echo(call):
                continue
            self._collect(call, final=True)
            if not call.found and (out_of_tokens or _is_unclosed(str(call.arguments))):
                self.cut_off = True
            elif not call.found:
                self._accept(call, {})

    def _continued(self, index: object, call_id: str, name: str, text: str) -> PartialToolCall | None:
        """The call that a fragment continues; None if it opens one."""
        here = [call for call in self.partial if index is None or call.index in (index, None)]
        same_id = [call for call in here or self.partial if call_id and call.id == call_id]
        if not here:
            # A new index opens a call, unless a nameless fragment can only be the rest of another.
            latest = (same_id or self.partial)[-1] if self.partial else None
            opens = name or (text.startswith("{") and latest and latest.arguments)
            return None if opens or (call_id and not same_id and not text) else latest
        call = (same_id or here)[-1]
        if not name or not call.name:
            return call
        other_id = bool(call_id and call.id and call_id != call.id)
        if not call.arguments:
            known = call.name in NAMES or call.name in self._client_tools
            longer = any(tool.startswith(call.name + name) for tool in (*NAMES, *self._client_tools))
            return None if other_id or (name != call.name and known and not longer) else call
        fresh = not text or text.startswith("{")
        return None if name != call.name or (fresh and (other_id or is_whole(str(call.arguments)))) else call

    def _is_echo(self, call: PartialToolCall) -> bool:
        """An entry that repeats a call's head, as NVIDIA NIM does, or that holds nothing."""
        earlier = self.partial[: self.partial.index(call)]
        return not call.arguments and (
            not call.name or any(other.name == call.name and call.id in ("", other.id) for other in earlier)
        )

    def _settle(self, call: PartialToolCall) -> None:
        if call.owner or self._is_echo(call):
            return
        if call.name in self._client_tools:
            call.owner = "client"
            if not call.id or any(other.id == call.id for other in self.clients):
                call.id = new_id()
            self.clients.append(call)
        elif call.name in NAMES:
            call.owner = "sidecar"

    def _collect(self, call: PartialToolCall, final: bool) -> None:
        for arguments in objects_in(str(call.arguments)[:MAX_ARGUMENT_BYTES], skip_broken=final):
            if arguments and arguments not in call.found:
                self._accept(call, arguments)

    def _accept(self, call: PartialToolCall, arguments: Json) -> None:
        name = tool_named(call.name) or SEARCH  # a faulty parser loses the name
        call.found.append(arguments)
        self._ours.append((call, name, arguments))
