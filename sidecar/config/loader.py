"""From a YAML file and the flags to Settings, with every mistake named at once and no secret shown."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from sidecar.config import PROVIDERS, ProviderType, Settings
from sidecar.config.providers import SELF_HOSTED

Keys = tuple[str, ...]

PROVIDER_TYPES: Keys = get_args(ProviderType)
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}")
_YAML_TAG = "tag:yaml.org,2002:"
_CURLY_QUOTED = re.compile("[\u2018-\u201f].*[\u2018-\u201f]")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
PLAIN_WORDING = {
    "int_parsing": "write a whole number, with no unit or separator",
    "string_pattern_mismatch": "use only letters, digits, - and _",
    "string_too_short": "it cannot be empty",
}
_WORDING = PLAIN_WORDING | {
    "model_type": "write a section of `name: value` lines, indented, with a space after each colon",
    "dict_type": "write a section of `name: value` lines, indented, with a space after each colon",
    "tuple_type": "write a list, such as [one, two]",
    "string_type": "write one value, in quotes if it has brackets or a colon",
    "bool_parsing": "write true or false",
    "missing": "required: pass --upstream URL, set SIDECAR_UPSTREAM, or write it in the config file",
}


class ConfigError(Exception):
    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def load_settings(
    path: Path | None,
    *,
    upstream: str | None = None,
    search: Sequence[str] = (),
    mcp: bool = False,
    environ: Mapping[str, str],
) -> Settings:
    """The file's settings, with `--upstream`, `--mcp` and each `--search` laid over them."""
    document = _Document(path, environ)
    data = document.read()
    if upstream:
        data["upstream"] = upstream
        document.lines.pop(("upstream",), None)
    if mcp:
        data["mcp"] = True
    problems = document.problems + _add_providers(data, search, environ)
    try:
        settings = Settings.model_validate(data)
    except ValidationError as invalid:
        problems += [document.locate(*_explain(error)) for error in invalid.errors()]
    if problems:
        raise ConfigError(problems)
    return settings


def key_variable(provider_type: str) -> str:
    return f"{provider_type.upper()}_API_KEY"


def setting_keys(model: type[BaseModel] = Settings, above: Keys = ()) -> Iterator[Keys]:
    """Every section and setting. `*` stands for a name of the operator's choice."""
    for name, field in model.model_fields.items():
        keys, kind = (*above, name), field.annotation
        yield keys
        if get_origin(kind) is dict:
            keys, kind = (*keys, "*"), get_args(kind)[1]
        if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
            yield from setting_keys(kind, keys)


class _Document:
    """A YAML file as plain data that remembers its lines.

    Scalars stay text and the settings model gives them their types, so YAML's guesses (`0123` is 83, `no` is
    false) never change a key or a model's name.
    """

    def __init__(self, path: Path | None, environ: Mapping[str, str]) -> None:
        self._path = path
        self._environ = environ
        self._unset: dict[Keys, str] = {}
        self.lines: dict[Keys, int] = {}
        self.problems: list[str] = []

    def read(self) -> dict[str, Any]:
        if self._path is None:
            return {}
        try:
            root = yaml.compose(self._path.read_bytes(), yaml.SafeLoader)
            data = self._value(root, ()) if root else None
        except OSError as error:
            raise ConfigError([f"{self._path}: {error.strerror}"]) from None
        except yaml.MarkedYAMLError as error:
            raise ConfigError([f"{self._path}:{_syntax_problem(error)}"]) from None
        except yaml.YAMLError:
            raise ConfigError([f"{self._path}: not plain text; save it as UTF-8"]) from None
        except RecursionError:
            raise ConfigError([f"{self._path}: nested too deeply, or an anchor holds itself"]) from None
        if not isinstance(data, dict | None):
            raise ConfigError([f"{self._path}: {_WORDING['dict_type']}"])
        return data or {}

    def locate(self, keys: Keys, message: str) -> str:
        known = (keys[:depth] for depth in range(len(keys), 0, -1) if keys[:depth] in self.lines)
        place = next((f"{self._path}:{self.lines[above]}: " for above in known), "")
        unset = [name for below, name in self._unset.items() if keys and below[: len(keys)] == keys]
        subject = f"{_dotted(keys)}: " if keys else ""
        return place + subject + message + "".join(f" (${{{name}}} is not set)" for name in unset)

    def _value(self, node: yaml.Node, keys: Keys) -> Any:
        """None means that nothing was written, so the default holds."""
        self._check_quotes(node, keys)
        if isinstance(node, yaml.MappingNode):
            return (_is_param(keys) and _bare_placeholder(node)) or self._mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            # An unset variable stays in a list, as an error: an allow list must not fall open.
            items = (item for item in node.value if item.tag != _YAML_TAG + "null")
            values = [self._value(item, (*keys, str(index))) for index, item in enumerate(items)]
            return ["" if value is None else value for value in values]
        if node.tag == _YAML_TAG + "null":
            return None
        text, variables = _VARIABLE.subn(lambda match: self._variable(match, keys), node.value)
        if _is_param(keys) and isinstance(node, yaml.ScalarNode) and not node.style and _JSON_SCALAR.fullmatch(text):
            return json.loads(text)  # a provider's params have no model to give them their types
        return None if variables and not text else text

    def _check_quotes(self, node: yaml.Node, keys: Keys) -> None:
        if not node.tag.startswith(_YAML_TAG):
            self.problems.append(self.locate(keys, "put a value that starts with ! in quotes"))
        elif isinstance(node, yaml.ScalarNode) and not node.style and _CURLY_QUOTED.fullmatch(node.value):
            # They would be part of the text, and a pattern with them would never match.
            self.problems.append(self.locate(keys, "curly quotes, as a word processor writes them; use plain ones"))

    def _variable(self, match: re.Match[str], keys: Keys) -> str:
        value = self._environ.get(match[1]) or match[2] or ""
        if not value:
            self._unset[keys] = match[1]
        return value

    def _mapping(self, node: yaml.MappingNode, above: Keys) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        data: dict[str, Any] = {}
        seen: dict[str, int] = {}
        for key, child in node.value:
            if key.tag == _YAML_TAG + "merge" and isinstance(child, yaml.MappingNode):
                merged |= self._mapping(child, above)
                continue
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            keys = (*above, name)
            self.lines[keys] = key.start_mark.line + 1
            self._check_quotes(key, keys)
            if name in seen:
                self.problems.append(self.locate(keys, f"already set on line {seen[name]}; keep only one"))
            seen[name] = self.lines[keys]
            value = self._value(child, keys)
            if value is not None:
                data[name] = value
            elif above in (PROVIDERS, ("models",)) or not (_pattern_of(keys) in _KNOWN or _is_param(keys)):
                data[name] = {}  # a bare name is an entry, and a misspelt one is still a mistake
        return merged | data


def _syntax_problem(error: yaml.MarkedYAMLError) -> str:
    """PyYAML's own text quotes the line, which may hold a key."""
    mark = error.problem_mark
    if error.context_mark and "scanning" in (error.context or ""):
        mark = error.context_mark  # where the unfinished token began
    assert mark is not None
    text, at = mark.buffer or "", mark.pointer or 0
    problem = error.problem or ""
    if "\\t" in problem:
        fix = "a tab; use spaces"
    elif "\u00a0" in "".join(text.split("\n")[max(0, mark.line - 1) : mark.line + 1]):
        fix = "a no-break space here or on the line above, as pasted from a web page; use plain spaces"
    elif text.startswith("```", at):
        fix = "a Markdown fence; remove this line"
    elif text[: at + 1].endswith("${"):
        fix = 'inside { } or [ ], put a variable in quotes: "${NAME}"'
    elif text[at] in "*&@`%!|>":
        fix = f"put a name or value that starts with {text[at]} in quotes"
    elif "escape" in problem:
        fix = "put text with a backslash in single quotes"
    elif "quoted scalar" in (error.context or ""):
        fix = "this quote is never closed"
    elif "another document" in problem:
        fix = "a second document; remove the ---"
    else:
        fix = "not valid YAML; check the indentation, brackets and `name: value` here and on the line above"
    return f"{mark.line + 1}:{mark.column + 1}: {fix}"


def _add_providers(data: dict[str, Any], search: Sequence[str], environ: Mapping[str, str]) -> list[str]:
    providers = data
    for key in PROVIDERS:
        providers = providers.setdefault(key, {})
        if not isinstance(providers, dict):
            return []  # validation reports it
    problems = []
    in_file = {name.lower(): name for name in providers}
    urls = list(dict.fromkeys(choice for choice in search if "://" in choice))
    for choice in search:
        flagged: dict[str, Any] = {"enabled": True}
        name = choice if choice in providers else in_file.get(choice.lower(), choice.lower())
        if choice in urls:
            name = f"searxng-{urls.index(choice) + 1}" if choice != urls[0] else "searxng"
            flagged |= {"type": "searxng", "url": choice}
        elif name not in providers and (name in SELF_HOSTED or name not in PROVIDER_TYPES):
            hosted = ", ".join(kind for kind in PROVIDER_TYPES if kind not in SELF_HOSTED)
            problems.append(f"--search: write a SearXNG's URL, such as http://127.0.0.1:8888, or one of {hosted}")
            continue
        entry = providers.setdefault(name, {})
        if isinstance(entry, dict):
            entry |= flagged
            if name.lower() in PROVIDER_TYPES and (secret := environ.get(key_variable(name.lower()), "").strip()):
                entry |= {"key": secret, "keyless": False}
            elif name.lower() == "tavily" and not entry.get("key"):
                entry["keyless"] = True
    return problems


def _explain(error: ErrorDetails) -> tuple[Keys, str]:
    keys = tuple(str(part) for part in error["loc"] if part != "[key]")
    if error["type"] == "extra_forbidden":
        return keys, "unknown setting" + _likely_fix(keys)
    message = _WORDING.get(error["type"], error["msg"].removeprefix("Value error, "))
    message = message.replace("Input should be", "must be")
    if _pattern_of(keys) == (*PROVIDERS, "*", "type"):
        close = get_close_matches(str(error["input"]).lower(), PROVIDER_TYPES, 1)
        message += f"; did you mean {close[0]}?" if close else " (it defaults to the entry's name)"
    return keys, message


def _likely_fix(keys: Keys) -> str:
    *above, name = _pattern_of(keys)
    if ":" in name:
        return "; put a space after the colon"
    siblings = [known[-1] for known in _KNOWN if list(known[:-1]) == above]
    homes = [".".join(known[:-1]) or "the top level" for known in _KNOWN if known[-1] == name]
    if homes:
        return f"; it belongs under {' or '.join(homes)}"
    if close := get_close_matches(name.lower(), siblings, 1, cutoff=0.55):
        return f"; did you mean {close[0]}?"
    return f"; this section has {', '.join(siblings)}"


def _bare_placeholder(node: yaml.MappingNode) -> str:
    """YAML reads `q: {query}`, without quotes, as a mapping with one empty entry."""
    match node.value:
        case [(name, value)] if node.flow_style and name.value in ("query", "count") and value.value == "":
            return f"{{{name.value}}}"
    return ""


def _is_param(keys: Keys) -> bool:
    return _pattern_of(keys[:-1])[:5] == (*PROVIDERS, "*", "params")


def _pattern_of(keys: Keys) -> Keys:
    """The keys as `setting_keys` writes them."""
    return tuple("*" if keys[:depth] in (PROVIDERS, ("models",)) else key for depth, key in enumerate(keys))


def _dotted(keys: Keys) -> str:
    """A slip such as `{key:abc123}` turns a secret into a name, so only word-like names are shown whole."""

    def shown(depth: int, key: str) -> str:
        if keys[:depth] == ("models",) or re.fullmatch(r"[A-Za-z_ .-]{0,30}\d{0,2}", key):
            return key
        return key.partition(":")[0] + ":…" if re.match(r"[a-z_]+:", key) else "…"

    return ".".join(shown(depth, key) for depth, key in enumerate(keys))


_KNOWN = list(setting_keys())
