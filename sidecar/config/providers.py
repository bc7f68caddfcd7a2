"""The search providers and their pool."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SecretStr,
    model_validator,
)

from sidecar.config.fields import Key, Number, ProviderName, Rate, Section, http_url, or_empty, rate_text

ProviderType = Literal["searxng", "brave", "tavily", "exa", "kagi", "parallel", "you"]

PROVIDERS = ("integrations", "search", "providers")  # their path in the settings
HOSTED_QUOTA = "500/hour"


class Provider(Section):
    enabled: bool = True
    type: ProviderType
    url: Annotated[str, or_empty(http_url)] = ""
    key: Key = SecretStr("")
    keyless: bool = False
    quota: Annotated[str, or_empty(rate_text)] = ""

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
