"""Reads what a server's errors say of a model: that it takes no tools or system message, or its context's size.

What is remembered here affects every caller, so it takes an error that is about the model or its server. A passing
failure, or one that something in a single request brought about, is never remembered.
"""

import hashlib
import re
from collections.abc import Callable, Iterable

from cachetools import LRUCache

from sidecar.jsonio import Json, dumps
from sidecar.upstream.profile import RefusedFeature

MEMORY_S = 300
MAX_ENTRIES = 1000

# A server may refuse under some values of these only, so each value is remembered apart.
_KEY_PARAMETERS = ("reasoning_effort", "reasoning", "provider", "chat_template", "chat_template_kwargs")
_COMMON_PARAMETERS = frozenset({"model", "messages", "input", "tools", "user", "metadata", *_KEY_PARAMETERS})

_TOOLS = r"(function tools|tools|(tool|function)[ _-](use|calls|calling))"
_UNSUPPORTED = r"((is|are) )?(not (\w+ly )?(supported|enabled|available|allowed)|unsupported)"
# "... with images" and "... when streaming" are about one request. "... with this model" is not.
_UNQUALIFIED = (
    r"\b(?!,? (with|when|while|if|in|for|on|and|or|together|alongside|combined|at|of|that|whose)\b"
    r"(?! ((this|the|the selected) )?(models?|server)\b))"
)
NO_TOOLS = re.compile(
    r"requires --enable-auto-tool-choice"  # vLLM
    r"|tools param requires --jinja"  # llama.cpp
    r"|(unsupported|unknown|unrecognized) (param|parameter|field|request argument supplied):? \W{0,2}tools(?![\w.\[])"
    r"|no endpoints found that support tool use"  # OpenRouter
    r"|tools with reasoning_effort are not supported"  # OpenAI
    rf"|(not|n't) support {_TOOLS}{_UNQUALIFIED}"  # Ollama
    rf"|(?<!parallel[ _])\b{_TOOLS}\W{{0,2}} {_UNSUPPORTED}{_UNQUALIFIED}",
    re.IGNORECASE,
)
NO_SYSTEM_ROLE = re.compile(
    rf"(system|developer) (role|message|prompt|instruction)s? {_UNSUPPORTED}{_UNQUALIFIED}"  # Gemma
    r"|roles must alternate|only user and assistant roles"  # Mistral
    rf"|(not|n't) support (the |a )?\W{{0,2}}system\W{{0,2}}( (role|message|prompt)s?\b| with this model)",  # OpenAI
    re.IGNORECASE,
)


_WORDING = {"tools": NO_TOOLS, "note": NO_SYSTEM_ROLE}
# Every server names its limit in one of a few ways. The prompt's own size, which most name too, follows none of them.
_LIMIT = (
    r"(?:max(?:imum)? (?:allowed|model|input|prompt|sequence) (?:length|tokens)|maximum number of tokens allowed"
    r"|context (?:length|size|window)|(?<![a-z])n_ctx|max_model_len)"
)
_NUMBER = r"(\d{1,3}(?:,\d{3}){1,2}|\d{3,9})\b"
_CONTEXT_SIZE = re.compile(
    rf"{_LIMIT}(?: (?:is|of|only))*[\s\\\"':=(]{{1,4}}{_NUMBER}"
    rf"|\+ `max_new_tokens` must be <= {_NUMBER}|must have less than {_NUMBER} tokens"  # TGI
    rf"|{_NUMBER} maximum\b",  # Anthropic, Mistral
    re.IGNORECASE,
)


def context_size(error: str, request: bytes) -> int | None:
    """The size that an overflow error names, unless the error only quotes the request."""
    for found in _CONTEXT_SIZE.finditer(error):
        if found[0].replace("\\", "").encode() not in request.replace(b"\\", b""):
            return int(next(filter(None, found.groups())).replace(",", ""))
    return None


class Refusals:
    def __init__(self, timer: Callable[[], float]) -> None:
        self._timer = timer
        self._expiry: LRUCache[bytes, dict[str, float]] = LRUCache(MAX_ENTRIES)

    def of(self, api: str, body: Json) -> list[str]:
        """What the server is known not to take, for a request like this one."""
        found = self._expiry.get(_key(api, body), {}) if self._expiry else {}
        return [what for what, expiry in found.items() if self._timer() < expiry]

    def learn(self, refusal: RefusedFeature, api: str, body: Json) -> None:
        """Call it once the client's `body` has worked without the addition that was refused."""
        if refusal.of == "usage":  # whatever the words, since a wrong guess costs only the counts
            self.add(refusal.of, api, body, MEMORY_S)
            return
        found = _WORDING[refusal.of].search(refusal.error)
        if not found or _names_any(refusal.error, body.keys() - _COMMON_PARAMETERS):
            return
        if found.group().lower().encode() not in dumps(body).lower():  # errors quote requests
            self.add(refusal.of, api, body, MEMORY_S)

    def add(self, what: str, api: str, body: Json, seconds: float) -> None:
        self._expiry.setdefault(_key(api, body), {})[what] = self._timer() + seconds

    def clear(self) -> None:
        self._expiry.clear()


def _key(api: str, body: Json) -> bytes:
    given = [body.get(name) for name in _KEY_PARAMETERS]
    return hashlib.sha256(dumps([api, body.get("model"), given])).digest()


def _names_any(error: str, parameters: Iterable[str]) -> bool:
    return not set(re.findall(r"\w+", error.lower())).isdisjoint(parameters)
