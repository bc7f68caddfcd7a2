"""The one list of what is wrong, for the start-up text, `sidecar doctor` and "Needs you"."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

import aiohttp

from sidecar.config import Settings
from sidecar.config.loader import key_variable
from sidecar.services import Services
from sidecar.upstream import Upstream, UpstreamError

UPSTREAM_WAIT_S = 3  # a page must open even while the model server hangs
KEY_FIX = "set upstream_api_key to a key that the model server accepts"


@dataclass(frozen=True, slots=True)
class Problem:
    subject: str  # as `doctor` names its check
    cause: str
    fix: str
    page: str = ""  # the admin page where it can be fixed
    shell_fix: str = ""  # the fix with flags and variables, where there is one

    @property
    def text(self) -> str:
        """For the pages and the API."""
        return " ".join(sentence(part) for part in (self.cause, self.fix) if part)

    @property
    def line(self) -> str:
        """For a terminal."""
        return f"{self.cause}: {self.shell_fix or self.fix}"


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].removesuffix('.')}."


async def diagnose(services: Services) -> list[Problem]:
    """Everything. It asks the store and the model server, so it is never out of date."""
    settings = services.live.current
    await services.retriever.searcher.refresh(settings)
    return [*known_problems(services), *await _upstream_problems(services.upstream, settings)]


def known_problems(services: Services) -> list[Problem]:
    """What this process can tell without asking anyone."""
    settings = services.live.current
    if not services.live.loaded:
        cause = "nothing is searched until the admin's edits can be read from the store"
        return [*store_problems(services), Problem("search", cause, "bring the store back")]
    problems = [*store_problems(services), *settings_problems(settings), *_edit_problems(services)]
    if settings.web_search.enabled:
        problems += [*_provider_problems(services), *_page_problems(services), *_model_problems(services)]
    return problems


def settings_problems(settings: Settings) -> Iterator[Problem]:
    search, users = settings.web_search, settings.users
    if not search.enabled:
        cause = "web search is switched off, so requests are only relayed"
        yield Problem("search", cause, "switch it on", "/web-search", "set web_search.enabled to true")
        return
    if not any(provider.enabled for provider in settings.providers.values()):
        cause = "no search provider is picked, so requests are only relayed"
        flags = "pass --search with a SearXNG's URL, or --search tavily (needs no key)"
        yield Problem("search", cause, "add one, or switch one on", "/providers", flags)
    elif search.tool and not settings.providers[search.tool].enabled:
        cause = f"web_search.tool pins the provider {search.tool}, which is switched off"
        yield Problem("search", cause, "switch it on, or choose another search tool", "/providers")
    for name, provider in settings.providers.items():
        # Where users bring their own keys, a provider needs no shared one.
        if provider.enabled and search.may_use(name) and not provider.in_rotation and not users.bring_keys:
            cause = f"the provider {name} has no key"
            flags = f"set {key_variable(provider.type)} and pass --search {provider.type}, or give it a key in the file"
            yield Problem(f"provider {name}", cause, "set one, or switch it off", f"/providers#provider-{name}", flags)
    if users.allow_user_keys and not users.identified:
        cause = "personal keys are allowed, but users are not identified"
        yield Problem("users", cause, "choose how to identify them", "/users", "set users.identify_by")


async def list_models(upstream: Upstream, settings: Settings) -> tuple[list[str], Problem | None]:
    """The model server's models, or why there are none."""
    try:
        async with asyncio.timeout(UPSTREAM_WAIT_S):
            models = await upstream.models()
    except (UpstreamError, TimeoutError) as error:
        return [], upstream_problem(error, settings)
    if not models:
        return [], Problem("upstream", "the model server lists no models", "load one, such as with `ollama pull`")
    return models, None


def upstream_problem(error: UpstreamError | TimeoutError, settings: Settings) -> Problem:
    check_log = "it may still be loading its model, so look in its log"
    if isinstance(error, TimeoutError):
        return Problem("upstream", f"the model server did not answer within {UPSTREAM_WAIT_S} seconds", check_log)
    if error.status in (401, 403):
        cause = "refuses upstream_api_key" if settings.upstream_api_key else "wants an API key"
        return Problem("upstream", f"the model server {cause} for the sidecar's own calls", KEY_FIX, "/models#upstream")
    cause = "the model server cannot be reached"
    if isinstance(error.__cause__, aiohttp.ClientConnectorCertificateError):
        cause += ": its certificate is not trusted"
        fix = "set SSL_CERT_FILE to its CA's file, and use the certified name"
    elif isinstance(error.__cause__, aiohttp.ClientSSLError):
        cause, fix = f"{cause}: it may not speak TLS", "write http:// in place of https://"
    elif error.status is None:
        fix = (
            f"check that the model server runs at {settings.upstream}. It is called directly, "
            "never through HTTPS_PROXY; in a container, 127.0.0.1 is the container itself"
        )
    else:
        wrong_root = "point --upstream at the server's root, under which /v1/models answers"
        cause, fix = str(error).removesuffix("."), check_log if error.status >= 429 else wrong_root
    return Problem("upstream", cause, fix)


def store_problems(services: Services) -> Iterator[Problem]:
    if cause := services.store.problem:
        fix = "check store.url and the database, or with SQLite the data folder's disk"
        yield Problem("store", f"the store has a problem: {cause}", fix)


def _edit_problems(services: Services) -> Iterator[Problem]:
    if keys := list(dict.fromkeys(edit.key for edit in services.live.set_aside)):
        named = ", ".join(keys[:3]) + (f" and {len(keys) - 3} more" if keys[3:] else "")
        cause = f"edits that do not fit this configuration are set aside ({named})"
        fix = "bring back the configuration that they were made for, or discard them on the Overview page"
        yield Problem("edits", cause, fix, "/#set-aside")


def _provider_problems(services: Services) -> Iterator[Problem]:
    settings = services.live.current
    for state in services.retriever.searcher.states(settings):
        name, provider = state.name, settings.providers[state.name]
        if state.reason and provider.in_rotation and (provider.merge or settings.web_search.may_use(name)):
            cause, _, fix = state.reason.partition(": ")
            cause = f"the provider {name} is {'failing' if state.state == 'failing' else 'out of rotation'}: {cause}"
            fix = fix or "press Test on the Providers page to try it again"
            yield Problem(f"provider {name}", cause, fix, f"/providers#provider-{name}")


def _page_problems(services: Services) -> Iterator[Problem]:
    if problem := services.retriever.problem(services.live.current):
        cause, _, fix = problem.partition(". ")
        yield Problem("pages", cause, fix, "/web-search")


def _model_problems(services: Services) -> Iterator[Problem]:
    for model in services.profiles.refusing_models():
        if services.live.current.grant(model).web_search:
            cause = f"the model {model} refuses tools, so it answers without searching"
            fix = "turn on tool calling in the model server, or set its function calling to prompt"
            yield Problem(f"model {model}", cause, fix, "/models")


async def _upstream_problems(upstream: Upstream, settings: Settings) -> list[Problem]:
    _, problem = await list_models(upstream, settings)
    return [problem] if problem else await key_problems(upstream, settings)


async def key_problems(upstream: Upstream, settings: Settings) -> list[Problem]:
    """llama.cpp lists its models to anyone, so a list says nothing of keys."""
    try:
        async with asyncio.timeout(UPSTREAM_WAIT_S):
            if not await upstream.accepts(settings.upstream_api_key.get_secret_value()):
                raise UpstreamError("refused", 401)
            if settings.users.identify_by != "api_key" or await upstream.checks_keys():
                return []
    except (UpstreamError, TimeoutError) as error:
        return [upstream_problem(error, settings)]
    cause = "the model server accepts any API key, so a key identifies nobody and all callers count as one user"
    return [Problem("users", cause, "give the model server its own keys, or identify users by header", "/users")]
