"""What to look up when the sidecar searches first."""

import re
from datetime import date

from sidecar.jsonio import as_dict
from sidecar.protocols import blobs
from sidecar.protocols.events import ToolCall
from sidecar.protocols.request import ClientRequest, is_from_user, text_of
from sidecar.toolcalls.definitions import FETCH, SEARCH
from sidecar.upstream.profile import ModelProfile
from sidecar.url_scan import find_urls

MAX_SHORT_MESSAGE = 300  # characters
MAX_QUERY_TOKENS = 48
RECENT_MESSAGES = 5

# Unless the new message stands apart, a small model writes a query for the question before it.
_PROMPT = (
    "Today is {today}.\n\n{conversation}\n\nThe user's new message: {last}\n\nWrite one short web search query for the "
    "new message, with the names needed to understand it without the conversation. Reply with the query only."
)
_THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_AROUND_QUERY = re.compile(rf"""(?i:[\s*#>`-]*(?:(?:web )?(?:search )?query:|{SEARCH}\((?:query=)?)?)[\s*]*(.*)""")


def ready_query(request: ClientRequest) -> str:
    """A short first message is the query as it stands. Empty where the model must write one."""
    if request.options.query:
        return request.options.query
    messages = _conversation(request)
    is_first = [role for role, _ in messages].count("User") == 1 and not request.body.get("previous_response_id")
    return (
        messages[-1][1] if is_first and messages[-1][0] == "User" and len(messages[-1][1]) <= MAX_SHORT_MESSAGE else ""
    )


def query_request(request: ClientRequest, profile: ModelProfile) -> ClientRequest:
    """The hidden round that writes the query. Where the query is known, one token is enough to prove the key."""
    if ready_query(request):
        return request.api.own_request(request, "Hello", 1, profile.thinking_switch)
    return request.api.own_request(request, _query_prompt(request), MAX_QUERY_TOKENS, profile.thinking_switch)


def _query_prompt(request: ClientRequest) -> str:
    *earlier, (_, last) = _conversation(request)[-RECENT_MESSAGES:] or [("User", "")]
    lines = (f"{who}: {_ends(text, 150)}" for who, text in earlier)
    return _PROMPT.format(conversation="\n".join(lines), last=_ends(last, 600), today=date.today())


def written_query(request: ClientRequest, reply: str) -> str:
    """The query in the model's reply. Where it wrote none, as a model that only thinks does, the user's last words."""
    lines = (line for line in _THINKING.sub("", reply).splitlines() if not line.rstrip(" *").endswith(":"))
    for line in lines:
        found = _AROUND_QUERY.match(line)
        if found and (query := _unquoted(found[1].removesuffix(")") if f"{SEARCH}(" in line else found[1])):
            return query
    asked = [text for role, text in _conversation(request) if role == "User"]
    return " ".join(asked[-2:])[-MAX_SHORT_MESSAGE:]


def first_calls(request: ClientRequest, query: str, fetches: bool) -> list[ToolCall]:
    """The search, and the links in a short message. A long one may be a document, whose links nobody asked for."""
    calls = [ToolCall(SEARCH, {"query": query})] if query else []
    role, text = (_conversation(request) or [("", "")])[-1]
    if fetches and role == "User" and len(text) <= MAX_SHORT_MESSAGE and not request.options.query:
        calls += (ToolCall(FETCH, {"url": link.url, "question": text}) for link in find_urls(text))
    return calls


def _conversation(request: ClientRequest) -> list[tuple[str, str]]:
    messages = (as_dict(item) for item in request.history)
    spoken = (message for message in messages if is_from_user(message) or message.get("role") == "assistant")
    return [(message["role"].title(), text) for message in spoken if (text := blobs.left_out(text_of(message)).strip())]


def _ends(text: str, size: int) -> str:
    """A long message's question is at its start or its end."""
    return text if len(text) <= 2 * size else f"{text[:size]} … {text[-size:]}"


def _unquoted(text: str) -> str:
    """Quotes around the whole query would ask the engine for that exact phrase."""
    text = text.strip(" *`.")
    return text[1:-1].strip() if text[:1] in "\"'\u201c" and text[-1:] in "\"'\u201d" else text
