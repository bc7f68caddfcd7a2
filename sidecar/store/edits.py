"""Edits: the differences between the configured settings and those in force. No I/O.

Each edit remembers the configured value that it replaced, and holds only while that value stays the same.
A key belongs to the place it was given for, so a provider's type, URL and key count as one value.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

from pydantic import SecretStr, ValidationError

from sidecar import jsonio
from sidecar.config import PROVIDERS, Provider, Settings
from sidecar.jsonio import Json, as_dict

KeyPath = tuple[str, ...]  # never a dotted string: names hold dots

MODELS = ("models",)


class Edit(NamedTuple):
    path: KeyPath
    value: Any  # for an entry of models or providers, {} adds it and None removes it
    base: str  # a fingerprint of the configured value


def destination(provider: Provider) -> str:
    """Where the provider's key is sent."""
    return f"{provider.type} {provider.url}"


def is_entry(path: KeyPath) -> bool:
    return path[:-1] in (MODELS, PROVIDERS)


def lookup(document: Any, path: KeyPath) -> Any:
    for key in path:
        document = as_dict(document).get(key)
    return document


def as_document(settings: Settings, *, exclude_defaults: bool = False) -> Json:
    """In the file's shape, with the secrets readable."""

    def reveal(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: reveal(item) for key, item in value.items()}
        return value.get_secret_value() if isinstance(value, SecretStr) else value

    return as_dict(reveal(settings.model_dump(exclude_defaults=exclude_defaults)))


class Baseline:
    """The configured settings, which edits are measured from and laid over."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.document = as_document(settings)
        # Fingerprints leave the defaults out, so that a release with a new default ends no edit.
        self._chosen = as_document(settings, exclude_defaults=True)

    def edits_for(self, wanted: Settings) -> list[Edit]:
        chosen = as_document(wanted, exclude_defaults=True)
        changes = _differences(self.document, as_document(wanted), chosen, ())
        return [Edit(path, value, self._fingerprint(path)) for path, value in changes]

    def apply(self, edits: list[Edit]) -> Settings:
        """Lay on the edits that still hold and still fit."""
        holding = [edit for edit in edits if edit.base == self._fingerprint(edit.path)]
        if not holding:
            return self.settings
        try:
            return self._build(holding)
        except ValidationError:
            return self._build_what_fits(holding)

    def _fingerprint(self, path: KeyPath) -> str:
        value = lookup(self._chosen, path)
        if is_entry(path):
            value = None if lookup(self.document, path) is None else as_dict(value)
        elif path[:-2] == PROVIDERS and path[-1] in ("type", "url", "key"):
            entry = as_dict(lookup(self._chosen, path[:-1]))
            value = [entry.get("type", path[-2]), entry.get("url"), entry.get("key")]
        return sha256(jsonio.dumps(value)).hexdigest()

    def _build(self, edits: list[Edit]) -> Settings:
        document = deepcopy(self.document)
        for path, value, _ in edits:
            if path[:-2] == MODELS:
                document["models"].setdefault(path[-2], {})
            parent = lookup(document, path[:-1])
            if parent is None:  # a provider that has left the file takes its edits along
                continue
            if value is None:
                del parent[path[-1]]
            else:
                parent[path[-1]] = deepcopy(value)
        for grant in document["models"].values():
            if grant.get("function_calling") is False:
                grant["web_search"] = False
        return Settings.model_validate(document)

    def _build_what_fits(self, edits: list[Edit]) -> Settings:
        """A new configuration can make an edit invalid, as by removing the provider that it pins."""
        groups: dict[KeyPath, list[Edit]] = {}
        for edit in edits:
            groups.setdefault(edit.path[:-1] if is_entry(edit.path[:-1]) else edit.path, []).append(edit)
        settings = self.settings
        kept: dict[KeyPath, list[Edit]] = {}
        for path in [*groups, *groups]:  # twice, since an edit may need a later one
            with suppress(ValidationError):
                settings = self._build([*chain(*(kept | {path: groups[path]}).values())])
                kept[path] = groups[path]
        return settings


def _differences(old: Json, new: Json, chosen: Json, parent: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key in old | new:
        path = (*parent, key)
        if key not in new:
            yield path, None
        elif key not in old:
            yield path, {}
            yield from (((*path, name), value) for name, value in as_dict(lookup(chosen, path)).items())
        elif isinstance(new[key], dict):
            yield from _differences(old[key], new[key], chosen, path)
        elif new[key] != old[key]:
            yield path, new[key]
