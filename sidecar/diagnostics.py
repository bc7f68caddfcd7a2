"""The one list of what is wrong, for the start-up text, `sidecar doctor`, "Needs you" and Try it."""

import asyncio
import re
from collections.abc import Iterator

import aiohttp
from msgspec import Struct

from sidecar.config import Settings
from sidecar.config.loader import key_variable
from sidecar.engine.sizes import EvidenceSize, evidence_size
from sidecar.engine.strategies import Strategy, for_model
from sidecar.protocols.results import Rejected, RoundResult
from sidecar.retrieval.errors import SearchFailed
from sidecar.services import Services
from sidecar.types import LookupFailed
from sidecar.upstream import Upstream, UpstreamError
from sidecar.upstream.errors import error_text
from sidecar.upstream.restrictions import ModelUse

UPSTREAM_WAIT_S = 3  # a page must open even while the model server hangs
_KEY_FIX = "set upstream_api_key to a key that the model server accepts"
_KEY_PAGE = "/models#upstream"
_CHECK_LOG = "it may still be loading its model, so look in its log"
_WRONG_ROOT = "point --upstream at the server's root, under which /v1/models answers"


class Problem(Struct, frozen=True):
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


class ModelFacts(Struct, frozen=True):
    strategy: Strategy
    context: str  # its size, and how that is known
    evidence: EvidenceSize

    @property
    def summary(self) -> str:
        strategy = f"strategy: {self.strategy.label}, since {self.strategy.explanation}"
        return f"{strategy}\ncontext: {self.context}\nevidence: {self.evidence}"


async def describe_model(services: Services, model: str) -> ModelFacts:
    """How an ordinary chat request for this model would search now."""
    settings = services.live.current
    grant = settings.grant(model)
    profile = await services.profiles.get(ModelUse(model, services.upstream.own_key))
    if grant.context_tokens:
        context = f"{grant.context_tokens} tokens, as context_tokens says"
    elif profile.context_tokens:
        known = "assumed until the model is loaded" if profile.context_guessed else "as the server says"
        context = f"{profile.context_tokens} tokens, {known}"
    else:
        context = "unknown, as the server does not say"
    size = evidence_size(settings.web_search, grant, profile, grant.context_tokens or profile.context_tokens)
    return ModelFacts(for_model(grant, profile), context, size)


def sentence(text: str) -> str:
    """A setting's name or a host keeps its spelling, also as the first word."""
    first = text[:1] if re.match(r"\w+[_.]\w", text) else text[:1].upper()
    return f"{first}{text[1:].removesuffix('.')}."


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
        problems += [*_provider_problems(services), *_page_problems(services)]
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
        cause = f"all searches go to the provider {search.tool} (web_search.tool), which is switched off"
        yield Problem("search", cause, "switch it on, or choose another search tool", "/providers")
    if _is_off_for_all(settings):
        cause = "the rule * turns web search off for every model, and no other rule turns it on"
        fix = "switch web search on in that rule, or add a rule for each model that may search"
        yield Problem("models", cause, fix, "/models")
    for name, provider in settings.providers.items():
        # Where users bring their own keys, a provider needs no shared one.
        if provider.enabled and search.may_use(name) and not provider.in_rotation and not users.bring_keys:
            cause = f"the provider {name} has no key"
            flags = f"set {key_variable(provider.type)} and pass --search {provider.type}, or give it a key in the file"
            yield Problem(f"provider {name}", cause, "set one, or switch it off", f"/providers#provider-{name}", flags)
    rates = (users.rate_limit, *users.limits.values())
    if users.identified and all(rate.startswith("0/") for rate in rates):
        cause = f"every user's limit is {users.rate_limit}, so nobody can search"
        yield Problem("users", cause, "raise it", "/users", "raise users.rate_limit")
    if users.allow_user_keys and not users.identified:
        cause = "personal keys are allowed, but users are not identified"
        yield Problem("users", cause, "choose how to identify them", "/users", "set users.identify_by")


def _is_off_for_all(settings: Settings) -> bool:
    return "*" in settings.models and not any(grant.web_search for grant in settings.models.values())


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
    if isinstance(error, TimeoutError):
        return silence_problem(UPSTREAM_WAIT_S)
    if error.status in (401, 403):
        cause = "refuses upstream_api_key" if settings.upstream_api_key else "wants an API key"
        return Problem("upstream", f"the model server {cause} for the sidecar's own calls", _KEY_FIX, _KEY_PAGE)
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
        cause, fix = str(error).removesuffix("."), _CHECK_LOG if error.status >= 429 else _WRONG_ROOT
    return Problem("upstream", cause, fix)


def silence_problem(seconds: float) -> Problem:
    return Problem("upstream", f"the model server did not answer within {seconds:g} seconds", _CHECK_LOG)


def reply_problem(result: RoundResult, content_type: str, settings: Settings) -> Problem:
    """Why the last round of a request of our own gave no answer."""
    if content_type == "text/html":
        return Problem("upstream", "the model server answered with a web page (HTML), not a completion", _WRONG_ROOT)
    if not isinstance(result, Rejected):
        if result.output.out_of_tokens:
            return Problem("upstream", "the model ran out of tokens before its answer", "give it a larger context")
        return Problem("upstream", "the model's answer was empty", "check its chat template, and the server's log")
    cause = f"the model server failed: {server_message(result, settings)}"
    if result.status in (401, 403):
        return Problem("upstream", cause, _KEY_FIX, _KEY_PAGE)
    if result.status in (404, 405) or 300 <= result.status < 400:
        return Problem("upstream", cause, f"check the model's name, or {_WRONG_ROOT}")
    if result.status == 429:
        return Problem("upstream", cause, "it is busy or its limit is spent, so ask again later")
    if 400 <= result.status < 500:
        return Problem("upstream", cause, "check the model's name, that it is a chat model, and that the prompt fits")
    return Problem("upstream", cause, "look in its log: it may be loading its model, or be out of memory")


def server_message(result: Rejected, settings: Settings) -> str:
    key = settings.upstream_api_key.get_secret_value()
    text = error_text(result.message.replace(key, "***") if key else result.message)  # some servers quote the key
    return text if result.status == 200 else f"HTTP {result.status}: {text or 'no message'}"


def with_cause(error: LookupFailed) -> str:
    """The admin may know what a model is not told: which provider failed, and why."""
    if isinstance(error, SearchFailed) and error.provider:
        return f"{error} ({error.provider}: {error.reason})"
    return str(error)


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


async def _upstream_problems(upstream: Upstream, settings: Settings) -> list[Problem]:
    models, problem = await list_models(upstream, settings)
    return [problem] if problem else [*_model_problems(models, settings), *await key_problems(upstream, settings)]


def _model_problems(models: list[str], settings: Settings) -> Iterator[Problem]:
    none_may_search = not any(settings.grant(model).web_search for model in models)
    if none_may_search and settings.web_search.enabled and not _is_off_for_all(settings):
        cause = "no model that the server lists may search, since no rule turns web search on for one"
        yield Problem("models", cause, "switch web search on for a model", "/models")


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
