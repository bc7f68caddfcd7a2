"""Takes secrets out of a query. Commit hashes, CVE numbers, DOIs and versions stay: people search for them.

Where a pattern has a group named `label`, that part stays too. Every pattern runs in linear time.
"""

import re
from collections.abc import Iterable
from itertools import chain

from sidecar.config import Settings

_SHORTEST_KEY = 12  # a shorter "key" may be a word
_VALUE = r"""(?:"[^"]{1,200}"|'[^']{1,200}'|[^\s&]+)"""
_PASSWORD = r"(?:pass(?:word|wd|phrase)|pwd(?==))"
_CREDENTIAL = r"(?:(?:api|access|secret|private|account|auth)[_ -]?key|(?<!pad_|eos_|bos_|unk_|sep_|cls_)token|secret)"
_HAS_DIGIT = r"(?=\S{0,40}\d)"

_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z)",
        r"(?P<label>://)[^\s/:@]*:[^\s/]*@",
        # Values that the text itself calls secret. Prose uses the same words ("Unexpected token: name"),
        # so the looser the label, the more the value must look like a secret.
        r"(?i)(?P<label>"
        rf"""{_PASSWORD}["']? ?[:=] ?|--password |password is {_HAS_DIGIT}"""
        rf"""|{_CREDENTIAL}(?:["']? ?= ?|["']: ?)(?=\S{{6}})"""
        rf"|{_CREDENTIAL}(?:: ?| is ){_HAS_DIGIT}(?=\S{{8}})"
        rf"|(?:bearer|api[_ -]?key) {_HAS_DIGIT}(?=\S{{16}})"
        r"|authorization: ?(?:bearer|basic|token) (?=\S{8})"
        rf"){_VALUE}",
        # Keys that their issuer marks with a prefix, and JSON web tokens.
        r"(?<![\w-])(?:"
        r"(?:sk|tvly|xai|pplx|xox[a-z]|xapp|glpat|pypi)-(?=[\w-]{0,60}(?:[A-Z\d]|[a-z]{16}))[\w-]{16,}"
        r"|(?:gh[pousr]|hf|gsk|npm|whsec|[sr]k_(?:live|test))_[A-Za-z\d]{16,}"
        r"|(?:github_pat_|AIza|ya29\.|BSA)[\w-]{24,}"
        r"|A[KS]IA[A-Z\d]{16}"
        r"|eyJ[\w-]{6,}\.[\w-]{2,}\.[\w-]*"
        r")",
    )
]
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}")
_LONG_TOKEN = re.compile(r"[A-Za-z\d+/_-]{24,}=*")
_UNBROKEN = re.compile(r"[A-Za-z\d]{16,}")
_SYLLABLES = re.compile(r"[a-z]{3,}")


def secret_patterns(settings: Settings, *more_keys: str) -> list[str]:
    """The operator's patterns, and the keys that the sidecar knows of, whatever they look like."""
    secrets = [settings.upstream_api_key, *chain(*(provider.secrets for provider in settings.providers.values()))]
    keys = [*more_keys, *(secret.get_secret_value() for secret in secrets)]
    return [*(re.escape(key) for key in keys if len(key) >= _SHORTEST_KEY), *settings.web_search.redact]


def redact(text: str, patterns: Iterable[str]) -> str:
    """The query as it may leave the machine. `patterns` are the operator's."""
    return _replace_secrets(text, patterns, "")


def redact_for_audit(text: str, patterns: Iterable[str]) -> str:
    """The query as it may be stored: with no email address either, and a mark for each gap."""
    return _EMAIL.sub("[email]", _replace_secrets(text, patterns, "[redacted]"))


def _replace_secrets(text: str, patterns: Iterable[str], mark: str) -> str:
    for pattern in patterns:
        text = re.sub(pattern, lambda match: mark if match[0] else "", text)
    text = " ".join(text.split())
    for secret in _SECRETS:
        text = secret.sub(lambda match: match.groupdict().get("label", "") + mark, text)
    text = _LONG_TOKEN.sub(lambda match: mark if _looks_random(match[0]) else match[0], text)
    return " ".join(text.split())


def _looks_random(token: str) -> bool:
    """A hash has one case, and a name such as Wav2Vec2ForSequenceClassification is mostly syllables."""
    return any(
        run not in (run.lower(), run.upper()) and not run.isalpha() and len(_SYLLABLES.sub("", run)) > len(run) / 2
        for run in _UNBROKEN.findall(token)
    )
