"""`sidecar doctor`: checks the setup without serving, and makes a real call to each provider and model."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from aiohttp import web
from yarl import URL

from sidecar import diagnostics
from sidecar.app import create_app
from sidecar.cli.options import Listening, Setup
from sidecar.cli.report import Caution, Fault, Report, Skipped
from sidecar.cli.search import OPERATOR, summary
from sidecar.cli.serve import cannot_listen
from sidecar.cli.terminal import say
from sidecar.cli.toolcheck import check_model
from sidecar.config import Provider, Settings, StoreSettings
from sidecar.config.loader import ConfigError
from sidecar.retrieval.pages.address import origin_of
from sidecar.retrieval.pages.advice import advise
from sidecar.services import SERVICES, Services
from sidecar.store import StoreError
from sidecar.types import Findings, LookupFailed

MAX_MODELS = 10  # each check may load a model, or cost money


async def examine(setup: Setup, listening: Listening, models: Sequence[str], patience: float) -> bool:
    report = Report(patience)
    async with AsyncExitStack() as stack:
        checkup = _Checkup(setup, stack, report)
        configured = await report.check("settings", checkup.read_settings())
        await report.check("ports", _check_ports(listening))
        if configured:
            await checkup.check_search()
            await checkup.check_models(models)
    return report.conclude()


class _Checkup:
    """Each check leaves here what the later ones need."""

    _configured: Settings
    _services: Services
    _listed: list[str]
    _found: Findings | None = None

    def __init__(self, setup: Setup, stack: AsyncExitStack, report: Report) -> None:
        self._setup = setup
        self._stack = stack
        self._report = report

    async def read_settings(self) -> str:
        try:
            self._configured = self._setup.settings()
        except ConfigError as error:
            raise Fault("\n".join(["they have mistakes", *error.problems])) from None
        return str(self._setup.config or "from flags and variables")

    async def check_search(self) -> None:
        if not await self._report.check("store", self._check_store()):
            # The rest can still be checked, on a temporary store.
            await self._open(StoreSettings(), Path(self._stack.enter_context(TemporaryDirectory())))
        settings = self._services.live.current
        problems = diagnostics.known_problems(self._services)
        checks = ["search", *(f"provider {name}" for name in settings.providers)]
        for subject in dict.fromkeys([*checks, *(problem.subject for problem in problems)]):
            known = [problem for problem in problems if problem.subject == subject]
            await self._report.check(subject, self._check(subject, known))
        if settings.web_search.read_pages:
            await self._report.check("pages", self._check_pages())

    async def check_models(self, chosen: Sequence[str]) -> None:
        listed = await self._report.check("upstream", self._check_upstream())
        for model in chosen or (self._listed[:MAX_MODELS] if listed else []):
            await self._report.check(f"model {model}", check_model(self._services, model))
        if listed and not chosen and (more := self._listed[MAX_MODELS:]):
            say(f"{len(more)} more were not checked; name the models that you use with --model")

    async def _open(self, store: StoreSettings, data_dir: Path | None) -> None:
        runner = web.AppRunner(create_app(self._configured.model_copy(update={"store": store}), data_dir=data_dir))
        runner.app[SERVICES].store.sweeps = False
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        self._services = runner.app[SERVICES]

    async def _check_store(self) -> str:
        try:
            await self._open(self._configured.store, self._setup.data_dir)
        except StoreError as error:
            raise Fault(str(error)) from None
        _fail_for(diagnostics.store_problems(self._services))
        return "can be reached"

    async def _check(self, subject: str, known: list[diagnostics.Problem]) -> str:
        _fail_for(known)
        settings = self._services.live.current
        if subject == "search":
            return _describe_search(settings)
        name = subject.removeprefix("provider ")
        provider = settings.providers[name]
        if not provider.enabled:
            raise Skipped("it is not enabled")
        if not provider.in_rotation:
            raise Skipped("it has no shared key")
        try:
            findings = await self._services.retriever.test(name, OPERATOR, settings)
        except LookupFailed as error:
            raise Fault(str(error).removeprefix(f"{name}: ")) from None
        if not findings.results:
            return "it answers, but with no results; look at its engines and at the domain lists"
        self._found = self._found or findings
        return "; ".join([summary(findings), *_describe_provider(provider)])

    async def _check_pages(self) -> str:
        if not self._found:
            raise Skipped("no search gave a page to try")
        pages = await self._services.retriever.test_pages(self._found, OPERATOR, self._services.live.current)
        statuses = Counter(page.status for page in pages)
        counts = ", ".join(f"{count} {status}" for status, count in statuses.items())
        if advice := advise(pages):
            raise Caution(f"{advice.cause} ({counts})", advice.fix)
        if statuses.keys() == {"refused"}:
            counts += "\ntip: a private host is read only if web_search.private_hosts lists it"
        for page in pages:
            if page.status not in ("read", "given") and page.reason:
                counts += f"\n{origin_of(page.url)}: {page.reason}"
        return f"of the results' pages: {counts}"

    async def _check_upstream(self) -> str:
        upstream, settings = self._services.upstream, self._services.live.current
        self._listed, problem = await diagnostics.list_models(upstream, settings)
        _fail_for([problem] if problem else await diagnostics.key_problems(upstream, settings))
        return f"{settings.upstream} lists {len(self._listed)} model{'s' * (len(self._listed) != 1)}"


def _fail_for(problems: Iterable[diagnostics.Problem]) -> None:
    if found := list(problems):
        fixes = dict.fromkeys(problem.shell_fix or problem.fix for problem in found)
        raise Fault("\n".join(problem.cause for problem in found), "; ".join(fixes))


def _describe_search(settings: Settings) -> str:
    """The settings that most often explain a surprising answer."""
    search = settings.web_search
    values = {
        key: getattr(search, key) for key in ("evidence_chars", "citations", "language", "country", "safe_search")
    }
    if search.read_pages:
        values |= {"page_wait_ms": search.page_wait_ms, "private_hosts": " ".join(search.private_hosts)}
        values |= {key: getattr(search, key) for key in ("contact", "proxy_resolves_names")}
        values |= {"scraper": search.scraper.url and URL(search.scraper.url).host}
    values |= {"background_jobs": len(search.background_jobs), "max_buffered_mb": settings.max_buffered_mb}
    listed = ", ".join(f"{key}: {value}" for key, value in values.items() if value)
    return f"is on, and {'reads the result' if search.read_pages else 'opens no'} pages\n{listed}"


def _describe_provider(provider: Provider) -> list[str]:
    extras = {"params": provider.params, "headers": provider.headers}
    sent = [f"{kind} {', '.join(names)}" for kind, names in extras.items() if names]  # the values may be secrets
    return [*sent, "asked on every search"] if provider.merge else sent


async def _check_ports(listening: Listening) -> str:
    problems = []
    for host, port, flag_prefix in (
        (listening.host, listening.port, "--"),
        (listening.admin_host, listening.admin_port, "--admin-"),
    ):
        try:
            (await asyncio.get_running_loop().create_server(asyncio.Protocol, host, port)).close()
        except OSError as error:
            problems.append(cannot_listen(host, port, flag_prefix, error))
    if len(problems) == 2 and await _is_a_sidecar(listening.admin_host, listening.admin_port):
        raise Skipped("in use: a sidecar is running already")
    if problems:
        raise Fault("\n".join(problems))
    return f"{listening.port} and {listening.admin_port} are free"


async def _is_a_sidecar(host: str, port: int) -> bool:
    with suppress(aiohttp.ClientError, TimeoutError, ValueError):
        url = URL.build(scheme="http", host=host, port=port, path="/metrics")
        async with aiohttp.request("GET", url, timeout=aiohttp.ClientTimeout(2)) as response:
            return b"sidecar_active_requests" in await response.read()
    return False
