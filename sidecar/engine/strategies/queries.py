"""What to look up when the sidecar searches first.

A short first message is its own query. For any other, a hidden round asks the model for a query, or for the link that
the user wants read. The sidecar never guesses: where the model writes neither, nothing is looked up.
"""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from sidecar.engine.strategies.links import LinkNames, has_link, split_links, without_paths
from sidecar.engine.uploads import has_upload
from sidecar.jsonio import as_dict, as_str
from sidecar.protocols import blobs
from sidecar.protocols.events import ToolCall
from sidecar.protocols.request import ClientRequest, is_from_user, text_of
from sidecar.protocols.results import ModelOutput
from sidecar.toolcalls.definitions import FETCH, NAMES, SEARCH
from sidecar.toolcalls.text_calls import calls_at_end
from sidecar.upstream.profile import ModelProfile

MAX_SHORT_MESSAGE = 300  # characters
MAX_QUERY_TOKENS = 48
MAX_THINKING_TOKENS = 1024  # in its place, for a model whose thinking cannot be switched off
RECENT_MESSAGES = 5
MAX_PICTURES = 4
MESSAGE_ENDS = 20_000  # the characters at each end of a message that are read at all

# Unless the new message stands apart, a small model writes a query for the question before it.
_PROMPT = (
    "Today is {today}.\n\n{conversation}\n\nThe user's new message: {last}\n\nWrite one short web search query for the "
    "new message, with the names needed to understand it without the conversation. Reply with the query only."
)
_ABOUT_LINKS = (
    f' But if the user wants to know what a linked page says, reply only {FETCH}("the link"), or {FETCH}("the link", '
    '"what to look for"). Never do so for a link that is only mentioned or quoted, or that may be unsafe.'
)
_BESIDE_LINK = r"[^\w?\u2600-\u27bf\U0001f000-\U0001faff]*"  # a question mark or an emoji may ask if it is safe
_ORDER_TO_READ = re.compile(
    rf"{_BESIDE_LINK}(?:(?:please )?(?:summari[sz]e|sum up|read|open|tl;?dr)(?: this(?: \w+)?)?\??)?{_BESIDE_LINK}",
    re.IGNORECASE,
)
_THINKING_START = re.compile(r"<(?:\w+:)?think(?:ing)?>|\[THINK]")
_THINKING = re.compile(rf"\A.*(?:</(?:\w+:)?think(?:ing)?>|\[/THINK])|(?:{_THINKING_START.pattern}).*\Z", re.DOTALL)
# What a model puts above its query: a lead-in, a heading, a fence, a tag or a brace.
_PREAMBLE = re.compile(
    r".*:[\s*]*|\W*(?:sure|okay|ok|certainly|of course|(?:web )?(?:search )?query)?\W*|\s*(?:```\w*|</?\w+>)\s*",
    re.IGNORECASE,
)
_QUERY_LINE = re.compile(
    r"""[\s*#>`-]* (?:\d[.)]\ )?
    (?P<label> (?:(?:\w+[,!.]\ )?here\b[^:"]{0,40}? | \{?\s*") ? (?:web[ _])? (?:search[ _])? query ["*]*:
             | <\w*query> )?
    [\s*]* (?P<query>.*?) (?(label) (?:</\w+> | (?<=")\s*[,}])? ) \s*\Z""",
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED_PHRASES = re.compile(r'"[^"]*\w" .*"\w')  # as in `"Oslo" weather "tomorrow"`
_REFUSAL = re.compile(
    r"(?:I(?:.m| am) sorry|Sorry)(?:,| but)|I apologi[sz]e|As an AI\b|No (?:web )?search (?:is )?needed"
)


class _Message(Struct, frozen=True):
    speaker: str
    text: str
    pictures: list[Any]


class FirstLookups:
    def __init__(self, request: ClientRequest, profile: ModelProfile, fetches: bool) -> None:
        self._request = request
        self._profile = profile
        self._fetches = fetches
        self._messages = list(_conversation(request)) or [_Message("User", "", [])]
        self._links = LinkNames()
        self.ready = self._ready()  # the calls that need no hidden round

    def hidden_request(self) -> ClientRequest:
        """The round that writes the query. Where the calls are ready, one token is enough to prove the key."""
        request, thinking = self._request, self._profile.thinking_switch
        if self.ready:
            return request.api.own_request(request, "Hello", 1, thinking)
        *earlier, last = recent = self._messages[-RECENT_MESSAGES:]
        lines = [f"{message.speaker}: {_ends(self._links.hide(message.text), 150)}" for message in earlier]
        question = _ends(self._links.hide(last.text), 600)
        prompt = _PROMPT.format(conversation="\n".join(lines), last=question, today=request.today)
        if self._fetches and any(has_link(message.text) for message in recent if message.speaker == "User"):
            prompt += _ABOUT_LINKS
        pictures = next((message.pictures for message in reversed(recent) if message.pictures), [])
        limit = MAX_THINKING_TOKENS if self._profile.always_thinks else MAX_QUERY_TOKENS
        return request.api.own_request(request, prompt, limit, thinking, pictures[:MAX_PICTURES])

    def written(self, output: ModelOutput) -> list[ToolCall]:
        """The calls that the hidden round's reply asks for."""
        reply = _THINKING.sub("", str(output.text))
        if output.out_of_tokens:
            reply = reply.rpartition("\n")[0]
        if calls := self._calls_in(reply):
            return calls
        for line in reply.splitlines():
            if (calls := self._calls_in(line)) is not None:
                return calls
            found = _QUERY_LINE.match(line)
            if not found or _PREAMBLE.fullmatch(line) or not (query := _unquoted(found["query"])):
                continue
            if _REFUSAL.match(line):
                break
            # A model that runs on may be copying the user's document, so its query must be marked as one.
            is_marked = found["label"] or query != _undecorated(found["query"])
            return _search(query) if is_marked or not output.out_of_tokens else []
        return []

    def _ready(self) -> list[ToolCall]:
        request, last = self._request, self._messages[-1]
        if request.options.query:
            return _search(request.options.query)
        if last.speaker != "User" or last.pictures:
            return []
        urls, words = split_links(last.text)
        if urls:
            opens = self._fetches and len(urls) == 1 and len(words) < MAX_SHORT_MESSAGE
            return [ToolCall(FETCH, {"url": urls[0]})] if opens and _ORDER_TO_READ.fullmatch(words) else []
        questions = sum(message.speaker == "User" for message in self._messages)
        is_first = questions == 1 and not request.body.get("previous_response_id")
        is_short = len(last.text) <= MAX_SHORT_MESSAGE and not has_upload(last.text)
        return _search(last.text) if is_first and is_short else []

    def _calls_in(self, text: str) -> list[ToolCall] | None:
        """None where the text does not end with a call."""
        calls = calls_at_end(text, NAMES, lambda call: False)
        return [call for name, arguments in calls for call in self._from_call(name, arguments)] if calls else None

    def _from_call(self, name: str, arguments: dict[str, Any]) -> list[ToolCall]:
        if name == SEARCH:
            return _search(as_str(arguments.get("query")))
        url = self._links.url_of(as_str(arguments.get("url")))
        return [ToolCall(FETCH, {**arguments, "url": url})] if self._fetches and url else []


def only_thought(output: ModelOutput) -> bool:
    """Whether a round's tokens ran out while the model was thinking."""
    text = str(output.text)
    has_thought = output.reasoned or bool(_THINKING_START.search(text))
    return output.out_of_tokens and has_thought and not _THINKING.sub("", text).strip()


def _search(query: str) -> list[ToolCall]:
    query = without_paths(query).strip()
    return [ToolCall(SEARCH, {"query": query})] if query else []


def _conversation(request: ClientRequest) -> Iterator[_Message]:
    for message in map(as_dict, request.history):
        if is_from_user(message) or message.get("role") == "assistant":
            text, pictures = (
                _ends(blobs.left_out(text_of(message)), MESSAGE_ENDS).strip(),
                request.api.pictures(message),
            )
            if text or pictures:
                yield _Message(message["role"].title(), text, pictures)


def _ends(text: str, size: int) -> str:
    """A long message's question is at its start or its end."""
    return text if len(text) <= 2 * size else f"{text[:size]} … {text[-size:]}"


def _unquoted(text: str) -> str:
    """Quotes around the whole query would ask the engine for that exact phrase."""
    text = _undecorated(text)
    is_quoted = text[:1] in "\"'\u201c" and text[-1:] in "\"'\u201d" and not _QUOTED_PHRASES.match(text)
    return text[1:-1].strip() if is_quoted else text


def _undecorated(text: str) -> str:
    return text.lstrip(" *`").rstrip(" *`.")
