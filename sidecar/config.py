"""The one settings model."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import InitErrorDetails

ProviderType = Literal["searxng", "brave", "tavily", "exa", "kagi", "parallel", "you"]

PROVIDERS = ("integrations", "search", "providers")  # their path in the settings
HOSTED_QUOTA = "500/hour"
TOOL_DESCRIPTION = (
    "Search the web for current information. Use it for recent events and for facts that you do not know or "
    "that may have changed. Answer directly, without it, when you already know the answer."
)
SYSTEM_NOTE = (
    "If a web_search tool is available, use it for current or outside facts, and cite the URLs that you "
    "rely on. Otherwise answer directly, and do not offer to search."
)
_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 30 * 86400}


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    period: str

    @property
    def seconds(self) -> int:
        return _PERIODS[self.period]

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """`unlimited` gives None."""
        if text == "unlimited":
            return None
        match = re.fullmatch(rf"(\d+) */ *({'|'.join(_PERIODS)})s?", text)
        if not match:
            raise ValueError(f"write a rate such as 20/hour (per {', '.join(_PERIODS)}), or unlimited")
        return cls(int(match[1]), match[2])


def _rate(text: str) -> str:
    Rate.parse(text)
    return text


def _http_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes the URL, which may hold a password
        whole = False
    if not whole or re.search(r"\s", text):
        raise ValueError("write a whole URL, such as http://127.0.0.1:8000")
    if parts.query or parts.fragment:
        raise ValueError("leave out the part from ? or # on")
    return text.rstrip("/")


def _no_password(url: str) -> str:
    if urlsplit(url).username is not None:
        raise ValueError("leave out the user and password: each client sends its own Authorization header")
    return url


def _domain(text: str) -> str:
    domain = re.sub(r"^(https?://)?(\*?\.)?", "", text.lower()).rstrip("/")
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*(/\S*)?", domain):
        raise ValueError("write one domain, such as example.org")
    return domain


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("write a number")
    return value


def _key(key: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[ -~]*", key.get_secret_value()):
        raise ValueError("a key is one line of ASCII; look for curly quotes or a line break")
    return key


def _or_empty(check: Callable[[str], str]) -> AfterValidator:
    return AfterValidator(lambda text: text and check(text))


def _one_error(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """A union would report one error for each of its members."""
    try:
        return validate(value)
    except ValidationError:
        raise ValueError("write true, false or on_request") from None


def _given(data: Any, *path: str) -> Any:
    """A value of input that is not validated yet, whose sections may be mappings or models."""
    for key in path:
        data = dict(data).get(key) if isinstance(data, Mapping | BaseModel) else None
    return data


Key = Annotated[SecretStr, AfterValidator(_key)]
Number = Annotated[int, BeforeValidator(_not_boolean)]
RateText = Annotated[str, AfterValidator(_rate)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
Domain = Annotated[str, AfterValidator(_domain)]
Pattern = Annotated[str, Field(min_length=1), AfterValidator(_pattern)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
ProviderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,  # the input may be a key
    )


class WebSearch(Section):
    enabled: bool = True
    tool: str = ""
    max_results: Number = Field(default=5, ge=1, le=20)
    max_searches_per_request: Number = Field(default=3, ge=1, le=10)
    timeout_ms: Number = Field(default=15000, ge=1, le=600_000)
    tool_description: str = Field(default=TOOL_DESCRIPTION, min_length=1)
    system_note: str = SYSTEM_NOTE
    allowed_domains: tuple[Domain, ...] = ()
    blocked_domains: tuple[Domain, ...] = ()
    redact: tuple[Pattern, ...] = ()
    client_search_tools: tuple[str, ...] = ("web_search", "search_web", "WebSearch")
    read_pages: bool = False
    header: HeaderName = "x-sidecar-boons"

    def may_use(self, provider: str) -> bool:
        return self.tool in ("", provider)


class Grant(Section):
    web_search: Annotated[bool | Literal["on_request"], WrapValidator(_one_error)] = True
    function_calling: bool = True

    @model_validator(mode="after")
    def _search_needs_function_calling(self) -> Self:
        if self.function_calling or not self.web_search:
            return self
        if "web_search" in self.model_fields_set:
            raise ValueError("web_search needs function_calling: true")
        object.__setattr__(self, "web_search", False)
        return self


class Provider(Section):
    enabled: bool = True
    type: ProviderType
    url: Annotated[str, _or_empty(_http_url)] = ""
    key: Key = SecretStr("")
    keyless: bool = False
    quota: Annotated[str, _or_empty(_rate)] = ""

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type == "searxng" and self.enabled and not self.url:
            raise ValueError("a SearXNG needs its url")
        if self.keyless and self.type != "tavily":
            raise ValueError("only tavily has a keyless mode")
        return self

    @property
    def hosted(self) -> bool:
        return self.type != "searxng"

    @property
    def in_rotation(self) -> bool:
        return self.enabled and (not self.hosted or self.keyless or bool(self.key))

    @property
    def rate(self) -> Rate | None:
        return Rate.parse(self.quota or (HOSTED_QUOTA if self.hosted else "unlimited"))


class Search(Section):
    strategy: Literal["round_robin", "random", "priority"] = "round_robin"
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


class Integrations(Section):
    search: Search = Search()


class Users(Section):
    identify_by: Literal["none", "api_key", "header"] = "none"
    header: HeaderName = "x-sidecar-user"
    rate_limit: RateText = "20/hour"
    allow_user_keys: bool = False
    own_key_rate_limit: RateText = "200/hour"

    @property
    def identified(self) -> bool:
        return self.identify_by != "none"

    @property
    def bring_keys(self) -> bool:
        return self.allow_user_keys and self.identified


class StoreSettings(Section):
    url: SecretStr = SecretStr("")  # it may hold a password
    audit_days: Number = Field(default=30, ge=1, le=36_500)


class Settings(Section):
    upstream: Annotated[HttpUrl, AfterValidator(_no_password)]
    upstream_api_key: Key = SecretStr("")
    web_search: WebSearch = WebSearch()
    models: dict[str, Grant] = {"*": Grant()}
    integrations: Integrations = Integrations()
    users: Users = Users()
    store: StoreSettings = StoreSettings()
    max_body_mb: Number = Field(default=100, ge=1, le=100_000)

    @model_validator(mode="wrap")
    @classmethod
    def _pinned_provider_exists(cls, data: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Reads the input, since a check of the finished model would wait for every other mistake's mending."""
        tool, providers = _given(data, "web_search", "tool"), _given(data, *PROVIDERS)
        names = ["", *providers] if isinstance(providers, Mapping) else [""]
        if not isinstance(tool, str | int | float) or str(tool).strip() in (str(name).strip() for name in names):
            return validate(data)
        unknown = {"error": ValueError("names no entry of integrations.search.providers")}
        errors: list[Any] = [InitErrorDetails(type="value_error", loc=("web_search", "tool"), input=tool, ctx=unknown)]
        try:
            validate(data)
        except ValidationError as others:
            errors += others.errors()
        raise ValidationError.from_exception_data(cls.__name__, errors)

    @property
    def providers(self) -> dict[str, Provider]:
        return self.integrations.search.providers

    @property
    def can_search(self) -> bool:
        """Whether a search has a provider to go to, for some caller."""
        return self.web_search.enabled and any(
            provider.in_rotation or (self.users.bring_keys and provider.enabled)
            for name, provider in self.providers.items()
            if self.web_search.may_use(name)
        )

    def grant(self, model: str) -> Grant:
        """The exact name first, then the longest matching pattern. Ollama's `:latest` may be left out of either."""
        twin = model.removesuffix(":latest") if model.endswith(":latest") else f"{model}:latest"
        if exact := self.models.get(model) or self.models.get(twin):
            return exact
        patterns = [pattern for pattern in self.models if fnmatchcase(model, pattern) or fnmatchcase(twin, pattern)]
        return self.models[max(patterns, key=len)] if patterns else Grant()
