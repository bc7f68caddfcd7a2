"""What the loop needs from an API.

An *exchange* is one client request and its one answer. A *round* is one request to the model server on its behalf.
A dialect subclasses `Exchange` and `Round`, and does no I/O.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, loads
from sidecar.protocols.blobs import Blobs
from sidecar.protocols.opening import Passes
from sidecar.protocols.round import Round, drained
from sidecar.protocols.token_limits import dependent_limits
from sidecar.protocols.tools import Tool
from sidecar.protocols.turns import Lookup, Plan, Turn, Wish
from sidecar.retrieval import citations
from sidecar.retrieval.sources import Sources

SYSTEM_ROLES = ("system", "developer")


class Exchange(ABC):
    api: ClassVar[str]
    stream_type: ClassVar[str] = "text/event-stream"
    frame_break: ClassVar[bytes] = b"\n\n"  # ends a frame that may have been cut, and is harmless after a whole one
    history_key: ClassVar[str] = "messages"
    text_part: ClassVar[str] = "text"
    generates: ClassVar[bool] = True  # False where the reply is about the request, and passes as it is
    limit_keys: ClassVar[tuple[str, ...]]

    def __init__(self, raw: bytes, body: Json) -> None:
        """A subclass goes on to take all that is ours out of `body`, and sets `raw` to None if it found any."""
        self.raw: bytes | None = raw
        self.body = body
        self.model = as_str(body.get("model"))
        self.blobs: Blobs | None = None
        self.stream = body.get("stream") is True
        self.wish = Wish()
        self.client_tools: set[str] = set()
        self.sources = Sources()
        self.used_ids: set[str] = set()
        self.restored: dict[int, Sequence[Turn]] = {}  # earlier requests' turns, by their place in the history
        self.rounds: list[Round] = []  # those that are part of the answer
        self.searched = False
        self.cited = self.invented = 0
        self.out: list[bytes] = []

    @classmethod
    def parse(cls, raw: bytes, body: Json, blobs: Blobs | None) -> Self | None:
        try:
            exchange = cls(raw, body)
        except ValueError:
            return None
        exchange.blobs = blobs
        return exchange

    @staticmethod
    def decode_large(raw: bytes) -> Any:
        return loads(raw)

    @property
    def history(self) -> list[Any]:
        return as_list(self.body.get(self.history_key))

    @property
    def takes_note(self) -> bool:
        return False

    @property
    def has_system_message(self) -> bool:
        history = self.history
        return bool(history) and as_dict(history[0]).get("role") in SYSTEM_ROLES

    def take(self, key: str, is_ours: Callable[[Json], bool]) -> list[Json]:
        """Removes our entries from one of the request's lists, and gives them."""
        entries = as_list(self.body.get(key))
        ours = [entry for entry in entries if isinstance(entry, dict) and is_ours(entry)]
        if ours:
            self.raw = None
            self.body[key] = [entry for entry in entries if not (isinstance(entry, dict) and is_ours(entry))]
        return ours

    def take_tools(self, is_hosted: Callable[[str], bool]) -> list[Json]:
        hosted = self.take("tools", lambda tool: is_hosted(as_str(tool.get("type"))))
        if hosted and not self.body["tools"]:
            for key in ("tools", "tool_choice"):  # servers refuse an empty list, and a choice among none
                self.body.pop(key, None)
        return hosted

    # Requests to the model server

    def plain(self) -> bytes:
        """The client's own bytes, less what is ours."""
        body = self._within_budget(self.body)
        return self.raw if self.raw is not None and body is self.body else self._encode(body)

    def request(self, plan: Plan) -> bytes:
        body = dict(self._within_budget(self.body))
        history = list(self.history)
        turns = {**self.restored, len(history): [*self.restored.get(len(history), ()), *plan.turns]}
        if plan.tools:
            body["tools"] = [*as_list(body.get("tools")), *map(self.declare, plan.tools)]
            self._splice(history, turns, plan.short)
            if plan.force:
                body["tool_choice"] = self.forcing()
        else:
            lookups = [lookup for place in sorted(turns) for turn in turns[place] for lookup in turn.lookups]
            self._flatten(history, "\n\n".join(dict.fromkeys(lookup.text(plan.short) for lookup in lookups)))
        if plan.note and self.has_system_message:
            history[0] = self._extended(history[0], plan.note)
        elif plan.note:
            history.insert(0, {"role": "system", "content": plan.note})
        body[self.history_key] = history
        return self._encode(body)

    def _splice(self, history: list[Any], turns: Mapping[int, Sequence[Turn]], short: bool) -> None:
        for place in sorted(turns, reverse=True):
            history[place:place] = [item for turn in turns[place] for item in self.replay(turn, short)]

    def _encode(self, body: Json) -> bytes:
        return self.blobs.restore(dumps(body)) if self.blobs else dumps(body)

    def _flatten(self, history: list[Any], results: str) -> None:
        users = [place for place, item in enumerate(history) if as_dict(item).get("role") == "user"]
        if users:
            history[users[-1]] = self._extended(history[users[-1]], results)
        else:
            history.append({"role": "user", "content": results})

    def _extended(self, item: Any, text: str) -> Json:
        message = as_dict(item)
        content = message.get("content")
        if isinstance(content, list):
            return {**message, "content": [*content, {"type": self.text_part, "text": text}]}
        return {**message, "content": f"{content}\n\n{text}" if content else text}

    @property
    def tokens_left(self) -> int | None:
        """What remains of the client's token limit."""
        limits = self._limits(self.limits_in(self.body))
        return min(limits.values()) - self._spent() if limits else None

    def limits_in(self, body: Json) -> Json:
        return body

    def with_limits(self, body: Json, limits: Json) -> Json:
        return {**body, **limits}

    def _limits(self, holder: Json) -> dict[str, int]:
        return {key: limit for key in self.limit_keys if (limit := as_int(holder.get(key)) or 0) > 0}

    def _spent(self) -> int:
        return sum(past.tokens()[1] or past.frames for past in self.rounds if not past.overruled)

    def _within_budget(self, body: Json) -> Json:
        limits = self.rounds and self._limits(self.limits_in(body))
        if not limits:
            return body
        spent = self._spent()
        body = self.with_limits(body, {key: n - spent for key, n in limits.items()})
        return {**body, **dependent_limits(body, spent, min(limits.values()) - spent)}

    def texts(self, *roles: str) -> Iterator[tuple[int, str]]:
        """The place and text of each message of these roles. Tool results are no part of it."""
        for place, item in enumerate(self.history):
            if (message := as_dict(item)).get("role") in roles:
                content = message.get("content")
                parts = [part for part in as_dicts(content) if part.get("type") == self.text_part]
                yield place, as_str(content) or "\n".join(as_str(part.get("text")) for part in parts)

    def question(self) -> str:
        """The user's last words, less the sentence that Claude Code wraps a query in."""
        last = next((text for _, text in reversed(list(self.texts("user"))) if text), "")
        return last.rpartition("Perform a web search for the query:")[2].strip()[:400]

    @abstractmethod
    def declare(self, tool: Tool) -> Json: ...

    @abstractmethod
    def replay(self, turn: Turn, short: bool) -> list[Json]:
        """A turn as history: the model's calls, then their results."""

    def forcing(self) -> Any:
        """The `tool_choice` that demands a search."""
        return "required"

    def calls_in_history(self) -> Iterator[tuple[int, str]]:
        """The place and key of each call of a client's tool, where the history loses our results."""
        return iter(())

    def lasting(self, turn: Turn) -> Turn:
        """A turn as it is kept for the client's next request, less what that request will hold anyway."""
        return turn

    def call_key(self, last: Round) -> str:
        """The key under which a round's first call of a client's tool will come back."""
        return last.calls.clients[0].id

    # State on the server. Only an API whose requests can point at an earlier answer has any.

    def refers_to(self) -> str | None:
        """The name under which `leaves` stored something that this request needs."""
        return None

    def resume(self, stored: str | None) -> None:  # noqa: B027
        """Takes what the store has under that name."""

    def leaves(self) -> tuple[str, str] | None:
        """A name and a value to store before the answer ends: ids, never text."""
        return None

    # The answer. Each of these gives bytes for the client.

    @abstractmethod
    def read(self, passes: Passes) -> Round:
        """A reader for the next round."""

    @abstractmethod
    def said(self, last: Round) -> Any:
        """What `replay` needs of a round that made calls."""

    def discard(self, failed: Round) -> None:  # noqa: B027
        """Forgets a round that will be asked again."""

    @abstractmethod
    def lookup_started(self, lookup: Lookup) -> None: ...

    @abstractmethod
    def lookup_ended(self, lookup: Lookup) -> None: ...

    @abstractmethod
    def keep_alive(self) -> None: ...

    @abstractmethod
    def finish(self, out_of_tokens: bool) -> bytes:
        """The end of the stream, or the whole body."""

    @abstractmethod
    def error_event(self, message: str) -> bytes:
        """The end of a stream that failed."""

    @staticmethod
    def error_body(status: int, message: str) -> Json:
        kind, code = ("server_error", "upstream_error") if status >= 500 else ("invalid_request_error", None)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def release(self) -> None:
        """The parts of an exchange point at each other, so a large body would wait for the garbage collector."""
        for past in self.rounds:
            vars(past).clear()
        vars(self).clear()

    def drain(self) -> bytes:
        return drained(self.out)

    def cite(self, text: Any) -> list[citations.Citation]:
        """The checked citations in a text, which is decoded only if there was anything to cite."""
        if not (self.searched or len(self.sources)):
            return []
        checked = citations.check(str(text), self.sources)
        self.cited += len(checked.found)
        self.invented += len(checked.invented)
        return list(checked.found)

    def total_usage(self) -> Json:
        total: Json = {}
        for past in self.rounds:
            total = _added(total, past.usage)
        return total


def _added(first: Mapping[str, Any], second: Mapping[str, Any]) -> Json:
    total = dict(first)
    for key, value in second.items():
        before = total.get(key)
        if isinstance(value, dict):
            total[key] = _added(as_dict(before), value)
        elif type(value) in (int, float) and type(before) in (int, float):
            total[key] = before + value
        elif value is not None or key not in total:
            total[key] = value
    return total
