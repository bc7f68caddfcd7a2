"""Writes how a lookup ended into its span of the trace, and makes its audit event from that span."""

from msgspec.structs import replace

from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.privacy.redact import redact_for_audit
from sidecar.store import AuditEvent
from sidecar.tracing import LookupSpan
from sidecar.types import Caller, Findings, LookupFailed, PageRead

PAGE_PROVIDER = "web_fetch"
CLIENT_LEFT = "The client left before the lookup ended"

_BLOCKED = ("rate_limit", "not_allowed", "bad_call", "off")


def note_ending(span: LookupSpan, subject: str, outcome: Findings | LookupFailed | None, patterns: list[str]) -> None:
    """With no `outcome`, the lookup was cancelled. `patterns` are those of the secrets to take out."""
    span.subject = redact_for_audit(subject, patterns)
    if isinstance(outcome, Findings):
        span.status, span.provider, span.results = "success", outcome.provider, len(outcome.results)
        span.pages = tuple(_redacted(page, patterns) for page in outcome.pages)
        unread = (result.url for result in outcome.results if all(page.url != result.url for page in outcome.pages))
        span.unread = tuple(redact_for_audit(url, patterns) for url in unread)
    elif outcome:
        span.status = "blocked" if outcome.kind in _BLOCKED else "error"
        span.provider = outcome.provider if isinstance(outcome, SearchFailed) else ""
        span.reason = redact_for_audit(outcome.reason if isinstance(outcome, SearchFailed) else str(outcome), patterns)
    else:
        span.status, span.reason = "cancelled", CLIENT_LEFT
    if span.tool == "web_fetch":
        span.provider = PAGE_PROVIDER


def _redacted(page: PageRead, patterns: list[str]) -> PageRead:
    """A redirect's target is left out, because it may hold a token that nobody in the conversation has seen."""
    return replace(page, url=redact_for_audit(page.url, patterns), final_url="")


def audit_event(span: LookupSpan, caller: Caller, time: float, request_id: str) -> AuditEvent:
    return AuditEvent(
        time=time,
        query=span.subject,
        status=span.audit_status,
        provider=span.provider,
        result_count=span.results,
        duration_ms=round(span.seconds * 1000),
        user=caller.user,
        project=caller.project,
        conversation=caller.conversation,
        model=caller.model,
        reason=span.reason,
        pages=sum(page.status == "read" for page in span.pages),
        request_id=request_id,
    )
