"""A client's request, the plan for one round, and the pure function that makes the server's request of the two."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Literal

from msgspec import Struct

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps
from sidecar.protocols.blobs import Blobs
from sidecar.protocols.token_limits import dependent_limits
from sidecar.protocols.tools import FETCH, SEARCH, Tool
from sidecar.protocols.turns import Turn
from sidecar.types import Scope
from sidecar.urls import normalize_domain

SYSTEM_ROLES = ("system", "developer")


class ToolLimits(Struct, frozen=True):
    """The client's conditions for one of our tools. They apply within the operator's."""

    scope: Scope = Scope()
    max_uses: int | None = None


_BOTH_TOOLS = MappingProxyType(dict.fromkeys((SEARCH, FETCH), ToolLimits()))


class SearchOptions(Struct, frozen=True):
    """What a request says about search."""

    # `allowed` leaves it to the model's rule, `offered` is a hosted tool, and `forced` a `tool_choice` of it.
    search: Literal["never", "allowed", "offered", "asked", "forced"] = "never"
    tools: Mapping[str, ToolLimits] = _BOTH_TOOLS
    declared: frozenset[str] = frozenset()  # by the client, so they are offered even where they can only fail
    only_if_asked: bool = False  # search would change what the client measures or parses
    constrained: bool = False  # the answer's text must follow a schema or a grammar
    max_lookups: int | None = None
    max_results: int | None = None
    read_pages: bool = True


class ClientRequest(Struct, frozen=True):
    api: "RequestFormat"
    raw: bytes
    blobs: Blobs | None
    sent: Json  # `raw`, parsed
    body: Json  # the same, less all that is ours: hosted tools, search fields, replayed markers and results
    history: list[Any]  # the messages or items of `body`
    model: str
    stream: bool
    options: SearchOptions = SearchOptions()
    client_tools: frozenset[str] = frozenset()
    replayed: tuple[Turn, ...] = ()  # our lookups of earlier requests, where the client sent them back

    @property
    def untouched(self) -> bool:
        return self.body == self.sent

    @property
    def has_system_message(self) -> bool:
        return bool(self.history) and as_dict(self.history[0]).get("role") in SYSTEM_ROLES

    def texts(self, *roles: str) -> Iterator[tuple[int, str]]:
        """The place and text of each message of these roles. Tool results are no part of it."""
        for place, item in enumerate(self.history):
            if as_dict(item).get("role") in roles:
                yield place, text_of(item)


class RoundPlan(Struct, frozen=True):
    """What one round adds to the client's request. The empty plan gives the request as it came."""

    tools: tuple[Tool, ...] = ()
    note: str = ""  # joins the system message
    turns: tuple[Turn, ...] = ()  # go in as tool calls and their results
    appendix: str = ""  # joins the user's last message
    tokens_spent: int = 0  # of the client's limit
    force: bool = False

    def has_searched(self, request: ClientRequest) -> bool:
        return bool(self.turns) and self.turns[-1].place == len(request.history)


class RequestFormat(ABC):
    """One API's requests: how to read them, and how to write what the sidecar adds."""

    name: ClassVar[str]
    history_key: ClassVar[str] = "messages"
    text_part: ClassVar[str] = "text"
    limit_keys: tuple[str, ...]
    generates: ClassVar[bool] = True  # False where the reply is about the request, and passes as it is

    def parse(self, raw: bytes, sent: Json, blobs: Blobs | None = None) -> ClientRequest:
        body = dict(sent)
        options, client_tools, replayed = self.take_ours(body)
        model, stream, history = as_str(body.get("model")), self.streams(body), self.history(body)
        return ClientRequest(self, raw, blobs, sent, body, history, model, stream, options, client_tools, replayed)

    @abstractmethod
    def take_ours(self, body: Json) -> tuple[SearchOptions, frozenset[str], tuple[Turn, ...]]:
        """Gives the options, the client's tools and the replayed turns. `body`'s values are replaced, not edited."""

    def streams(self, body: Json) -> bool:
        return body.get("stream") is True

    def history(self, body: Json) -> list[Any]:
        return as_list(body.get(self.history_key))

    def takes_note(self, request: ClientRequest) -> bool:
        return False

    def limits(self, body: Json) -> dict[str, int]:
        """The limits on the answer's tokens, by their keys."""
        return {key: limit for key in self.limit_keys if (limit := as_int(body.get(key)) or 0) > 0}

    def with_limits(self, body: Json, limits: dict[str, int]) -> Json:
        return {**body, **limits}

    @abstractmethod
    def with_tools(self, request: ClientRequest, body: Json, plan: RoundPlan) -> Json:
        """`body`, with the plan's tools on offer."""

    @abstractmethod
    def replay(self, turn: Turn) -> list[Json]:
        """A turn as history: the model's calls, then their results."""

    def to_keep(self, turn: Turn, request: ClientRequest) -> Turn:
        """A turn as it is kept for the client's next request, less what that request will hold anyway."""
        return Turn(turn.place, None, turn.lookups)

    def call_keys(self, item: Json) -> list[str]:
        """What identifies each call of a client's tool in one item of the history."""
        return []

    def stored_id(self, request: ClientRequest) -> str | None:
        """The id of an earlier answer that this request continues, if only the store can resolve it."""
        return None

    def resume(self, request: ClientRequest, stored: str | None) -> ClientRequest:
        """Takes what the store has under that id."""
        return request

    def error_body(self, status: int, message: str) -> Json:
        kind, code = ("server_error", "upstream_error") if status >= 500 else ("invalid_request_error", None)
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def build_request(request: ClientRequest, plan: RoundPlan) -> bytes:
    api, body = request.api, request.body
    if plan.tokens_spent and (limits := api.limits(body)):
        body = api.with_limits(body, {key: limit - plan.tokens_spent for key, limit in limits.items()})
        body |= dependent_limits(body, plan.tokens_spent, min(limits.values()) - plan.tokens_spent)
    if plan.tools:
        body = api.with_tools(request, body, plan)
    if plan.note or plan.turns or plan.appendix:
        body = {**body, api.history_key: _history(request, plan)}
    if body == request.sent:
        return request.raw
    return request.blobs.restore(dumps(body)) if request.blobs else dumps(body)


def _history(request: ClientRequest, plan: RoundPlan) -> list[Any]:
    api, history = request.api, list(request.history)
    if plan.appendix and (users := [place for place, _ in request.texts("user")]):
        history[users[-1]] = _extended(history[users[-1]], plan.appendix, api.text_part)
    elif plan.appendix:
        history.append({"role": "user", "content": plan.appendix})
    for turn in reversed(plan.turns):
        history[turn.place : turn.place] = api.replay(turn)
    if plan.note and request.has_system_message:
        history[0] = _extended(history[0], plan.note, api.text_part)
    elif plan.note:
        history.insert(0, {"role": "system", "content": plan.note})
    return history


def _extended(message: Json, text: str, text_part: str) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        return {**message, "content": [*content, {"type": text_part, "text": text}]}
    return {**message, "content": f"{content}\n\n{text}" if content else text}


def text_of(message: Json) -> str:
    content = message.get("content")
    return as_str(content) or "\n".join(text for part in as_dicts(content) if (text := as_str(part.get("text"))))


def take(body: Json, key: str, is_ours: Callable[[Json], bool]) -> list[Json]:
    """Removes our entries from one of the body's lists, and gives them."""
    ours = [entry for entry in as_dicts(body.get(key)) if is_ours(entry)]
    if ours:
        body[key] = [entry for entry in body[key] if not (isinstance(entry, dict) and is_ours(entry))]
    return ours


def take_tools(body: Json, is_hosted: Callable[[str], bool]) -> list[Json]:
    hosted = take(body, "tools", lambda tool: is_hosted(as_str(tool.get("type"))))
    if hosted and not body["tools"]:
        for key in ("tools", "tool_choice"):  # vLLM refuses an empty list, and a choice among none
            body.pop(key, None)
    return hosted


def scope_of(options: Json) -> Scope:
    """The domain lists of a hosted tool."""
    allowed, blocked = (
        tuple(domain for entry in as_list(options.get(key)) if (domain := normalize_domain(as_str(entry))))
        for key in ("allowed_domains", "blocked_domains")
    )
    return Scope(allowed, blocked)
