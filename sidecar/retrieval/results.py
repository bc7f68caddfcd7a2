"""Gives every provider's hits one shape, and enforces the domain lists whatever the provider did."""

from contextlib import suppress
from datetime import date
from email.utils import parsedate_to_datetime
from typing import Any

from sidecar.jsonio import Json, as_str
from sidecar.retrieval.domains import DomainFilter, locate
from sidecar.retrieval.providers.base import Hit, Reply
from sidecar.retrieval.text import plain
from sidecar.types import Findings, Result
from sidecar.urls import url_key

MAX_TITLE = 300
MAX_SNIPPET = 3000
MAX_ANSWER = 1000
MAX_URL = 2000


def normalize_results(reply: Reply, domains: DomainFilter, count: int) -> tuple[tuple[Result, ...], str | None]:
    """The first `count` distinct web results inside the domains, and the provider's short answer."""
    results: dict[str, Result] = {}
    answer = plain(reply.answer, MAX_ANSWER)
    for hit in reply.hits:
        url = as_str(hit.url).strip().replace(" ", "%20")
        location = locate(url) if len(url) <= MAX_URL else None
        if location is None:
            continue
        if not domains.allows(location):
            answer = ""  # it may have been written from this page
            continue
        source = location.host.removeprefix("www.")
        page = url_key(url)
        if page not in results:
            results[page] = _result(hit, url, source)
        if len(results) == count:
            break
    return tuple(results.values()), answer or None


def as_json(findings: Findings) -> Json:
    """As the management API and `sidecar search --json` give them."""
    return {key: getattr(findings, key) for key in ("provider", "query", "answer", "results", "response_time")}


def _result(hit: Hit, url: str, source: str) -> Result:
    passages = dict.fromkeys(filter(None, map(as_str, hit.passages)))
    return Result(
        title=plain(as_str(hit.title), MAX_TITLE) or source,
        url=url,
        snippet=plain("\n".join(passages), MAX_SNIPPET),
        score=_score(hit.score),
        published_date=_date(as_str(hit.date)),
        source=source,
    )


def _score(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None


def _date(text: str) -> str | None:
    """Reads ISO 8601 and RFC 2822."""
    if not text:
        return None
    with suppress(ValueError):
        return date.fromisoformat(text[:10]).isoformat()
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(text[:64]).date().isoformat()
    return None
