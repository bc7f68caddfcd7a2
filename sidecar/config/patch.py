"""What a JSON merge patch may do to the settings. No I/O."""

from collections.abc import Iterator

from pydantic import SecretStr, ValidationError

from sidecar.config.edits import MODELS, Baseline, KeyPath, as_document, destination, is_entry, lookup
from sidecar.config.loader import PLAIN_WORDING
from sidecar.config.masks import MASK, RETYPE, mask_params
from sidecar.config.providers import PROVIDERS
from sidecar.config.settings import Settings
from sidecar.config.web_search import SCRAPER
from sidecar.jsonio import Json, as_dict

FIXED = ("upstream", "store")


class InvalidEdit(Exception):
    """An edit was refused whole. `problems` maps each dotted key to what is wrong with it."""

    def __init__(self, problems: dict[str, str]) -> None:
        super().__init__("; ".join(f"{key}: {message}" for key, message in problems.items()))
        self.problems = problems


class MovedSecret(InvalidEdit):
    """The edit would send a key or a header to a place that it was not given for."""


def patched(current: Settings, patch: Json, baseline: Baseline) -> Settings:
    """Raises InvalidEdit."""
    if not isinstance(patch, dict):
        raise InvalidEdit({"settings": "send a JSON object"})
    document = _merge(as_document(current), patch, baseline.document, ())
    for name, grant in as_dict(document["models"]).items():
        asks_for_search = lookup(patch, (*MODELS, name, "web_search")) is not None
        if as_dict(grant).get("function_calling") is False and not asks_for_search:
            grant["web_search"] = False
    problems = {
        key: "cannot be edited here; change it in the configuration"
        for key in FIXED
        if document[key] != baseline.document[key]
    }
    try:
        wanted = Settings.model_validate(document | {key: baseline.document[key] for key in FIXED})
    except ValidationError as error:
        raise InvalidEdit(problems | _problems(error)) from None
    for name, provider in wanted.providers.items():
        for field in ("url", "params"):
            if MASK in str(getattr(provider, field)):
                problems[".".join((*PROVIDERS, name, field))] = RETYPE
    moved = list(_moved_secrets(wanted, patch, current, baseline.settings))
    for path in moved:
        secret = "header" if path[-2] == "headers" else "key"
        problems[".".join(path)] = f"enter the {secret} again, as the URL or type has changed"
    if moved:
        raise MovedSecret(problems)
    if problems:
        raise InvalidEdit(problems)
    return wanted


def _merge(current: Json, patch: Json, configured: Json, parent: KeyPath) -> Json:
    """As RFC 7396, but null on anything other than an entry gives it back its configured value."""
    merged = dict(current)
    for key, value in patch.items():
        path = (*parent, key)
        if value is None:
            merged.pop(key, None)
            if not is_entry(path) and (original := lookup(configured, path)) is not None:
                merged[key] = original
        elif isinstance(value, dict) and (is_entry(path) or isinstance(current.get(key), dict)):
            merged[key] = _merge(current.get(key, {}), value, configured, path)
        elif value != MASK:
            merged[key] = value
    return merged


def _moved_secrets(wanted: Settings, patch: Json, *earlier: Settings) -> Iterator[KeyPath]:
    """The keys and headers that would go to a place that they were not given for."""
    known = {entry for old in earlier for entry in _secrets(old)}
    for path, secret, place in _secrets(wanted):
        if secret and lookup(patch, path) in (None, MASK) and (path, secret, place) not in known:
            yield path


def _secrets(settings: Settings) -> Iterator[tuple[KeyPath, SecretStr, str]]:
    """Each secret's path, its value, and where it is sent."""
    for name, provider in settings.providers.items():
        yield (*PROVIDERS, name, "key"), provider.key, destination(provider)
        for header, value in provider.headers.items():
            yield (*PROVIDERS, name, "headers", header), value, destination(provider)
        for path, text in _secret_params(provider.params, (*PROVIDERS, name, "params")):
            yield path, SecretStr(text), destination(provider)
    scraper = settings.web_search.scraper
    if scraper.url:
        yield (*SCRAPER, "key"), scraper.key, scraper.url


def _secret_params(params: Json, parent: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    for name, value in params.items():
        if isinstance(value, dict):
            yield from _secret_params(value, (*parent, name))
        elif mask_params(value, name) != value:
            yield (*parent, name), str(value)


def _problems(error: ValidationError) -> dict[str, str]:
    def key(location: tuple[int | str, ...]) -> str:
        return ".".join(str(part) for part in location if part != "[key]")

    return {
        key(item["loc"]): PLAIN_WORDING.get(item["type"], item["msg"].removeprefix("Value error, "))
        for item in error.errors()
    }
