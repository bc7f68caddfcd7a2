"""The one settings model."""

import fnmatch
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    SecretStr,
    ValidationError,
    ValidatorFunctionWrapHandler,
    model_validator,
)
from pydantic_core import InitErrorDetails

from sidecar.config.fields import (
    EvidenceChars,
    HeaderName,
    HttpUrl,
    Key,
    Number,
    Origin,
    RateText,
    Section,
    no_password,
    one_error,
)
from sidecar.config.providers import PROVIDERS, Integrations, Provider
from sidecar.config.web_search import WebSearch
from sidecar.types import CitationMode


def _given(data: Any, *path: str) -> Any:
    """A value of input that is not validated yet, whose sections may be mappings or models."""
    for key in path:
        data = dict(data).get(key) if isinstance(data, Mapping | BaseModel) else None
    return data


class Grant(Section):
    web_search: Annotated[
        bool | Literal["on_request", "always"], one_error("write true, false, on_request or always")
    ] = True
    function_calling: Annotated[bool | Literal["prompt"], one_error("write true, false or prompt")] = True
    context_tokens: Number | None = Field(default=None, ge=256, le=100_000_000)
    evidence_chars: EvidenceChars | None = None
    citations: CitationMode | None = None

    @model_validator(mode="after")
    def _search_needs_function_calling(self) -> Self:
        if self.function_calling or not self.web_search:
            return self
        if "web_search" in self.model_fields_set:
            raise ValueError("web_search needs function_calling: true")
        object.__setattr__(self, "web_search", False)
        return self


_NO_RULE = Grant()


class Users(Section):
    identify_by: Literal["none", "api_key", "header"] = "none"
    header: HeaderName = "x-sidecar-user"
    rate_limit: RateText = "20/hour"
    limits: dict[Annotated[str, Field(min_length=1)], RateText] = {}  # by user, in place of rate_limit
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
    upstream: Annotated[HttpUrl, AfterValidator(no_password)]
    upstream_api_key: Key = SecretStr("")
    web_search: WebSearch = WebSearch()
    models: dict[str, Grant] = {"*": Grant()}
    integrations: Integrations = Integrations()
    users: Users = Users()
    store: StoreSettings = StoreSettings()
    mcp: bool = False
    mcp_origins: tuple[Origin, ...] = ()
    max_body_mb: Number = Field(default=100, ge=1, le=100_000)
    max_buffered_mb: Number = Field(default=400, ge=1, le=1_000_000)

    @model_validator(mode="wrap")
    @classmethod
    def _pinned_provider_exists(cls, data: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Checks the input, not the finished model, so that this mistake is reported together with the others."""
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
        rule = self.rule_for(model)
        return _NO_RULE if rule is None else self.models[rule]

    def citations_for(self, model: str) -> CitationMode:
        return self.grant(model).citations or self.web_search.citations

    def rule_for(self, model: str) -> str | None:
        """The key of `models` that decides this model: its own name, or else the longest pattern that matches.

        Letter case does not count. Ollama's `llama3` and `llama3:latest` are one model.
        """
        if model in self.models:
            return model
        name = model[:-7] if model[-7:].lower() == ":latest" else model
        tagged = name if ":" in name else f"{name}:latest"
        for spelling in (name, tagged):
            if spelling in self.models:
                return spelling
        for rule, pattern in _patterns(tuple(self.models)):
            # Only a rule that has a tag sees `:latest`, or `*test*` would match every model.
            if pattern.match(tagged if ":" in rule else name):
                return rule
        return None


@lru_cache(maxsize=8)
def _patterns(rules: tuple[str, ...]) -> list[tuple[str, re.Pattern[str]]]:
    """In the order in which they are tried: plain names, then patterns from the longest down."""
    ordered = sorted(rules, key=lambda rule: (any(wildcard in rule for wildcard in "*?["), -len(rule)))
    return [(rule, re.compile(fnmatch.translate(rule), re.IGNORECASE)) for rule in ordered]
