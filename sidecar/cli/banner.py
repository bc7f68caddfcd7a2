"""What `serve` says at start-up: where to point a client, which providers are on, and what is missing."""

import asyncio
import os

from yarl import URL

from sidecar.cli.terminal import say
from sidecar.config import Provider, Settings
from sidecar.config.loader import key_variable
from sidecar.services import Services
from sidecar.upstream import Upstream, UpstreamError, is_loopback

UPSTREAM_RETRY_S = 5


def show(services: Services, url: URL, admin_url: URL, grace_period: float) -> None:
    settings = services.live.current
    token = "SIDECAR_ADMIN_TOKEN" if os.environ.get("SIDECAR_ADMIN_TOKEN") else services.data_dir / "admin_token"
    on = [describe(name, provider) for name, provider in settings.providers.items() if provider.in_rotation]
    _row("Clients", f"{url}/v1")
    _row("Admin", f"{admin_url}/ (the token is in {token})")
    _row("Upstream", settings.upstream)
    _row("Search", ", ".join(on) or "none")
    _row("Stopping", f"on SIGTERM or Ctrl-C, running answers get {grace_period:g} s to finish")
    for need in [*needs(settings), services.pages.problem(settings), services.store.problem]:
        if need:
            _row("Needs you", need, "yellow")


async def warn_if_open(upstream: Upstream, url: URL) -> None:
    """Runs beside the server, since the upstream may take minutes to load its model."""
    if is_loopback(url.host or ""):
        return
    risk = "anyone who can reach this port can use the model and spend your searches"
    waiting = False
    while True:
        try:
            if not await upstream.checks_keys():
                _row("Warning", f"listening beyond loopback, and the upstream checks no key: {risk}", "red")
            return
        except UpstreamError:
            if not waiting:
                _row("Warning", f"listening beyond loopback: unless the upstream checks keys, {risk}", "yellow")
            waiting = True
            await asyncio.sleep(UPSTREAM_RETRY_S)


def describe(name: str, provider: Provider) -> str:
    if provider.keyless and not provider.key:
        return f"{name} (keyless mode; set {key_variable(provider.type)} for higher limits)"
    return name if provider.hosted else f"{name} ({URL(provider.url).with_user(None)})"


def needs(settings: Settings) -> list[str]:
    keys = [f"{name} has no key: {fix}" for name, fix in missing_keys(settings).items()]
    return [need for need in [*keys, why_no_search(settings)] if need]


def missing_keys(settings: Settings) -> dict[str, str]:
    """Each enabled provider that lacks its key, with the fix."""
    if settings.users.bring_keys:
        return {}
    return {
        name: f"set {key_variable(provider.type)} and pass --search {provider.type}, "
        "or give it a key in the config file or the admin pages"
        for name, provider in settings.providers.items()
        if provider.enabled and not provider.in_rotation
    }


def why_no_search(settings: Settings) -> str:
    if settings.can_search:
        return ""
    if not settings.web_search.enabled:
        fix = "search is switched off; set web_search.enabled to true"
    elif settings.web_search.tool:
        fix = f"web_search.tool pins {settings.web_search.tool}, which is not in rotation"
    else:
        fix = "no search provider is on; pass --search with a SearXNG's URL, or --search tavily (needs no key)"
    return f"{fix}. Until then, requests are only relayed."


def _row(label: str, text: str, colour: str | None = None) -> None:
    say(f"{label:<10}", nl=False, bold=True, fg=colour)
    say(text)
