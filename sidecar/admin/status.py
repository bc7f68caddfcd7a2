"""The "Needs you" list: what keeps search from working, each with its fix."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from sidecar.config import Settings
from sidecar.services import Services
from sidecar.upstream import UpstreamError

UPSTREAM_WAIT_S = 3  # a page must open even while the model server hangs


@dataclass(frozen=True, slots=True)
class Need:
    text: str
    page: str = ""  # where it can be mended


async def needs(services: Services) -> list[Need]:
    settings = services.live.current
    await services.searcher.refresh(settings)
    found = [*_provider_needs(services, settings), *await _upstream_needs(services, settings)]
    if services.store.problem:
        found.insert(0, Need(f"The store has a problem: {services.store.problem}"))
    if settings.users.allow_user_keys and not settings.users.identified:
        found.append(Need("Personal keys are allowed, but users are not identified. Choose how.", "/users"))
    for model in services.upstream.refusing_models():
        if settings.grant(model).web_search:
            text = (
                f"The model {model} refuses tools, so it answers without searching. Turn on tool calling "
                "in the model server, or switch off its function calling."
            )
            found.append(Need(text, "/models"))
    return found


async def upstream_models(services: Services) -> tuple[list[str], str]:
    """The upstream's models, or why there are none."""
    try:
        async with asyncio.timeout(UPSTREAM_WAIT_S):
            return await services.upstream.models(), ""
    except (UpstreamError, TimeoutError) as error:
        return [], _upstream_trouble(error)


def _provider_needs(services: Services, settings: Settings) -> Iterator[Need]:
    if not settings.web_search.enabled:
        yield Need("Web search is switched off.", "/web-search")
        return
    if problem := services.pages.problem(settings):
        yield Need(problem, "/web-search")
    pinned = settings.web_search.tool
    if not any(provider.enabled for provider in settings.providers.values()):
        yield Need("No search provider is picked. Add one, or switch one on.", "/providers")
    elif pinned and not settings.providers[pinned].enabled:
        yield Need(f"The search tool is {pinned}, but that provider is switched off.", "/providers")
    for state in services.searcher.states(settings):
        provider = settings.providers[state.name]
        if not provider.enabled or not settings.web_search.may_use(state.name):
            continue
        if not provider.in_rotation:
            yield Need(f"The provider {state.name} has no key. Set one, or switch it off.", "/providers")
        elif state.reason:
            yield Need(f"The provider {state.name} is out of rotation: {state.reason}", "/providers")


async def _upstream_needs(services: Services, settings: Settings) -> list[Need]:
    try:
        async with asyncio.timeout(UPSTREAM_WAIT_S):
            checks_keys = await services.upstream.checks_keys()
    except (UpstreamError, TimeoutError) as error:
        return [Need(_upstream_trouble(error))]
    if settings.users.identify_by == "api_key" and not checks_keys:
        text = (
            "The upstream accepts any API key, so a key identifies nobody and all callers count as one user. "
            "Give the model server its own keys, or identify users by header."
        )
        return [Need(text, "/users")]
    return []


def _upstream_trouble(error: UpstreamError | TimeoutError) -> str:
    if isinstance(error, TimeoutError):
        return f"The upstream did not answer within {UPSTREAM_WAIT_S} seconds."
    if error.status in (401, 403):
        return "The upstream wants an API key. Set upstream_api_key."
    return f"The upstream cannot be used: {error}"
