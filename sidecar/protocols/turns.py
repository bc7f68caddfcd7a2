"""What a dialect and the loop tell each other.

A *lookup* is one search or page that the model asked for, and a *turn* is a round's lookups together with what the
model said beside them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sidecar.jsonio import Json, as_list, as_str
from sidecar.protocols.calls import Call
from sidecar.protocols.tools import FETCH, SEARCH, Tool
from sidecar.retrieval.sources import Evidence, failure_text
from sidecar.types import LookupFailed, PageQuery, Query, Scope

SHORT_TOKENS = 300


class Terms(NamedTuple):
    """The client's conditions for one of our tools. They apply within the operator's."""

    scope: Scope = Scope()
    max_uses: int | None = None


@dataclass(slots=True)
class Wish:
    """What the request says about search."""

    search: Literal["never", "if_granted", "asked"] = "never"
    tools: dict[str, Terms] = field(default_factory={SEARCH: Terms(), FETCH: Terms()}.copy)
    named: frozenset[str] = frozenset()  # declared by the client, so offered even where they can only fail
    only_if_asked: bool = False  # search would change what the client measures or parses
    max_lookups: int | None = None
    max_results: int | None = None
    forced: bool = False  # the first round must search
    json_only: bool = False  # the answer's text must be JSON and nothing else


@dataclass(slots=True, eq=False)
class Lookup:
    call: Call
    query: Query | PageQuery | None = None
    listing: Evidence | None = None
    error: LookupFailed | None = None

    @property
    def subject(self) -> str:
        return "" if not self.query else self.query.text if isinstance(self.query, Query) else self.query.url

    def text(self, short: bool) -> str:
        """What the model is told."""
        if self.listing:
            return (self.listing.fit(SHORT_TOKENS) if short else self.listing).text()
        return failure_text(self.error) if self.error else ""


class Turn(NamedTuple):
    said: Any  # the model's text and reasoning, in the dialect's own form
    lookups: Sequence[Lookup]


class Plan(NamedTuple):
    """How to put the next round to the model. With no tools, the turns' results go in as plain text."""

    tools: Sequence[Tool] = ()
    note: str = ""
    turns: Sequence[Turn] = ()
    short: bool = False
    force: bool = False


def scope_of(options: Json) -> Scope:
    """The domain lists of a hosted tool."""
    allowed, blocked = (
        tuple(domain for entry in as_list(options.get(key)) if (domain := _bare(as_str(entry))))
        for key in ("allowed_domains", "blocked_domains")
    )
    return Scope(allowed, blocked)


def _bare(entry: str) -> str:
    return entry.strip().lower().split("://")[-1].removeprefix("*.").rstrip("/*")
