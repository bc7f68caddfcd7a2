"""A setting's value as the text of a form field, and back. No I/O."""

from hashlib import sha256
from typing import Any
from urllib.parse import quote, unquote

from sidecar import jsonio
from sidecar.admin.settings_view import shown
from sidecar.config import PROVIDERS, Settings
from sidecar.config.edits import MODELS, KeyPath, as_document, is_entry, lookup


class View:
    """One version of the settings, as the fields show it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._shown = shown(settings)

    def has(self, path: KeyPath) -> bool:
        return lookup(self._shown, path) is not None

    def value(self, path: KeyPath) -> Any:
        if path[:-2] == MODELS:  # a model with no rule of its own shows what a pattern gives it
            return self.settings.grant(path[-2]).model_dump().get(path[-1])
        return lookup(self._shown, path)

    def text(self, path: KeyPath) -> str:
        """A whole provider or rule gives only enough text to show that it was removed or replaced."""
        value = self.value(path)
        if is_entry(path) and value is not None:
            return f"{value['type']} {value['url']}".strip() if path[:-1] == PROVIDERS else "rule"
        return to_text(value)

    def digest(self, path: KeyPath) -> str:
        """Tells one secret from another, which its mask cannot."""
        return sha256(jsonio.dumps(lookup(as_document(self.settings), path))).hexdigest()


def field_name(path: KeyPath) -> str:
    return "".join(f"/{quote(step, safe='')}" for step in path)


def field_path(name: str) -> KeyPath:
    return tuple(unquote(step) for step in name.split("/")[1:])


def to_text(value: Any) -> str:
    """A list has an entry on each line, and a mapping a `name: value`."""
    if isinstance(value, list):
        return "\n".join(value)
    if isinstance(value, dict):
        return "\n".join(f"{name}: {_item_text(item)}" for name, item in value.items())
    if isinstance(value, str):
        return value.replace("\r\n", "\n")  # as `read_form` gives it back
    return "" if value is None else jsonio.dumps(value).decode()


def from_text(text: str, current: Any, secret: bool = False) -> Any:
    """The merge patch that turns `current` into what the text says. Raises ValueError."""
    if isinstance(current, list):
        return lines(text)
    if not isinstance(current, dict):
        return text  # the settings model reads numbers and switches from text
    patch: jsonio.Json = {}
    for number, line in enumerate(lines(text), 1):
        name, colon, item = (part.strip() for part in line.partition(":"))
        if not (name and colon) or name in patch:
            raise ValueError(f"entry {number}: write name: value, and each name once")  # the line may be a secret
        patch[name] = item if secret else _item(item)
    return _replacing(current, patch)


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _replacing(old: Any, new: Any) -> Any:
    """A merge patch keeps what it does not name, so each name that is gone gets a null."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return dict.fromkeys(old) | {name: _replacing(old.get(name), item) for name, item in new.items()}


def _item(text: str) -> Any:
    """`true`, `5` and `["a"]` are JSON, for providers that take a JSON body. Anything else is text."""
    try:
        value = jsonio.loads(text.encode())
    except ValueError:
        return text
    is_exact = isinstance(value, list | dict | str) or jsonio.dumps(value).decode() == text  # 1.10 is not 1.1
    return value if is_exact and value is not None else text


def _item_text(item: Any) -> str:
    is_plain = isinstance(item, str) and _item(item) == item == item.strip() and item.isprintable()
    return item if is_plain else jsonio.dumps(item).decode()
