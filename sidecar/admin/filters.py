"""The filters of the audit log and of the list of requests, for the pages and the API alike."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from msgspec import Struct
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from sidecar.admin import moments
from sidecar.admin.replies import invalid
from sidecar.config.fields import one_error
from sidecar.store import AuditEvent, Store
from sidecar.store.traces import RequestStatus
from sidecar.tracing import Trace

MAX_LIMIT = 1000
MAX_NAMES = 100  # the most names that a partial name may match
_NAMED = ("user", "project", "model", "provider")

Row = TypeVar("Row")
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False), one_error("write seconds, such as 2.5")]


class Listing(Struct, Generic[Row], frozen=True):
    """One page of a list, newest first."""

    rows: list[Row]
    cursor: str | None  # the `before` of the next page
    names: dict[str, list[str]]  # for each filter that gave part of a name, the names that it stood for


class _Filter(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    limit: int = Field(default=50, ge=1, le=MAX_LIMIT)
    before: str | None = None
    query: str | None = Field(default=None, max_length=200)
    user: str | None = None
    project: str | None = None
    conversation: str | None = None
    model: str | None = None
    provider: str | None = None
    since: float | None = None
    until: float | None = None
    # A program that exports one user's rows must never get another's, so it has to ask for "part".
    match: Literal["exact", "part"] = "exact"

    @field_validator("since", "until", mode="before")
    @classmethod
    def _read_moment(cls, text: str, info: ValidationInfo) -> float:
        read = moments.start_of if info.field_name == "since" else moments.end_of
        try:
            moment = read(text.strip(), (info.context or {})["now"])
        except (ValueError, OverflowError):
            raise ValueError(moments.HOW_TO_WRITE) from None
        return moment + 1 if moment == info.data.get("since") and ":" in text else moment  # that one second

    @classmethod
    def of(cls, query: Mapping[str, str], now: float) -> Self:
        given = {name: value for name, value in query.items() if value.strip()}
        return cls.model_validate(given, context={"now": now})

    async def _read(self, store: Store, page: Callable[..., Awaitable[tuple[list[Row], str | None]]]) -> Listing[Row]:
        filters: dict[str, Any] = self.model_dump(exclude_none=True, exclude={"match"})
        try:
            rows, cursor = await page(**filters)
        except ValueError as error:
            raise invalid({"before": str(error)}) from None
        names = await self._whole_names(store) if self.match == "part" and not rows else {}
        if names:
            filters |= {field: found[0] if len(found) == 1 else found for field, found in names.items()}
            rows, cursor = await page(**filters)
        return Listing(rows, cursor, names)

    async def _whole_names(self, store: Store) -> dict[str, list[str]]:
        """Where a filter is nobody's exact name, the names that hold it in any letter case."""
        names = {}
        for field in _NAMED:
            if not (typed := getattr(self, field)) or typed in (known := await store.names(field)):
                continue
            found = sorted(name for name in known if typed.casefold() in name.casefold())
            if len(found) > MAX_NAMES:
                raise invalid({field: f"{len(found):,} names hold that, so type more of it"})
            if found:  # keep one provider, or a request that tried several would be listed once for each
                names[field] = [min(found, key=len)] if field == "provider" else found
        return names


class AuditFilter(_Filter):
    status: Literal["success", "error", "blocked"] | None = None

    async def read(self, store: Store) -> Listing[AuditEvent]:
        return await self._read(store, store.audit)


class RequestFilter(_Filter):
    status: RequestStatus | None = None
    searched: bool | None = None
    slower_than: Seconds | None = None

    async def read(self, store: Store) -> Listing[Trace]:
        return await self._read(store, store.traces.page)
