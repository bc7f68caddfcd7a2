"""Which models cannot take tools, or a system message.

What is remembered here affects every caller, so it takes an error that is about the model or its server. A passing
failure, or one that something in a single request brought about, is never remembered.
"""

import hashlib
import re
from collections.abc import Iterable
from time import monotonic

from cachetools import LRUCache

from sidecar.jsonio import Json, as_str, dumps

MEMORY_S = 300
MAX_ENTRIES = 1000

Key = tuple[str, bytes]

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


def _key(api: str, body: Json) -> Key:
    given = [body.get(name) for name in _KEY_PARAMETERS]
    return as_str(body.get("model"))[:200], hashlib.sha256(dumps([api, body.get("model"), given])).digest()


class Refusals:
    def __init__(self, wording: re.Pattern[str]) -> None:
        self._wording = wording
        self._expiry: LRUCache[Key, float] = LRUCache(MAX_ENTRIES)

    def applies(self, api: str, body: Json) -> bool:
        return bool(self._expiry) and monotonic() < self._expiry.get(_key(api, body), 0.0)

    def learn(self, api: str, body: Json, error: str) -> None:
        """Call it once the client's `body` has worked without the addition that was refused with `error`."""
        found = self._wording.search(error)
        if not found or _names_any(error, body.keys() - _COMMON_PARAMETERS):
            return
        if found.group().lower().encode() in dumps(body).lower():  # errors quote requests
            return
        self._expiry[_key(api, body)] = monotonic() + MEMORY_S

    def models(self) -> list[str]:
        return sorted({key[0] for key, expiry in self._expiry.items() if monotonic() < expiry})

    def clear(self) -> None:
        self._expiry.clear()


def _names_any(error: str, parameters: Iterable[str]) -> bool:
    return not set(re.findall(r"\w+", error.lower())).isdisjoint(parameters)
