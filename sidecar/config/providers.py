"""The search providers and their pool."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from sidecar.config.fields import HeaderName, Key, Number, ProviderName, Rate, Section, http_url, or_empty, rate_text

ProviderType = Literal["searxng", "brave", "tavily", "exa", "kagi", "parallel", "you", "http"]

PROVIDERS = ("integrations", "search", "providers")  # their path in the settings
SELF_HOSTED = ("searxng", "http")
HOSTED_QUOTA = "500/hour"


def _provider_url(text: str, info: ValidationInfo) -> str:
    """It may carry parameters. An `http` provider's is the endpoint itself, so a last slash counts."""
    if not text:
        return text
    if "#" in text:
        raise ValueError("leave out the part from # on")
    address, _, parameters = text.partition("?")
    base = http_url(address)
    return (address if info.data.get("type") == "http" else base) + (parameters and f"?{parameters}")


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
    params: dict[str, Any] = {}
    headers: dict[Annotated[HeaderName, AfterValidator(_header_name)], Key] = {}
    merge: bool = False

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if not self.hosted and self.enabled and not self.url:
            raise ValueError(f"{'a SearXNG' if self.type == 'searxng' else 'an http provider'} needs its url")
        if self.keyless and self.type != "tavily":
            raise ValueError("only tavily has a keyless mode")
        return self

    @property
    def hosted(self) -> bool:
        return self.type not in SELF_HOSTED

    @property
    def secrets(self) -> list[SecretStr]:
        return [self.key, *self.headers.values()]

    @property
    def in_rotation(self) -> bool:
        return self.enabled and (not self.hosted or self.keyless or bool(self.key))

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
