"""The digests that results are kept under. Each holds the caller's credentials, so no other caller can make it."""

import hashlib
from collections.abc import Iterator, Sequence

from msgspec import Struct

from sidecar.jsonio import Json, as_dict, dumps
from sidecar.protocols.request import ClientRequest, text_of
from sidecar.urls import url_key

# Beside the history, these shape the prompt.
_CONTEXT = ("model", "system", "instructions", "prompt", "documents", "chat_template_kwargs", "previous_response_id")


class CallerScope(Struct, frozen=True):
    """All that tells one caller from another, whatever the settings make of it."""

    credentials: tuple[str, ...] = ()
    conversation: str = ""


class Conversation:
    """A request, and who sent it."""

    def __init__(self, scope: CallerScope, request: ClientRequest) -> None:
        self.scope = scope
        self.request = request
        self._digests: list[bytes] = []

    def digests(self) -> list[bytes]:
        """The digest of all that comes before each item of the history, and last that of the whole."""
        if not self._digests:
            request, so_far = self.request, hashlib.sha256()
            context = [request.api.name, self.scope, *_end_user(request), *map(request.body.get, _CONTEXT)]
            for item in (context, *request.history):
                so_far.update(request.blobs.restore(dumps(item)) if request.blobs else dumps(item))
                self._digests.append(so_far.digest())
        return self._digests


def answer_key(history_digest: bytes, signature: str) -> bytes:
    return hashlib.sha256(history_digest + signature.encode(errors="surrogatepass")).digest()


def page_key(conversation: Conversation, number: int, url: str) -> bytes:
    return _digest(conversation.scope.credentials, *_end_user(conversation.request), number, url_key(url))


def response_key(scope: CallerScope, response_id: str) -> bytes:
    return _digest(scope.credentials, response_id)


def answer_signature(request: ClientRequest, answer: Sequence[Json]) -> str | None:
    """What an answer is known by when it comes back: its first call of a client's tool, or else its last text."""
    calls = [key for item in answer for key in request.api.call_keys(item)]
    texts = [_answer_text(item) for item in reversed(answer)]
    return next(filter(None, calls + texts), None)


def item_signatures(request: ClientRequest, item: Json) -> Iterator[str]:
    """All that could be the signature of an answer that holds this item."""
    return filter(None, (*request.api.call_keys(item), _answer_text(item)))


def _answer_text(item: Json) -> str:
    """Clients trim an answer, and take the thinking out of it."""
    text = text_of(item) if item.get("role") == "assistant" else ""
    return text.rpartition("</think>")[2].strip()


def _end_user(request: ClientRequest) -> tuple[object, ...]:
    body = request.body
    return body.get("user"), body.get("safety_identifier"), as_dict(body.get("metadata")).get("user_id")


def _digest(*values: object) -> bytes:
    return hashlib.sha256(dumps(values)).digest()
