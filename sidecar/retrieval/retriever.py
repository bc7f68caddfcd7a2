"""Runs every search and page read within its deadline, and writes one audit event and the metrics for each."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Self

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from sidecar.config import Provider, Settings
from sidecar.evidence.text import clip, one_line
from sidecar.metrics import Metrics
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.limits import user_limit
from sidecar.retrieval.pages.reader import PageReader
from sidecar.retrieval.privacy.redact import redact, secret_patterns
from sidecar.retrieval.recording import PAGE_PROVIDER, audit_event, note_ending
from sidecar.retrieval.research import Research, open_page
from sidecar.retrieval.search.calls import CallLog
from sidecar.retrieval.search.personal import OwnKeys, own_keys
from sidecar.retrieval.search.pool import TIMED_OUT
from sidecar.retrieval.search.providers.base import OnReply
from sidecar.retrieval.search.searcher import Searcher
from sidecar.retrieval.steps import take_turn
from sidecar.store import LiveSettings, Store
from sidecar.tracing import LookupSpan, Trace
from sidecar.types import Caller, Findings, LookupFailed, PageQuery, PageRead, Query

log = structlog.get_logger()

TEST_QUERY = "latest AI research"
MAX_QUERY_CHARS = 2000
REDACTED = "Text that looks like a secret was taken out of the query before the search."
_BACKSTOP_S = 0.02  # the pool times out this much earlier than the search, so that it can name the slow provider


class _Attempt(Struct):
    """One lookup while it runs."""

    span: LookupSpan
    began: float
    patterns: list[str]  # of the secrets
    deadline: float  # on the event loop's clock
    findings: Findings | None = None
    log: CallLog = field(default_factory=CallLog)
    keys: OwnKeys | None = {}  # the user's own. None while the store has not given them


class Retriever:
    def __init__(
        self, store: Store, metrics: Metrics, reader: PageReader | None = None, live: LiveSettings | None = None
    ) -> None:
        self.searcher = Searcher(store, metrics, live)  # for the providers' states
        self._reader = reader or PageReader(self._holds_secret)
        self._live = live
        self._store = store
        self._metrics = metrics
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._stack.enter_async_context(self.searcher)
        await self._stack.enter_async_context(self._reader)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def retrieve(
        self, query: Query | PageQuery, caller: Caller, settings: Settings, budget: int, trace: Trace | None = None
    ) -> Findings:
        """Raises only LookupFailed, and ends within `timeout_ms`. With no `budget`, a search gives only results."""
        with _crash_guard(query):
            if self._live:  # a request can outlast an edit, such as one that removes a provider
                settings = settings.model_copy(update={"integrations": self._live.current.integrations})
            started = time.perf_counter()
            span_index = len(trace.lookups) if trace else None
            async with self._attempt(query, caller, settings, trace) as attempt:
                await self._learn_own_keys(caller, settings, attempt)
                if isinstance(query, PageQuery):
                    findings = await self._open(query, caller, settings, budget, attempt)
                else:
                    findings = await self._search(query, caller, settings, attempt)
                    if budget and findings.results:
                        findings = await self._research(findings, query, caller, settings, budget, attempt)
                attempt.findings = findings
                attempt.span.evidence_limit = budget
            return replace(findings, response_time=round(time.perf_counter() - started, 3), span_index=span_index)

    async def test(
        self,
        name: str,
        caller: Caller,
        settings: Settings,
        unsaved: Provider | None = None,
        on_reply: OnReply | None = None,
    ) -> Findings:
        """One real call to one provider, even if it is cooling down or off. A failure's message names the fix.

        `unsaved` is called in place of the provider's entry, and leaves that entry's health as it is.
        `on_reply` gets the provider's raw reply, also where the test then fails.
        """
        started = time.perf_counter()
        try:
            async with self._attempt(Query(TEST_QUERY), caller, settings) as attempt:
                async with asyncio.timeout_at(attempt.deadline + _BACKSTOP_S):
                    findings = await self.searcher.test(
                        name, Query(TEST_QUERY), settings, attempt.deadline, attempt.log, unsaved, on_reply
                    )
                attempt.findings = findings
        except SearchFailed as error:
            raise LookupFailed(error.kind, f"{name}: {error.reason}") from None
        return replace(findings, response_time=round(time.perf_counter() - started, 3))

    async def test_pages(self, findings: Findings, caller: Caller, settings: Settings) -> tuple[PageRead, ...]:
        """Reads the pages of a test's results, as a search would."""
        wait_s = settings.web_search.page_wait_ms / 1000
        return await self._reader.read_results(findings.results, Query(TEST_QUERY), caller, settings, wait_s)

    def redacted(self, text: str, caller_key: str, settings: Settings) -> str:
        """The query as it will leave, except that a user's own provider keys are taken out later."""
        return redact(_tidy(text), secret_patterns(settings, caller_key, self._store.admin_token))

    def _holds_secret(self, url: str, caller: Caller, settings: Settings) -> bool:
        patterns = secret_patterns(settings, caller.key, self._store.admin_token, *caller.own_keys)
        return redact(url, patterns) != one_line(url)

    def problem(self, settings: Settings) -> str:
        advice = self._reader.reach.advice
        return f"{advice.cause}. {advice.fix}" if advice and settings.web_search.read_pages else ""

    @asynccontextmanager
    async def _attempt(
        self, query: Query | PageQuery, caller: Caller, settings: Settings, trace: Trace | None = None
    ) -> AsyncIterator[_Attempt]:
        """Sets a lookup's deadline, and writes its span and its one audit event, however it ends."""
        span = LookupSpan("web_fetch" if isinstance(query, PageQuery) else "web_search", trace.now() if trace else 0.0)
        if trace:
            trace.lookups.append(span)
        timeout_s = settings.web_search.timeout_ms / 1000
        deadline = asyncio.get_running_loop().time() + timeout_s - min(_BACKSTOP_S, timeout_s / 10)
        attempt = _Attempt(
            span, time.perf_counter(), secret_patterns(settings, caller.key, self._store.admin_token), deadline
        )
        failure: LookupFailed | None = None
        try:
            with _crash_guard(query):  # here too, so that the audit event names the failure that the model is told
                yield attempt
        except LookupFailed as error:
            failure = error
            raise
        finally:
            self._record(query, caller, attempt, failure, trace.id if trace else "")

    async def _learn_own_keys(self, caller: Caller, settings: Settings, attempt: _Attempt) -> None:
        """A search may use them, and no query or URL may be sent or stored with one in it."""
        attempt.keys = None
        async with asyncio.timeout_at(attempt.deadline):
            attempt.keys = await own_keys(self._store, caller.user, settings)
        if attempt.keys:
            secrets = (caller.key, self._store.admin_token, *(own.key for own in attempt.keys.values()))
            attempt.patterns = secret_patterns(settings, *secrets)

    async def _search(self, query: Query, caller: Caller, settings: Settings, attempt: _Attempt) -> Findings:
        async with asyncio.timeout_at(attempt.deadline + _BACKSTOP_S):
            if any(redact(domain, attempt.patterns) != domain for domain in query.domains):
                raise SearchFailed("bad_call", "Web search was not run: a domain holds text that must stay private")
            # No provider sees read_pages or max_results, so searches that differ only in them share the cache.
            sent = replace(query, text=redact(_tidy(query.text), attempt.patterns), read_pages=True, max_results=None)
            findings = await self.searcher.search(
                sent, caller, attempt.keys or {}, settings, attempt.deadline, attempt.log
            )
        if sent.text != _tidy(query.text):
            findings = replace(findings, notes=(REDACTED, *findings.notes))
        most = query.max_results if query.max_results and query.max_results > 0 else None
        attempt.findings = replace(findings, results=findings.results[:most])
        return attempt.findings

    async def _research(
        self, findings: Findings, query: Query, caller: Caller, settings: Settings, budget: int, attempt: _Attempt
    ) -> Findings:
        """Reads the results' pages in the time that is left, and ranks their passages with the snippets."""
        await take_turn()
        research = Research(findings)
        await research.add_snippets()
        attempt.span.pages_start = time.perf_counter() - attempt.began
        wait_s = min(settings.web_search.page_wait_ms / 1000, attempt.deadline - asyncio.get_running_loop().time())
        pages = await self._reader.read_results(findings.results, query, caller, settings, wait_s, research)
        await take_turn()
        return await research.findings(budget, pages)

    async def _open(
        self, query: PageQuery, caller: Caller, settings: Settings, budget: int, attempt: _Attempt
    ) -> Findings:
        if not settings.web_search.read_pages:
            raise LookupFailed("off", "Page reading is switched off")
        caller = replace(caller, own_keys=tuple(own.key for own in (attempt.keys or {}).values()))
        async with asyncio.timeout_at(attempt.deadline), user_limit(self._store, caller, settings, "pages"):
            page, read = await self._reader.read(query.url, query.scope, caller, settings)
        return await open_page(PAGE_PROVIDER, replace(query, question=_tidy(query.question)), page, read, budget)

    def _record(
        self, query: Query | PageQuery, caller: Caller, attempt: _Attempt, failure: LookupFailed | None, request_id: str
    ) -> None:
        span, subject = attempt.span, query.url if isinstance(query, PageQuery) else query.text
        span.seconds = time.perf_counter() - attempt.began
        span.calls, span.cached = attempt.log.calls(), attempt.log.cached
        if attempt.keys is None:  # it may hold one of them
            subject = "[redacted]"
        note_ending(span, _tidy(subject), failure or attempt.findings, attempt.patterns)
        self._metrics.record_lookup(span)
        # The pool has counted the calls that were made.
        if failure and isinstance(query, Query) and (span.status == "blocked" or not span.provider):
            self.searcher.count(span.provider, span.status, span.seconds)
        self._store.record(audit_event(span, caller, self._store.clock.time(), request_id))


@contextmanager
def _crash_guard(query: Query | PageQuery) -> Iterator[None]:
    """Turns any exception into a LookupFailed: a fault of ours must not cost the client its answer."""
    is_page = isinstance(query, PageQuery)
    try:
        yield
    except LookupFailed:
        raise
    except TimeoutError:
        raise SearchFailed("timeout", "The page took too long to read" if is_page else TIMED_OUT) from None
    except Exception as error:
        log.error("search_crashed", error=type(error).__name__)  # its text may hold the query
        raise SearchFailed("failed", "The page could not be read" if is_page else "Web search failed") from error


def _tidy(text: str) -> str:
    return one_line(clip(text, MAX_QUERY_CHARS))
