"""The kinds of value that settings have, each with its check."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args, get_origin
from urllib.parse import urlsplit

from msgspec import Struct
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)

from sidecar.urls import is_domain, normalize_domain

PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400, "month": 30 * 86400}


class Rate(Struct, frozen=True):
    count: int
    period: str

    @property
    def seconds(self) -> int:
        return PERIODS[self.period]

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """`unlimited` gives None."""
        text = text.lower()
        if text == "unlimited":
            return None
        match = re.fullmatch(rf"(\d+) */ *({'|'.join(PERIODS)})s?", text)
        if not match:
            raise ValueError(f"write a rate such as 20/hour (per {', '.join(PERIODS)}), or unlimited")
        return cls(int(match[1]), match[2])


def rate_text(text: str) -> str:
    Rate.parse(text)
    return text.lower()


def http_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message quotes the URL, which may hold a password
        whole = False
    if not whole or re.search(r"\s", text):
        raise ValueError("write a whole URL, such as http://127.0.0.1:8000")
    if re.search(r"[,;]https?://", text):
        raise ValueError("write one URL")
    if parts.query or parts.fragment:
        raise ValueError("leave out the part from ? or # on")
    return text.rstrip("/")


def no_password(url: str) -> str:
    if urlsplit(url).username is not None:
        raise ValueError("leave out the user and password: each client sends its own Authorization header")
    return url


def _origin(text: str) -> str:
    """As a browser sends it: in lower case, with no path and no default port."""
    origin = re.fullmatch(r"([a-z][a-z\d+.-]*://(?:[\w.-]+|\[[\da-f:.]+\]))(:\d+)?/?", text.lower())
    if not origin:
        raise ValueError("write one origin with no path, such as http://localhost:8080")
    scheme_and_host, port = origin.groups("")
    is_default = port == {"http": ":80", "https": ":443"}.get(scheme_and_host.partition(":")[0])
    return scheme_and_host if is_default else scheme_and_host + port


def _domain(text: str) -> str:
    domain = normalize_domain(text)
    if not is_domain(domain):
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


def or_empty(check: Callable[[str], str]) -> AfterValidator:
    return AfterValidator(lambda text: text and check(text))


def one_error(message: str) -> WrapValidator:
    """A union would report one error for each of its members."""

    def check(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(check)


Key = Annotated[SecretStr, AfterValidator(_key)]
Number = Annotated[int, BeforeValidator(_not_boolean)]
EvidenceChars = Annotated[
    Literal["auto"] | Annotated[Number, Field(ge=200, le=200_000)],
    one_error("write auto, or a number from 200 to 200000"),
]
RateText = Annotated[str, AfterValidator(rate_text)]
HttpUrl = Annotated[str, AfterValidator(http_url)]
Origin = Annotated[str, AfterValidator(_origin)]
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

    @field_validator("*", mode="before")
    @classmethod
    def _choice_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        choice = value.strip().lower()
        return choice if choice in _choices(cls.model_fields[info.field_name or ""].annotation) else value


def _choices(kind: Any) -> list[Any]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return [choice for member in get_args(kind) for choice in _choices(member)]
