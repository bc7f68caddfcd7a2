"""`sidecar doctor`: what goes wrong on a first day, each with its fix."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from yarl import URL

from sidecar.cli import banner
from sidecar.cli.options import Listening, Setup
from sidecar.cli.report import Fault, Report, Skipped
from sidecar.cli.search import OPERATOR, open_searcher, summary
from sidecar.cli.serve import cannot_listen
from sidecar.cli.terminal import say
from sidecar.cli.toolcheck import KEY_FIX, check_tool_calling
from sidecar.config import Settings, StoreSettings
from sidecar.config.loader import ConfigError
from sidecar.retrieval.searcher import Searcher
from sidecar.store import StoreError
from sidecar.types import LookupFailed
from sidecar.upstream import Upstream, UpstreamError

MAX_MODELS = 10  # each check may load a model, or cost money


async def examine(setup: Setup, listening: Listening, models: Sequence[str], patience: float) -> bool:
    report = Report(patience)
    async with AsyncExitStack() as stack:
        checkup = _Checkup(setup, stack)
        configured = await report.check("settings", checkup.read_settings())
        await report.check("ports", _check_ports(listening))
        if configured:
            await checkup.check_search(report)
            await checkup.check_models(report, models)
    return report.conclude()


class _Checkup:
    """Each check leaves here what the later ones need."""

    _settings: Settings
    _searcher: Searcher
    _listed: list[str]

    def __init__(self, setup: Setup, stack: AsyncExitStack) -> None:
        self._setup = setup
        self._stack = stack

    async def read_settings(self) -> str:
        try:
            self._settings = self._setup.settings()
        except ConfigError as error:
            raise Fault("\n".join(["they have mistakes", *error.problems])) from None
        return str(self._setup.config or "from flags and variables")

    async def check_search(self, report: Report) -> None:
        if not await report.check("store", self._check_store()):
            # The providers can still be tested, on a store of no consequence.
            scratch = Path(self._stack.enter_context(TemporaryDirectory()))
            await self._open(self._settings.model_copy(update={"store": StoreSettings()}), scratch)
        await report.check("search", self._check_switches())
        for name in self._settings.providers:
            await report.check(f"provider {name}", self._check_provider(name))

    async def check_models(self, report: Report, chosen: Sequence[str]) -> None:
        async with Upstream(self._settings.upstream, self._settings.upstream_api_key.get_secret_value) as upstream:
            listed = await report.check("upstream", self._check_upstream(upstream))
            for model in chosen or (self._listed[:MAX_MODELS] if listed else []):
                await report.check(f"model {model}", check_tool_calling(upstream, self._settings, model))
            if listed and not chosen and (more := self._listed[MAX_MODELS:]):
                say(f"{len(more)} more were not checked; name the models that you use with --model")

    async def _open(self, configured: Settings, data_dir: Path | None) -> str:
        opened = await self._stack.enter_async_context(open_searcher(configured, data_dir))
        self._searcher, store, self._settings = opened
        return store.problem

    async def _check_store(self) -> str:
        try:
            problem = await self._open(self._settings, self._setup.data_dir)
        except StoreError as error:
            raise Fault(str(error)) from None
        if problem:
            raise Fault(problem, "check store.url, and that the database runs and takes connections")
        return "can be reached"

    async def _check_switches(self) -> str:
        if problem := banner.why_no_search(self._settings):
            raise Fault(problem)
        return "is on"

    async def _check_provider(self, name: str) -> str:
        provider = self._settings.providers[name]
        if not provider.enabled:
            raise Skipped("it is not enabled")
        if fix := banner.missing_keys(self._settings).get(name):
            raise Fault("it has no key", fix)
        if not provider.in_rotation:
            raise Skipped("it runs only on users' own keys")
        try:
            findings = await self._searcher.test(name, OPERATOR, self._settings)
        except LookupFailed as error:
            raise Fault(str(error).removeprefix(f"{name}: ")) from None
        if not findings.results:
            return "it answers, but with no results; look at its engines and at the domain lists"
        return summary(findings)

    async def _check_upstream(self, upstream: Upstream) -> str:
        address = self._settings.upstream
        try:
            self._listed = await upstream.models()
        except UpstreamError as error:
            raise Fault(str(error), _upstream_fix(error, address)) from None
        if not self._listed:
            raise Fault(f"{address} lists no models", "load one, such as with `ollama pull`")
        return f"{address} lists {len(self._listed)} model{'s' * (len(self._listed) != 1)}"


def _upstream_fix(error: UpstreamError, address: str) -> str:
    cause = error.__cause__
    if error.status in (401, 403):
        return KEY_FIX
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted: set SSL_CERT_FILE to its CA's file, and use the certified name"
    if isinstance(cause, aiohttp.ClientSSLError):
        return "it may not speak TLS: write http:// in place of https://"
    if error.status is None:
        return (
            f"check that the model server runs at {address}. It is dialled directly, "
            "never through HTTPS_PROXY; in a container, 127.0.0.1 is the container itself"
        )
    if error.status >= 500:
        return "the server may still be loading its model; look in its log"
    return "point --upstream at the server's root, under which /v1/models answers"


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
