"""The one reader of tool calls. It trusts no index, id, order or chunk boundary."""

import random
import re
import string
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from sidecar.jsonio import Json, dumps, loads
from sidecar.protocols.arguments import objects_in
from sidecar.protocols.shape import Text
from sidecar.protocols.tools import NAMES, SEARCH

MAX_ARGUMENT_BYTES = 16_000  # of a call that is ours to read; a client's may be any size
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


@dataclass(slots=True, eq=False)
class Call:
    """A whole call that the sidecar must answer."""

    name: str
    arguments: Json
    id: str = ""
    extra: Json = field(default_factory=dict)  # what the server added and wants back, such as a signature


@dataclass(slots=True, eq=False)
class Draft:
    """A call as far as it has arrived."""

    index: object
    id: str = ""
    name: str = ""
    arguments: Text = field(default_factory=Text)
    extra: Json = field(default_factory=dict)
    owner: Literal["client", "sidecar"] | None = None
    calls: list[Call] = field(default_factory=list)  # several, where the server merged them

    @property
    def value(self) -> Json:
        """The arguments, for an API that has them as an object."""
        return next((found for found in objects_in(str(self.arguments), skip_broken=False) if found), {})

    @property
    def whole(self) -> bool:
        if not self.arguments.escaped.endswith((b"}", b"} ", b"}\\n")):
            return False
        try:
            loads(str(self.arguments))
        except ValueError:
            return False
        return True


def _is_unclosed(arguments: str) -> bool:
    outside_strings = _STRING.sub("", arguments)
    return outside_strings.count("{") > outside_strings.count("}")


def new_id() -> str:
    """Nine letters and digits: the one form that every server accepts."""
    return "".join(random.choices(string.ascii_letters + string.digits, k=9))


class CallReader:
    def __init__(self, client_tools: Collection[str]) -> None:
        self.drafts: list[Draft] = []
        self.clients: list[Draft] = []  # the calls of the client's tools, in the order that it sees them
        self.ours: list[Call] = []  # each joins as soon as it is whole
        self.cut_off = False  # a call of ours never became whole
        self._client_tools = client_tools

    def add(self, index: object, call_id: str, name: str, arguments: Any, extra: Json) -> tuple[Draft, str]:
        """Takes one fragment. Gives the call that it belongs to, and its arguments as text."""
        text = arguments if isinstance(arguments, str) else "" if arguments is None else dumps(arguments).decode()
        draft = self._continued(index, call_id, name, text)
        if draft is None:
            if self.drafts:
                self._settle(self.drafts[-1])
            draft = Draft(index)
            self.drafts.append(draft)
        draft.id = draft.id or call_id
        if name != draft.name and draft.owner is None:
            draft.name = name if name.startswith(draft.name) else draft.name + name
        draft.extra.update(extra)
        if draft.owner != "sidecar" or len(draft.arguments.escaped) < MAX_ARGUMENT_BYTES:
            draft.arguments.add(text)
        if draft.arguments:  # by now the name is whole
            self._settle(draft)
        if draft.owner == "sidecar" and "}" in text:
            self._collect(draft, final=False)
        return draft, text

    def close(self, out_of_tokens: bool, used_ids: set[str]) -> None:
        """Decides on what is left, and gives each of our calls an id that is new in `used_ids`."""
        for draft in self.drafts:
            self._settle(draft)
            if draft.owner == "client" or self._is_echo(draft):
                continue
            self._collect(draft, final=True)
            if not draft.calls and (out_of_tokens or _is_unclosed(str(draft.arguments))):
                self.cut_off = True
            elif not draft.calls:
                self._accept(draft, {})
            if draft.calls:
                draft.calls[0].id, draft.calls[0].extra = draft.id, draft.extra
        for call in self.ours:
            if not call.id or call.id in used_ids:
                call.id = new_id()
            used_ids.add(call.id)

    def _continued(self, index: object, call_id: str, name: str, text: str) -> Draft | None:
        """The call that a fragment continues; None if it opens one."""
        here = [draft for draft in self.drafts if index is None or draft.index in (index, None)]
        same_id = [draft for draft in here or self.drafts if call_id and draft.id == call_id]
        if not here:
            # A new index opens a call, unless a nameless fragment can only be the rest of another.
            latest = (same_id or self.drafts)[-1] if self.drafts else None
            opens = name or (text.startswith("{") and latest and latest.arguments)
            return None if opens or (call_id and not same_id and not text) else latest
        draft = (same_id or here)[-1]
        if not name or not draft.name:
            return draft
        other_id = bool(call_id and draft.id and call_id != draft.id)
        if not draft.arguments:
            known = draft.name in NAMES or draft.name in self._client_tools
            longer = any(tool.startswith(draft.name + name) for tool in (*NAMES, *self._client_tools))
            return None if other_id or (name != draft.name and known and not longer) else draft
        fresh = not text or text.startswith("{")
        return None if name != draft.name or (fresh and (other_id or draft.whole)) else draft

    def _is_echo(self, draft: Draft) -> bool:
        """Some servers end a call by repeating its head, or send an entry with nothing in it."""
        earlier = self.drafts[: self.drafts.index(draft)]
        return not draft.arguments and (
            not draft.name or any(other.name == draft.name and draft.id in ("", other.id) for other in earlier)
        )

    def _settle(self, draft: Draft) -> None:
        if draft.owner or self._is_echo(draft):
            return
        if draft.name in self._client_tools:
            draft.owner = "client"
            if not draft.id or any(other.id == draft.id for other in self.clients):
                draft.id = new_id()
            self.clients.append(draft)
        elif draft.name in NAMES:
            draft.owner = "sidecar"

    def _collect(self, draft: Draft, final: bool) -> None:
        for arguments in objects_in(str(draft.arguments)[:MAX_ARGUMENT_BYTES], skip_broken=final):
            if arguments and all(call.arguments != arguments for call in draft.calls):
                self._accept(draft, arguments)

    def _accept(self, draft: Draft, arguments: Json) -> None:
        # Parsers leave litter on names, as in `functions.web_search`, or lose them.
        name = next((ours for ours in NAMES if ours in draft.name), draft.name or SEARCH)
        call = Call(name, arguments)
        draft.calls.append(call)
        self.ours.append(call)
