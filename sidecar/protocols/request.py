"""A client's request, the plan for one round, and the pure function that makes the server's request of the two."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from sidecar.jsonio import Json, as_dict, as_dicts, as_int, as_list, as_str, dumps, dumps_in_steps
from sidecar.protocols.blobs import Blobs
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.token_limits import dependent_limits
from sidecar.toolcalls.definitions import FETCH, SEARCH, Tool
from sidecar.types import Scope, ThinkingSwitch
from sidecar.urls import normalize_domain

SYSTEM_ROLES = ("system", "developer")
_PICTURE_PARTS = ("image_url", "input_image", "image")  # on chat completions, Responses and Messages
ONLINE = ":online"  # after a model's name, it asks for search


Search = Literal[
    "never",
    "undeclared",  # an API with a hosted tool, which this request lacks
    "allowed",  # it says nothing, so the model's rule decides
    "offered",  # a hosted tool
    "asked",
    "forced",
]


class ToolLimits(Struct, frozen=True):
    """The client's conditions for one of our tools. They apply within the operator's."""

    scope: Scope = Scope()
    max_uses: int | None = None
    max_content_tokens: int | None = None  # of one opened page


_BOTH_TOOLS = MappingProxyType(dict.fromkeys((SEARCH, FETCH), ToolLimits()))


class UrlSources(Struct, frozen=True):
    """Where a URL must stand for the model to open it."""

    user: bool = True
    our_tools: tuple[str, ...] = (SEARCH, FETCH)
    texts: tuple[str, ...] = ()  # results of the client's own tools


class SearchOptions(Struct, frozen=True):
    """What a request says about search."""

    search: Search = "never"
    tools: Mapping[str, ToolLimits] = _BOTH_TOOLS
    declared: frozenset[str] = frozenset()  # by the client, so they are offered even where they can only fail
    only_if_asked: bool = False  # search would change what the client measures or parses
    constrained: bool = False  # the answer's text must follow a schema or a grammar
    max_lookups: int | None = None
    max_results: int | None = None
    read_pages: bool = True
    country: str = ""
    timezone: str = ""  # the user's, by its IANA name
    size: str = ""  # the request's `search_context_size`
    query: str = ""  # where the request is nothing but a search
    url_sources: UrlSources = UrlSources()


class ClientRequest(Struct, frozen=True, dict=True):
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
    replayed: tuple[Exchange, ...] = ()  # our lookups of earlier requests, where the client sent them back

    @property
    def untouched(self) -> bool:
        return self.body == self.sent

    @property
    def continues(self) -> bool:
        """Whether an earlier answer may be part of it."""
        return (
            len(self.history) > 1 + self.has_system_message
            or bool(self.replayed)
            or "previous_response_id" in self.body
        )

    @cached_property
    def today(self) -> date:
        """In the user's time zone, where the request names one that exists. Otherwise in this machine's."""
        try:
            return datetime.now(ZoneInfo(self.options.timezone) if self.options.timezone else None).date()
        except (KeyError, ValueError, OSError):
            return date.today()

    @property
    def has_system_message(self) -> bool:
        return bool(self.history) and as_dict(self.history[0]).get("role") in SYSTEM_ROLES

    def question_before(self, place: int) -> int | None:
        """The place of the user's last message before this place."""
        before = bisect_left(self._questions, place)
        return self._questions[before - 1] if before else None

    @cached_property
    def _questions(self) -> list[int]:
        return [place for place, item in enumerate(self.history) if is_from_user(as_dict(item))]

    def texts(self, *roles: str) -> Iterator[tuple[int, str]]:
        """The place and text of each message of these roles. Tool results are no part of it."""
        for place, item in enumerate(self.history):
            if isinstance(item, dict) and item.get("role") in roles:
                yield place, text_of(item)


class Message(Struct, frozen=True):
    """A message of plain text, to go before the history's item at `place`."""

    place: int
    role: Literal["user", "assistant"]
    text: str


class AddedText(Struct, frozen=True):
    """Text to join the history's message at `place`."""

    place: int
    before: str = ""
    after: str = ""


class RoundPlan(Struct, frozen=True):
    """What one round adds to the client's request. The empty plan gives the request as it came."""

    tools: tuple[Tool, ...] = ()
    note: str = ""  # joins the system message
    parts: Sequence[Exchange | Message | AddedText] = ()  # an exchange goes in as tool calls and their results
    tokens_spent: int = 0  # of the client's limit
    ask_usage: bool = False
    strict_context: bool = False  # the server is to refuse a prompt that does not fit, and not to cut it
    no_shift: bool = False  # nor is it to drop the prompt's start while it answers

    def has_searched(self, request: ClientRequest) -> bool:
        return any(part.place == len(request.history) for part in self.parts)


class RequestFormat(ABC):
    """One API's requests: how to read them, and how to write what the sidecar adds."""

    name: ClassVar[str]
    history_key: ClassVar[str] = "messages"
    text_part: ClassVar[str] = "text"
    limit_keys: tuple[str, ...]
    generates: ClassVar[bool] = True  # False where the reply is about the request, and passes as it is
    can_forbid_truncation: ClassVar[bool] = False  # a request can have the server refuse a prompt that it would cut
    counts_cached_tokens: ClassVar[bool] = True  # in the prompt's count

    def parse(self, raw: bytes, sent: Json, blobs: Blobs | None = None) -> ClientRequest:
        body = dict(sent)
        online = as_str(body.get("model")).endswith(ONLINE)
        if online:
            body["model"] = body["model"].removesuffix(ONLINE)
        options, client_tools, replayed = self.take_ours(body, online)
        model, stream, history = as_str(body.get("model")), self.streams(body), self.history(body)
        return ClientRequest(self, raw, blobs, sent, body, history, model, stream, options, client_tools, replayed)

    @abstractmethod
    def take_ours(self, body: Json, online: bool) -> tuple[SearchOptions, frozenset[str], tuple[Exchange, ...]]:
        """Gives the options, the client's tools and the replayed exchanges. It replaces `body`'s values."""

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

    def context_tokens(self, body: Json) -> int | None:
        """The context's size, where a request can choose it."""
        return None

    def with_options(self, body: Json, plan: RoundPlan) -> Json:
        """`body`, with what the plan asks of the server, where this API can say it."""
        return body

    @abstractmethod
    def with_tools(self, request: ClientRequest, body: Json, plan: RoundPlan) -> Json:
        """`body`, with the plan's tools on offer."""

    def message(self, role: str, text: str) -> Json:
        return {"role": role, "content": text}

    def tidy(self, history: list[Any]) -> list[Any]:
        """Mends a history in which exchanges were put or taken out."""
        return history

    def own_request(
        self, request: ClientRequest, text: str, max_tokens: int, thinking: ThinkingSwitch, pictures: Sequence[Any] = ()
    ) -> ClientRequest:
        """A short request of the sidecar's own to the same model, with no thinking where that can be switched off."""
        message = self._with_pictures(text, pictures) if pictures else self.message("user", text)
        body = {"model": request.model, self.history_key: [message], "stream": False}
        body = self.with_limits({**body, **self._own_fields(request, thinking)}, {self.limit_keys[0]: max_tokens})
        raw = request.blobs.restore(dumps(body)) if request.blobs else dumps(body)
        return self.parse(raw, body, request.blobs)

    def pictures(self, message: Json) -> list[Any]:
        """The pictures in a message, in the API's own form."""
        return [part for part in as_dicts(message.get("content")) if part.get("type") in _PICTURE_PARTS]

    def _with_pictures(self, text: str, pictures: Sequence[Any]) -> Json:
        return {"role": "user", "content": [*pictures, {"type": self.text_part, "text": text}]}

    def _own_fields(self, request: ClientRequest, thinking: ThinkingSwitch) -> Json:
        return {"chat_template_kwargs": {"enable_thinking": False}} if thinking == "template" else {}

    @abstractmethod
    def replay(self, exchange: Exchange) -> list[Json]:
        """An exchange as history: the model's calls, then their results."""

    def to_keep(self, exchange: Exchange, request: ClientRequest) -> Exchange:
        """An exchange as it is kept for the client's next request, less what that request will hold anyway."""
        return Exchange(exchange.place, None, exchange.lookups)

    def call_keys(self, item: Json) -> list[str]:
        """What identifies each call of a client's tool in one item of the history."""
        return []

    def stored_id(self, request: ClientRequest) -> str | None:
        """The id of an earlier answer that this request continues, if only the store can resolve it."""
        return None

    def resume(self, request: ClientRequest, stored: str | None, kept: Sequence[Exchange]) -> ClientRequest:
        """Takes what the store has under that id, and that answer's exchanges if they are still in memory."""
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
    if plan.note or plan.parts or request.replayed:
        body = {**body, api.history_key: _history(request, plan)}
    body = api.with_options(body, plan)
    if body == request.sent:
        return request.raw
    if request.blobs:  # the request is large, and this may be running beside the event loop
        return request.blobs.restore(dumps_in_steps(body))
    return dumps(body)


def _history(request: ClientRequest, plan: RoundPlan) -> list[Any]:
    api, history = request.api, list(request.history)
    for part in plan.parts:
        if isinstance(part, AddedText):
            history[part.place] = _extended(history[part.place], part, api.text_part)
    for part in reversed(sorted(plan.parts, key=lambda part: part.place)):  # noqa: C413  (it keeps equals in order)
        if isinstance(part, Exchange):
            history[part.place : part.place] = api.replay(part)
        elif isinstance(part, Message):
            history.insert(part.place, api.message(part.role, part.text))
    if plan.note and request.has_system_message:
        history[0] = _extended(history[0], AddedText(0, after=plan.note), api.text_part)
    elif plan.note:
        history.insert(0, {"role": "system", "content": plan.note})
    return api.tidy(history) if plan.parts or request.replayed else history


def _extended(message: Json, addition: AddedText, text_part: str) -> Json:
    content = message.get("content")
    if isinstance(content, list):
        before, after = (
            [{"type": text_part, "text": text}] if text else [] for text in (addition.before, addition.after)
        )
        return {**message, "content": [*before, *content, *after]}
    return {**message, "content": "\n\n".join(filter(None, (addition.before, as_str(content), addition.after)))}


def is_from_user(message: Json) -> bool:
    """On Messages, a tool's result comes in the user's name."""
    return message.get("role") == "user" and all(
        p.get("type") != "tool_result" for p in as_dicts(message.get("content"))
    )


def with_preferences(options: SearchOptions, tool: Json) -> SearchOptions:
    """Adds what every API's search tool can say in the same words. Chat completions nest the location one deeper."""
    location = as_dict(tool.get("user_location"))
    location = as_dict(location.get("approximate")) or location
    return replace(
        options,
        country=as_str(location.get("country"))[:100] or options.country,
        timezone=as_str(location.get("timezone"))[:100] or options.timezone,
        size=as_str(tool.get("search_context_size"))[:100] or options.size,
    )


def text_of(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "\n".join(text for part in as_dicts(content) if (text := as_str(part.get("text"))))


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
