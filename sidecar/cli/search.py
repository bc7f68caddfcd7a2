"""`sidecar search`: one search, run just as a model's is."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from textwrap import shorten

from msgspec.structs import replace

from sidecar import jsonio
from sidecar.app import default_data_dir
from sidecar.cli import runtime
from sidecar.cli.options import Setup
from sidecar.cli.terminal import Failure, one_line, say
from sidecar.config import Settings
from sidecar.diagnostics import settings_problems
from sidecar.metrics import Metrics
from sidecar.retrieval.evidence import gather_evidence
from sidecar.retrieval.retriever import Retriever
from sidecar.retrieval.search import results
from sidecar.store import LiveSettings, Store, StoreError
from sidecar.types import Caller, Findings, LookupFailed, Query

OPERATOR = Caller(project="command line")


async def search(text: str, setup: Setup, as_json: bool) -> None:
    async with _searching(text, setup) as (retriever, settings):
        findings = await retriever.retrieve(Query(text), OPERATOR, settings, 0)
    if as_json:
        say(jsonio.dumps(results.as_json(findings)).decode())
    else:
        _show(findings)


async def show_evidence(text: str, setup: Setup, size: int | None = None) -> None:
    """Also reads the results' pages, and prints what a model would be handed."""
    async with _searching(text, setup) as (retriever, settings):
        evidence = await gather_evidence(retriever, Query(text), OPERATOR, settings, search_size(size, settings))
    say(evidence.text())


def search_size(chosen: int | None, settings: Settings) -> int:
    return chosen or settings.web_search.chars_without_model


@asynccontextmanager
async def _searching(text: str, setup: Setup) -> AsyncIterator[tuple[Retriever, Settings]]:
    if not text.strip():
        raise Failure("the query is empty")
    async with open_without_model(setup) as (retriever, settings):
        if not settings.can_search:
            raise Failure("\n".join(problem.line for problem in settings_problems(settings)))
        try:
            yield retriever, settings
        except LookupFailed as error:
            raise Failure(f"{error}.\n`sidecar doctor` tests each provider and names the fix.") from None


@asynccontextmanager
async def open_without_model(setup: Setup) -> AsyncIterator[tuple[Retriever, Settings]]:
    configured = runtime.load(replace(setup, upstream="http://unused.invalid"))
    try:
        async with open_retriever(configured, setup.data_dir) as (retriever, _, settings):
            yield retriever, settings
    except StoreError as error:
        raise Failure(str(error)) from None


@asynccontextmanager
async def open_retriever(
    configured: Settings, data_dir: Path | None
) -> AsyncIterator[tuple[Retriever, Store, Settings]]:
    """The server's own store, so that quotas count and the admin pages' edits apply."""
    metrics = Metrics()
    store = Store(configured.store, data_dir or default_data_dir(), metrics)
    store.sweeps = False
    async with store, Retriever(store, metrics) as retriever:
        live = LiveSettings(configured, store)
        await live.load()
        yield retriever, store, live.current


def _show(findings: Findings) -> None:
    if findings.answer:
        say(one_line(findings.answer) + "\n")
    for number, result in enumerate(findings.results, 1):
        say(f"{number}. {one_line(result.title)}", bold=True)
        for detail in (result.url, result.published_date, shorten(result.snippet, 400, placeholder=" …")):
            if detail:
                say(f"   {one_line(detail)}")
        say()
    say(summary(findings), dim=True)


def summary(findings: Findings) -> str:
    count = len(findings.results)
    return f"{count} result{'s' * (count != 1)} from {findings.provider}"
