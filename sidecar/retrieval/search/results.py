"""Gives every provider's raw results one shape, and enforces the domain lists whatever the provider did."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import chain, zip_longest
from typing import Any

from msgspec.structs import asdict, replace

from sidecar.domains import DomainFilter, locate
from sidecar.evidence.text import clip, plain
from sidecar.jsonio import Json, as_str
from sidecar.retrieval.dates import iso_date
from sidecar.retrieval.search.providers.base import ProviderResponse, RawResult
from sidecar.types import Findings, Result
from sidecar.urls import url_key

MAX_TITLE = 300
MAX_SNIPPET = 3000
MAX_ANSWER = 1000
MAX_URL = 2000

_UNIX_TIME = re.compile(r"1[0-9]{9}(?:[0-9]{3})?")  # as text
_CODE_OR_TABLE = re.compile(r"```.*\n|\| *\n *\||\n(?:  |\t)[ \t]*\S")


def normalize_results(
    reply: ProviderResponse, domains: DomainFilter, count: int
) -> tuple[tuple[Result, ...], str | None]:
    """The first `count` distinct web results that the filter allows, and the provider's short answer."""
    pages: dict[str, tuple[RawResult, str]] = {}
    answer = plain(reply.answer, MAX_ANSWER)
    for raw in reply.results:
        url = as_str(raw.url).strip().replace(" ", "%20")
        location = locate(url) if len(url) <= MAX_URL else None
        if location is None:
            continue
        if not domains.allows(location):
            answer = ""  # it may have been written from this page
            continue
        key = url_key(url)
        first, source = pages.get(key) or (RawResult("", url, []), location.host.removeprefix("www."))
        pages[key] = _joined(first, raw), source
        if len(pages) == count:
            break
    return tuple(_result(*page) for page in pages.values()), answer or None


def merge_findings(answers: list[Findings]) -> Findings:
    """Takes the providers' results in turn, since their scores cannot be compared."""
    results: dict[str, Result] = {}
    for result in filter(None, chain(*zip_longest(*(answer.results for answer in answers)))):
        results.setdefault(url_key(result.url), result)
    return replace(answers[0], results=tuple(results.values()))


def as_json(findings: Findings) -> Json:
    """As the management API and `sidecar search --json` give them, without whole pages."""
    fields = {key: getattr(findings, key) for key in ("provider", "query", "answer", "results", "response_time")}
    fields["results"] = [asdict(result) for result in findings.results]
    for result in fields["results"]:
        del result["text"], result["excerpts"]
    return fields


def _joined(first: RawResult, second: RawResult) -> RawResult:
    """A page that is listed twice keeps both snippets."""
    return RawResult(
        title=first.title or second.title,
        url=first.url,
        passages=[*first.passages, *second.passages],
        date=first.date or second.date,
        score=second.score if first.score is None else first.score,
        text=first.text or second.text,
    )


def _result(raw: RawResult, source: str) -> Result:
    passages = dict.fromkeys(filter(None, map(as_str, raw.passages)))
    return Result(
        title=plain(as_str(raw.title), MAX_TITLE) or source,
        url=raw.url,
        snippet=plain("\n".join(passages), MAX_SNIPPET),
        score=_score(raw.score),
        published_date=_date(raw.date),
        source=source,
        text=as_str(raw.text),
        excerpts=_with_their_lines(passages),
    )


def _with_their_lines(passages: Iterable[str]) -> tuple[str, ...]:
    """The snippet is one line, which would ruin code or a table. These are cut between lines, to the same size."""
    excerpts, room = [], MAX_SNIPPET
    for passage in passages:
        excerpts.append(passage if len(passage) <= room else passage[:room].rpartition("\n")[0] or clip(passage, room))
        room -= len(passage)
        if room <= 0:
            break
    return tuple(excerpts) if any(map(_CODE_OR_TABLE.search, excerpts)) else ()


def _score(value: Any) -> float | None:
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None


def _date(value: Any) -> str | None:
    """Reads Unix time in seconds or milliseconds, and the spellings that pages use."""
    if _UNIX_TIME.fullmatch(as_str(value)):
        value = int(value)
    if type(value) in (int, float) and 1e8 < value < 1e13:
        seconds = value / 1000 if value > 1e10 else value
        return datetime.fromtimestamp(seconds, UTC).date().isoformat()
    return iso_date(as_str(value))
