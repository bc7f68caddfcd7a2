"""The one list of metrics. Labels never hold a user or a query."""

from functools import cache
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from sidecar.tracing import LookupSpan, Trace
from sidecar.types import Fallback

MAX_MODEL_LABELS = 100
# OpenTelemetry's buckets for GenAI durations: 10 ms, doubling to 81.92 s, and two more for slow local models.
DURATIONS = [0.01 * 2**step for step in range(16)]
OVERHEADS = [0.0001 * 2**step for step in range(14)]
# A process has one log, so all its registries share this counter.
LOG_LINES_LOST = Counter("sidecar_log_lines_lost_total", "Log lines that standard error did not take.", registry=None)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(LOG_LINES_LOST)
        self._served: set[str] = set()
        self._series = cache(lambda metric, *labels: metric.labels(*labels))  # `labels` costs more than counting

        request = ["api", "model", "searched", "outcome"]
        self.requests = self._counter("requests", "Requests on the model APIs.", request)
        self.request_duration = self._histogram(
            "request_duration", "From a request's arrival to the end of its answer.", request
        )
        self.time_to_first_token = self._histogram(
            "time_to_first_token", "From arrival to the first token or marker.", ["model", "searched"]
        )
        self.time_to_answer = self._histogram(
            "time_to_answer", "From arrival to the first word after the last search.", ["model", "searched"]
        )
        self.round_duration = self._histogram(
            "upstream_round_duration", "One request to the model server, to the end of its reply.", ["model"]
        )
        self.overhead = self._histogram(
            "overhead", "A request's time spent on neither the model nor a search.", [], OVERHEADS
        )
        self.fallbacks = self._counter("fallbacks", "Rounds that were asked again with less.", ["reason"])
        self.strategies = self._counter(
            "strategies",
            "Requests with search, by how the model got to search and why.",
            ["model", "strategy", "reason"],
        )
        self.tokens = self._counter(
            "tokens", "Tokens, where the upstream reports usage.", ["model", "kind", "searched"]
        )
        self.citations = self._counter("citations", "Cited URLs: found in the results, or not.", ["verdict"])
        self.links = self._counter("citation_links", "Citations: kept, corrected or added.", ["action"])
        self.active = {"model_api": 0, "other": 0}  # requests under way, counted by the middleware
        self._gauge("active_requests", "Requests under way on the model APIs.", []).set_function(
            lambda: self.active["model_api"]
        )

        # A rate cannot see a series' first increment, so the rare ones start at zero.
        for reason in get_args(Fallback):
            self.fallbacks.labels(reason)
        for verdict in ("found", "invented"):
            self.citations.labels(verdict)
        for action in ("kept", "corrected", "added"):
            self.links.labels(action)

        search = ["provider", "status"]
        self.searches = self._counter("searches", "Provider calls, cache hits and blocked searches.", search)
        self.search_duration = self._histogram("search_duration", "The time of each of those.", search)
        self.provider_up = self._gauge("provider_up", "1 in rotation, 0 on the bench.", ["provider"])
        self.quota_remaining = self._gauge(
            "provider_quota_remaining", "Calls left in the quota's window.", ["provider"]
        )
        self.page_reads = self._counter("page_reads", "Pages that the model asked for.", ["status"])
        self.page_read_duration = self._histogram("page_read_duration", "The time of each page.", ["status"])
        self.result_pages = self._counter("result_pages", "Pages of search results, by how the read ended.", ["status"])
        self.result_page_duration = self._histogram("result_page_duration", "A search's wait for each of those.", [])
        self.evidence = Histogram(
            "sidecar_evidence_characters",
            "The text that a search or an opened page handed to the model.",
            registry=self.registry,
            buckets=[250 * 2**step for step in range(8)],
        )
        self.store_up = self._gauge("store_up", "1 while the store can be read and written.", [])

    def _counter(self, name: str, text: str, labels: list[str]) -> Counter:
        return Counter(f"sidecar_{name}_total", text, labels, registry=self.registry)

    def _gauge(self, name: str, text: str, labels: list[str]) -> Gauge:
        return Gauge(f"sidecar_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, labels: list[str], buckets: list[float] = DURATIONS) -> Histogram:
        return Histogram(f"sidecar_{name}_seconds", text, labels, registry=self.registry, buckets=buckets)

    def record(self, trace: Trace) -> None:
        """Counts a request that has ended."""
        model = self._model_label(trace)
        searched = "true" if trace.lookups else "false"
        request = (trace.api, model, searched, trace.ending)
        series = self._series
        series(self.requests, *request).inc()
        series(self.request_duration, *request).observe(trace.seconds)
        if trace.first_token is not None:
            series(self.time_to_first_token, model, searched).observe(trace.first_token)
        if trace.first_answer is not None:
            series(self.time_to_answer, model, searched).observe(trace.first_answer)
        self.overhead.observe(trace.overhead)
        if trace.strategy:
            series(self.strategies, model, trace.strategy, trace.strategy_reason).inc()
        for reason in trace.fallbacks:
            series(self.fallbacks, reason).inc()
        for span in trace.rounds:
            series(self.round_duration, model).observe(span.seconds)
            for kind, count in (("prompt", span.prompt_tokens), ("completion", span.completion_tokens)):
                if count > 0:
                    series(self.tokens, model, kind, searched).inc(count)
        for lookup in trace.lookups:
            if lookup.status == "success" and lookup.evidence_limit:
                self.evidence.observe(lookup.evidence_chars)
        for verdict, count in (("found", trace.citations.found), ("invented", trace.citations.invented)):
            if count:
                series(self.citations, verdict).inc(count)
        links = trace.citations
        for action, count in (("kept", links.kept), ("corrected", links.corrected), ("added", links.added)):
            if count:
                series(self.links, action).inc(count)

    def record_lookup(self, span: LookupSpan) -> None:
        """Counts a lookup as soon as it ends, since its request may stream for minutes more."""
        if span.tool == "web_fetch":
            self.page_reads.labels(span.audit_status).inc()
            self.page_read_duration.labels(span.audit_status).observe(span.seconds)
        else:
            for page in span.pages:
                self.result_pages.labels(page.status).inc()
                if page.status not in ("given", "busy"):
                    self.result_page_duration.observe(page.seconds)

    def _model_label(self, trace: Trace) -> str:
        """Only a model that the upstream has served earns a label, so clients cannot mint series."""
        if trace.ending == "ok" and trace.model and trace.model.isprintable() and len(self._served) < MAX_MODEL_LABELS:
            self._served.add(trace.model)
        return trace.model if trace.model in self._served else "other"
