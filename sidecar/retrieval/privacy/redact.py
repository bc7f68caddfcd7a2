"""Takes secrets out of a query, and nothing else. `credentials.py` and `accounts.py` know what they look like."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from urllib.parse import unquote

from sidecar.config import Settings
from sidecar.retrieval.privacy.accounts import find_account_numbers
from sidecar.retrieval.privacy.credentials import EMAIL, Span, find_credentials

_MAY_BE_A_WORD = re.compile(r".{0,5}|\D{0,11}|[\d.-]{0,11}")  # such as the key "ollama"
_CHARACTER = re.compile(r"%[2-7][\dA-Fa-f]|.", re.DOTALL)


def secret_patterns(settings: Settings, *more_keys: str) -> list[str]:
    """The operator's patterns, and the keys that the sidecar knows of, whatever they look like."""
    secrets = [settings.upstream_api_key, *chain(*(provider.secrets for provider in settings.providers.values()))]
    secrets.append(settings.web_search.scraper.key)
    keys = [*more_keys, *(secret.get_secret_value() for secret in secrets)]
    keys += [key.rpartition(" ")[2] for key in keys if " " in key]  # a header's token, less `Bearer`
    return [*(re.escape(key) for key in keys if not _MAY_BE_A_WORD.fullmatch(key)), *settings.web_search.redact]


def redact(text: str, patterns: Iterable[str]) -> str:
    """The query as it may leave the machine. `patterns` come from `secret_patterns`."""
    return _replace_secrets(text, patterns, "")


def redact_for_audit(text: str, patterns: Iterable[str]) -> str:
    """The query as it may be stored: with no email address either, and a mark for each gap."""
    return _replace(_replace_secrets(text, patterns, "[redacted]"), lambda text: _matches([EMAIL], text), "[email]")


def _replace_secrets(text: str, patterns: Iterable[str], mark: str) -> str:
    patterns = list(patterns)

    def find(text: str) -> Iterable[Span]:
        return chain(_matches(patterns, text), find_credentials(text), find_account_numbers(text))

    return " ".join(_replace(text, find, mark).split())


def _matches(patterns: Iterable[str], text: str) -> Iterator[Span]:
    return (match.span() for pattern in patterns for match in re.finditer(pattern, text) if match[0])


def _replace(text: str, find: Callable[[str], Iterable[Span]], mark: str) -> str:
    """Puts `mark` for all that `find` finds in the text, as it is written or with its %-escapes read."""
    spans = list(find(text))
    if "%" in text:
        characters = list(_CHARACTER.finditer(text))
        offsets = [*(character.start() for character in characters), len(text)]
        decoded = "".join(unquote(character[0]) for character in characters)
        spans += ((offsets[start], offsets[end]) for start, end in find(decoded))
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += text[done:start], mark
        done = max(done, end)
    return "".join(parts) + text[done:]
