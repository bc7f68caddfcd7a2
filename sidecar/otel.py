"""Exports traces through OpenTelemetry's SDK, in its GenAI conventions. It is imported only where it is used.

A request's spans are made from its Trace once it has ended. No OpenTelemetry context is ever current, so no trace
header can reach a provider or a page.
"""

import asyncio
from collections.abc import Mapping

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from sidecar.tracing import LookupSpan, RoundSpan, Trace
from sidecar.types import PageRead, ProviderCall

SERVICE_NAME = "search-sidecar"
_FAILED_ROUNDS = ("empty", "cut_off", "rejected", "unreachable")
_FAILED_PAGES = ("refused", "unreachable", "wall", "failed")

Attributes = Mapping[str, str | int | float | tuple[str, ...] | None]


class Exporter:
    """The SDK reads the OTEL_* variables, and sends batches from a thread of its own."""

    def __init__(self) -> None:
        resource = Resource.create({"service.name": SERVICE_NAME}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer(SERVICE_NAME)

    async def close(self) -> None:
        await asyncio.to_thread(self._provider.shutdown)

    def export(self, trace: Trace) -> None:
        caller = TraceContextTextMapPropagator().extract({"traceparent": trace.traceparent}, Context())
        name = f"sidecar {trace.api}"
        request = self._span(caller, name, SpanKind.SERVER, trace.time, trace.seconds, _of_request(trace))
        for span in trace.rounds:
            name = f"chat {trace.model}".strip()
            self._span(request, name, SpanKind.CLIENT, trace.time + span.start, span.seconds, _of_round(span, trace))
        for lookup in trace.lookups:
            self._export_lookup(request, lookup, trace.time + lookup.start)

    def _export_lookup(self, request: Context, lookup: LookupSpan, start: float) -> None:
        name = f"execute_tool {lookup.tool}"
        tool = self._span(request, name, SpanKind.INTERNAL, start, lookup.seconds, _of_lookup(lookup))
        for call in lookup.calls:
            name = f"retrieval {call.provider}"
            self._span(tool, name, SpanKind.CLIENT, start + call.start, call.seconds, _of_call(call))
        for page in lookup.pages:
            self._span(tool, "read page", SpanKind.CLIENT, start + lookup.pages_start, page.seconds, _of_page(page))

    def _span(
        self, parent: Context, name: str, kind: SpanKind, start: float, seconds: float, values: Attributes
    ) -> Context:
        """Records a span that has ended, and gives the context for its children. `start` is in Unix time."""
        attributes = {key: _encodable(value) for key, value in values.items() if value is not None and value != ""}
        span = self._tracer.start_span(name, parent, kind, attributes, start_time=round(start * 1e9))
        if "error.type" in attributes:
            span.set_status(StatusCode.ERROR)
        span.end(round((start + seconds) * 1e9))
        return set_span_in_context(span, parent)


def _encodable(value: str | int | float | tuple[str, ...]) -> str | int | float | tuple[str, ...]:
    """Protobuf refuses half a surrogate pair, which a query or a header may hold."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def _of_request(trace: Trace) -> Attributes:
    return {
        "gen_ai.request.model": trace.model,
        "gen_ai.conversation.id": trace.conversation,
        "user.id": trace.user,
        "http.response.status_code": trace.status,
        "error.type": trace.ending if trace.ending == "upstream_error" else None,
        "sidecar.request.id": trace.id,
        "sidecar.project": trace.project,
        "sidecar.outcome": trace.ending,
        "sidecar.strategy": trace.strategy,
        "sidecar.strategy.reason": trace.strategy_reason,
        "sidecar.not_offered": trace.not_offered,
        "sidecar.time_to_answer": trace.first_answer,
        "sidecar.citations.kept": trace.citations.kept,
        "sidecar.citations.corrected": trace.citations.corrected,
        "sidecar.citations.added": trace.citations.added,
        "sidecar.citations.invented": trace.citations.invented,
    }


def _of_round(span: RoundSpan, trace: Trace) -> Attributes:
    failure = span.ending if span.ending in _FAILED_ROUNDS else None
    return {
        "gen_ai.operation.name": "chat",
        # The conventions mean the API's flavour by this, not who runs the model.
        "gen_ai.provider.name": {"messages": "anthropic", "ollama": "ollama"}.get(trace.api, "openai"),
        "gen_ai.request.model": trace.model,
        "gen_ai.usage.input_tokens": span.prompt_tokens or None,
        "gen_ai.usage.output_tokens": span.completion_tokens or None,
        "gen_ai.response.time_to_first_chunk": span.first_token,
        "http.response.status_code": span.status or None,
        "error.type": str(span.status) if span.status >= 400 else failure,
        "sidecar.outcome": span.ending,
        "sidecar.fallback": span.fallback,
        "sidecar.hidden": span.hidden,
        "sidecar.refused_calls": span.refused_calls or None,
    }


def _of_lookup(lookup: LookupSpan) -> Attributes:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": lookup.tool,
        "gen_ai.tool.type": "extension",
        "gen_ai.retrieval.query.text" if lookup.tool == "web_search" else "url.full": lookup.subject,
        "error.type": lookup.status if lookup.status in ("error", "blocked") else None,
        "sidecar.outcome": lookup.status,
        "sidecar.reason": lookup.reason,
        "sidecar.provider": lookup.provider,
        "sidecar.cached": lookup.cached,
        "sidecar.results": lookup.results,
        "sidecar.evidence_chars": lookup.evidence_chars,
    }


def _of_call(call: ProviderCall) -> Attributes:
    return {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.data_source.id": call.provider,
        "error.type": call.outcome if call.outcome in ("error", "timeout") else None,
        "sidecar.outcome": call.outcome,
        "sidecar.reason": call.reason,
        "sidecar.personal_key": call.personal_key,
    }


def _of_page(page: PageRead) -> Attributes:
    return {
        "url.full": page.url,
        "error.type": page.status if page.status in _FAILED_PAGES else None,
        "sidecar.outcome": page.status,
        "sidecar.reason": page.reason,
    }
