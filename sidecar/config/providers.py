"""The search providers and their pool."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from sidecar.config.fields import HeaderName, Key, Number, ProviderName, Rate, Section, http_url, or_empty, rate_text

ProviderType = Literal["searxng", "brave", "tavily", "exa", "kagi", "parallel", "you", "duckduckgo", "http"]

PROVIDERS = ("integrations", "search", "providers")  # their path in the settings
SELF_HOSTED = ("searxng", "http")
HOSTED_QUOTA = "500/hour"
_SECRET_NAME = re.compile(
    r"(?i)(?:key|token|secret|pass(?:word|wd)?|pwd|auth(?:orization)?|sig(?:nature)?|app_?id|^code)$"
)
# Other programs' placeholders. Sent as they are, they would give every query the same results.
_OTHER_PLACEHOLDER = re.compile(r"(?!\{query\})(?i:(?:\{\{?|<) ?(?:query|q|searchTerms) ?(?:\}\}?|>))")


def _provider_url(text: str, info: ValidationInfo) -> str:
    """It may carry parameters. An `http` provider's is the endpoint itself, so a last slash counts."""
    if not text:
        return text
    if "#" in text:
        raise ValueError("leave out the part from # on")
    address, _, parameters = text.partition("?")
    if "{query}" in address:
        raise ValueError("{query} is filled in only after the ?, and in params")
    base = http_url(address)
    return (address if info.data.get("type") == "http" else base) + (parameters and f"?{parameters}")


def _expression(text: str) -> str:
    import jmespath  # only a provider with `results` needs it

    try:
        jmespath.search(text, {})  # which also finds a function that does not exist
    except jmespath.exceptions.JMESPathTypeError:
        pass  # there is no reply to work on yet
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not a JMESPath expression: {str(error).splitlines()[0].split(', for expr')[0]}") from None
    return text


def is_secret_name(name: str) -> bool:
    """Whether a parameter of this name, such as `api_key`, holds a secret."""
    return bool(_SECRET_NAME.search(name))


def _named_secrets(fields: Any) -> Iterator[str]:
    for item in fields if isinstance(fields, list) else ():
        yield from _named_secrets(item)
    for name, value in fields.items() if isinstance(fields, dict) else ():
        if isinstance(value, str) and is_secret_name(name):
            yield value
        yield from _named_secrets(value)


def _in_capitals(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def _header_name(name: str) -> str:
    if name.lower() in ("content-length", "transfer-encoding"):
        raise ValueError("the sidecar sets this header itself")
    return name


class Provider(Section):
    enabled: bool = True
    type: ProviderType
    url: Annotated[str, AfterValidator(_provider_url)] = ""
    key: Key = SecretStr("")
    keyless: bool = False
    quota: Annotated[str, or_empty(rate_text)] = ""
    method: Annotated[Literal["POST", "GET"], BeforeValidator(_in_capitals)] = "POST"
    params: dict[str, Any] = {}
    results: Annotated[str, or_empty(_expression)] = ""
    headers: dict[Annotated[HeaderName, AfterValidator(_header_name)], Key] = {}
    merge: bool = False

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if not self.hosted and self.enabled and not self.url:
            raise ValueError(f"{'a SearXNG' if self.type == 'searxng' else 'an http provider'} needs its url")
        if self.keyless and self.type != "tavily":
            raise ValueError("only tavily has a keyless mode")
        if self.type != "http" and (self.method != "POST" or self.results):
            raise ValueError("only an http provider takes method and results")
        if self.type == "http" and (other := _OTHER_PLACEHOLDER.search(str([self.url_params, self.params]))):
            raise ValueError(f"write {{query}} in place of {other[0]}")
        if self.type == "duckduckgo" and self.enabled and not find_spec("ddgs"):
            raise ValueError("duckduckgo needs its extra: pip install 'search-sidecar[duckduckgo]'")
        return self

    @property
    def hosted(self) -> bool:
        return self.type not in SELF_HOSTED

    @property
    def takes_key(self) -> bool:
        """Whether it is a service that issues keys, so that it needs one and a user may bring their own."""
        return self.hosted and self.type != "duckduckgo"

    @property
    def url_params(self) -> dict[str, Any]:
        return dict(parse_qsl(self.url.partition("?")[2]))

    @property
    def secrets(self) -> list[SecretStr]:
        password = unquote(urlsplit(self.url).password or "")
        elsewhere = [password, *_named_secrets(self.url_params), *_named_secrets(self.params)]
        return [self.key, *self.headers.values(), *map(SecretStr, elsewhere)]

    @property
    def lacks_key(self) -> bool:
        return self.takes_key and not (self.key or self.keyless)

    @property
    def in_rotation(self) -> bool:
        return self.enabled and not self.lacks_key

    @property
    def rate(self) -> Rate | None:
        return Rate.parse(self.quota or (HOSTED_QUOTA if self.hosted else "unlimited"))


class Search(Section):
    strategy: Literal["round_robin", "random", "priority"] = "round_robin"
    order: tuple[str, ...] = ()  # an edit cannot rearrange `providers` itself
    hedge_ms: Number = Field(default=2000, ge=0, le=600_000)
    cache_ttl_s: Number = Field(default=300, ge=0, le=30 * 86400)
    providers: dict[ProviderName, Provider] = {}

    @model_validator(mode="before")
    @classmethod
    def _type_defaults_to_name(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("providers"), dict):
            return data
        providers = {
            name: {"type": name, **entry} if isinstance(entry, dict) else entry
            for name, entry in data["providers"].items()
        }
        return {**data, "providers": providers}

    @model_validator(mode="after")
    def _providers_in_order(self) -> Self:
        names = [name for name in (*self.order, *self.providers) if name in self.providers]
        object.__setattr__(self, "providers", {name: self.providers[name] for name in names})
        return self


class Integrations(Section):
    search: Search = Search()
