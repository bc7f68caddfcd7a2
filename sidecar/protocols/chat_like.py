"""What chat completions and Ollama's own API share: the same messages and tools, and markers as reasoning."""

from abc import abstractmethod
from typing import Any, ClassVar

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_str, loads_sparing
from sidecar.protocols import markers
from sidecar.protocols.exchange import SYSTEM_ROLES, Exchange
from sidecar.protocols.shape import Text
from sidecar.protocols.tools import FETCH, NAMES, SEARCH, Tool
from sidecar.protocols.turns import Lookup, Terms, Turn, scope_of

_REPLAYED_FIELDS = {"reasoning_content", "reasoning", "thinking", "content", "annotations"}


class ChatLikeExchange(Exchange):
    no_text: ClassVar[str | None] = None  # the `content` of a message that has none

    def __init__(self, raw: bytes, body: Json) -> None:
        super().__init__(raw, body)
        self.reasoning = Text()  # the latest that the client has seen, which a marker must not run into
        choice = body.get("tool_choice")
        asked = self._take_search_fields()
        history = self.history
        self._roles = []
        for place, message in enumerate(map(as_dict, history)):
            self._roles.append(role := message.get("role"))
            if role == "assistant" and _strip_ours(message):
                history[place], self.raw = message, None
        for tool in as_dicts(body.get("tools")):
            self.client_tools.add(as_str(as_dict(tool.get("function") or tool.get("custom") or tool).get("name")))
        self.client_tools.discard("")

        self.wish.json_only = self.wants_json()
        if (
            not history
            or self._roles[-1] in (None, "assistant")  # a prefill
            or body.get("continue_final_message")
            or body.get("n") not in (None, 1)
            or choice not in (None, "auto", "required")
            or body.get("functions")
            or not isinstance(body.get("tools") or [], list)
        ):
            self.wish.search = "never"
        else:
            self.wish.search = "asked" if asked else "if_granted"
        self.wish.only_if_asked = self.wish.json_only or bool(body.get("logprobs"))

    @staticmethod
    def decode_large(raw: bytes) -> Any:
        """Each message is looked at once and let go, so a long conversation is neither held twice nor encoded again."""
        return loads_sparing(raw, "messages")

    @abstractmethod
    def wants_json(self) -> bool: ...

    @abstractmethod
    def send_marker(self, line: str) -> None: ...

    @property
    def takes_note(self) -> bool:
        """Many templates refuse a second system message, and one that does not lead cannot be joined."""
        return not self.body.get("tools") and (self.has_system_message or not any(map(self._roles.count, SYSTEM_ROLES)))

    def declare(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        return {"type": "function", "function": function}

    def lasting(self, turn: Turn) -> Turn:
        return Turn({**turn.said, "content": self.no_text}, turn.lookups) if self.stream else turn

    def lookup_started(self, lookup: Lookup) -> None:
        if lookup.call.name in NAMES and not lookup.error:
            self._mark(markers.started(lookup.call.name, lookup.subject))

    def lookup_ended(self, lookup: Lookup) -> None:
        if lookup.call.name in NAMES and lookup.error:
            self._mark(markers.failed(lookup.call.name, str(lookup.error)))

    def _mark(self, line: str) -> None:
        mid_line = self.reasoning and not self.reasoning.escaped.endswith(b"\\n")
        self.reasoning = Text()
        self.send_marker(f"\n{line}" if mid_line else line)

    def _take_search_fields(self) -> bool:
        """Removes each way of asking for search, and says whether the request used one."""
        body, size = self.body, len(self.body)
        asked = body.pop("web_search_options", None) is not None
        if self.model.endswith(":online"):
            body["model"] = self.model = self.model.removesuffix(":online")
            self.raw, asked = None, True
        plugins = self.take("plugins", lambda plugin: plugin.get("id") == "web")
        if plugins and not body["plugins"]:
            del body["plugins"]
        for options in (*plugins, *self.take_tools(lambda kind: kind == "openrouter:web_search")):
            asked = asked or options.get("enabled") is not False
            options = as_dict(options.get("parameters")) or options
            self.wish.tools = dict.fromkeys((SEARCH, FETCH), Terms(scope_of(options), as_int(options.get("max_uses"))))
            self.wish.max_results = as_int(options.get("max_results"))
        if len(body) != size:
            self.raw = None
        return asked


def _strip_ours(message: Json) -> bool:
    """Clients replay our markers and citations, and strict servers refuse fields that they did not send."""
    changed = False
    for key in _REPLAYED_FIELDS.intersection(message):
        value = message[key]
        stripped = markers.strip(value) if type(value) is str else _parts_without_ours(value)
        if stripped is not value and stripped != value:
            changed = True
            if key == "content" or (stripped and str(stripped).strip()):
                message[key] = stripped
            else:
                del message[key]
    return changed


def _parts_without_ours(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    return [
        {**part, "text": markers.strip(part["text"])} if as_str(as_dict(part).get("text")) else part
        for part in value
        if as_dict(part).get("type") != "url_citation"
    ]
