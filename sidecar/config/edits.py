"""Edits: the admin's changes to the configured settings. No I/O.

Each edit remembers the configured value that it replaced, and applies only while that value stays the same.
An edit that does not apply is set aside, never deleted: it may apply in another process, or after the next reload.
A secret belongs to the place it was given for, so a provider's type, URL, key and headers count as one value.
So do the scraper's URL and key.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from typing import Any

from msgspec import Struct
from pydantic import SecretStr, ValidationError

from sidecar import jsonio
from sidecar.config.masks import MASK, mask_params, mask_url
from sidecar.config.providers import PROVIDERS, Provider
from sidecar.config.settings import Settings
from sidecar.config.web_search import SCRAPER
from sidecar.jsonio import Json, as_dict

KeyPath = tuple[str, ...]  # never a dotted string: names hold dots

MODELS = ("models",)
_CONNECTION = ("type", "url", "key", "headers")
# A file that spells out an earlier release's default has not changed, and its edits still apply.
_FORMER_DEFAULTS: dict[KeyPath, Any] = {
    ("web_search", "read_pages"): False,
    ("web_search", "evidence_chars"): 4000,
    ("web_search", "system_note"): "If a web_search tool is available, use it for current facts and cite by number.",
}


class Edit(Struct, frozen=True, array_like=True):
    """The store keeps it as the list `[path, value, base]`."""

    path: KeyPath
    value: Any  # for an entry of models or providers, {} adds it and None removes it
    base: str  # a fingerprint of the configured value

    @property
    def id(self) -> str:
        """Edits that count as one value have the same id."""
        path = (*self.path[: len(PROVIDERS) + 1], "type") if _is_connection(self.path) else self.path
        if path[:-1] == SCRAPER:
            path = SCRAPER
        return _fingerprint([path, self.base])[:16]


class SetAside(Struct, frozen=True):
    """An edit that does not apply to this process's configuration, fit to be shown."""

    id: str  # for `LiveSettings.discard`
    key: str  # dotted
    value: str  # with secrets masked
    reason: str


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

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return list(value)
        return value.get_secret_value() if isinstance(value, SecretStr) else value

    return as_dict(plain(settings.model_dump(exclude_defaults=exclude_defaults)))


class Baseline:
    """The configured settings, which edits are measured from and laid over."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.document = as_document(settings)
        # Fingerprints leave the defaults out, so that a release with a new default ends no edit.
        self._chosen = as_document(settings, exclude_defaults=True)

    def edits_for(self, wanted: Settings) -> list[Edit]:
        return [Edit(path, value, self._bases(path)[0]) for path, value in _changes(self.document, wanted)]

    def apply(self, edits: list[Edit]) -> tuple[Settings, list[SetAside]]:
        """The settings with the edits that apply, and the edits that do not."""
        matching = [edit for edit in edits if self._matches(edit)]
        try:
            settings, applied = self._build(matching) if matching else (self.settings, [])
        except ValidationError:
            settings, applied = self._build_what_fits(matching)
        return settings, [self._set_aside(edit, settings) for edit in edits if edit not in applied]

    def revise(self, edits: list[Edit], current: Settings, wanted: Settings) -> list[Edit]:
        """The edits to store for a change from `current` to `wanted`. Edits of other settings stay as they are."""
        changed = {path for path, _ in _changes(as_document(current), wanted)}
        above = {path[:depth] for path in changed for depth in range(len(path))}

        def touched(edit: Edit) -> bool:
            return edit.path in above or any(edit.path[: depth + 1] in changed for depth in range(len(edit.path)))

        new = [edit for edit in self.edits_for(wanted) if touched(edit)]
        kept = [edit for edit in edits if edit in new or not (touched(edit) and self._matches(edit))]
        return kept + [edit for edit in new if edit not in kept]

    def _matches(self, edit: Edit) -> bool:
        return edit.base in self._bases(edit.path)

    def _bases(self, path: KeyPath) -> list[str]:
        """The fingerprint of the configured value, then those that it had under other releases' defaults."""
        value, configured = lookup(self._chosen, path), lookup(self.document, path)
        if is_entry(path):
            return [_fingerprint(None if configured is None else as_dict(value))]
        if _is_connection(path):
            name = path[len(PROVIDERS)]
            entry = as_dict(lookup(self._chosen, (*PROVIDERS, name)))
            headers = [entry["headers"]] if "headers" in entry else []
            return [_fingerprint([entry.get("type", name), entry.get("url"), entry.get("key"), *headers])]
        if path[:-1] == SCRAPER:
            return [_fingerprint(lookup(self._chosen, SCRAPER))]
        values = [value]
        if path in _FORMER_DEFAULTS:
            values.append(None if configured == _FORMER_DEFAULTS[path] else configured)
        return [_fingerprint(value) for value in values]

    def _build(self, edits: list[Edit]) -> tuple[Settings, list[Edit]]:
        """The settings, and the edits that found their place in them. Raises ValidationError."""
        document, applied = deepcopy(self.document), []
        for edit in sorted(edits, key=lambda edit: len(edit.path)):  # an entry before its fields
            if edit.path[:-2] == MODELS:
                document["models"].setdefault(edit.path[-2], {})
            parent = lookup(document, edit.path[:-1])
            if parent is None:  # its provider is not configured
                continue
            applied.append(edit)
            if edit.value is None:
                parent.pop(edit.path[-1], None)
            else:
                parent[edit.path[-1]] = deepcopy(edit.value)
        for grant in document["models"].values():
            if grant.get("function_calling") is False:
                grant["web_search"] = False
        # `store` cannot be edited. It is passed as it is, so that it still knows which of its values were given.
        return Settings.model_validate(document | {"store": self.settings.store}), applied

    def _build_what_fits(self, edits: list[Edit]) -> tuple[Settings, list[Edit]]:
        """A new configuration can make an edit invalid, as by removing the provider that it pins."""
        by_entry: dict[KeyPath, list[Edit]] = {}
        by_id: dict[str, list[Edit]] = {}
        for edit in edits:
            entry = next((edit.path[:depth] for depth in range(len(edit.path)) if is_entry(edit.path[:depth])), None)
            by_entry.setdefault(entry or edit.path, []).append(edit)
            by_id.setdefault(edit.id, []).append(edit)
        settings = self.settings
        applied: list[Edit] = []
        # Whole entries first, since their fields may need each other. Then what is left, one value at a time.
        for group in [*by_entry.values(), *by_id.values()]:
            if missing := [edit for edit in group if edit not in applied]:
                with suppress(ValidationError):
                    settings, applied = self._build(applied + missing)
        return settings, applied

    def _set_aside(self, edit: Edit, settings: Settings) -> SetAside:
        path, value = edit.path, edit.value
        if path[: len(PROVIDERS)] == PROVIDERS and (name := path[len(PROVIDERS)]) not in settings.providers:
            reason = f"the provider {name} is not configured"
        elif self._matches(edit):
            reason = "it is not valid with this configuration"
        else:
            reason = "the configured value has changed since the edit"
        if value is None or (value == {} and is_entry(path)):
            shown = "removed" if value is None else "added"
        elif value and (path[-1] in ("key", "upstream_api_key") or (_is_connection(path) and "headers" in path)):
            shown = MASK
        else:
            if path[: len(PROVIDERS)] == PROVIDERS:
                value = mask_params(value, path[-1])
            shown = mask_url(value) if isinstance(value, str) else jsonio.dumps(value).decode()
        return SetAside(edit.id, ".".join(path), shown, reason)


def _is_connection(path: KeyPath) -> bool:
    depth = len(PROVIDERS)
    return path[:depth] == PROVIDERS and len(path) > depth + 1 and path[depth + 1] in _CONNECTION


def _fingerprint(value: Any) -> str:
    return sha256(jsonio.dumps(value)).hexdigest()


def _changes(document: Json, wanted: Settings) -> Iterator[tuple[KeyPath, Any]]:
    """Each path at which `wanted` differs from `document`, with its value as an edit has it."""
    chosen = as_document(wanted, exclude_defaults=True)

    def compare(old: Json, new: Json, parent: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
        for key in old | new:
            path = (*parent, key)
            if key not in old and is_entry(path):
                yield path, {}
                yield from (((*path, name), value) for name, value in as_dict(lookup(chosen, path)).items())
            elif isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
                yield from compare(old[key], new[key], path)
            elif new.get(key) != old.get(key):
                yield path, new.get(key)

    return compare(document, as_document(wanted), ())
