"""Reads what a server's errors say of a model: that it takes no tools or system message, or its context's size.

Only an error that is about the model or its server counts. A passing failure does not, nor one that something in a
single request brought about.
"""

import re
from collections.abc import Iterable

from sidecar.jsonio import Json, dumps
from sidecar.upstream.profile import RefusedFeature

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
    r"(?:max(?:imum)? (?:(?:allowed|model|input|prompt|sequence) ){1,2}(?:length|tokens)"
    r"|maximum number of tokens allowed|input tokens exceed the configured limit|context (?:length|size|window)"
    r"|(?<![a-z])n_ctx|max_(?:model|seq)_len|max_num_tokens)"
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


def is_about_model(refusal: RefusedFeature, body: Json) -> bool:
    """Call it once the client's `body` has worked without the addition that was refused."""
    if refusal.of == "usage":  # whatever the words, since a wrong guess costs only the counts
        return True
    found = _WORDING[refusal.of].search(refusal.error)
    if not found or _names_any(refusal.error, body.keys() - _COMMON_PARAMETERS):
        return False
    return found.group().lower().encode() not in dumps(body).lower()  # errors quote requests


def request_kind(api: str, body: Json) -> list[object]:
    """A remembered refusal applies only to requests with the same API and `_KEY_PARAMETERS`."""
    return [api, *(body.get(name) for name in _KEY_PARAMETERS)]


def _names_any(error: str, parameters: Iterable[str]) -> bool:
    return not set(re.findall(r"\w+", error.lower())).isdisjoint(parameters)
