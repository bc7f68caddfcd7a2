"""What `serve` says at start-up: where to point a client, which providers are on, and what is missing."""

import asyncio
import os
from contextlib import suppress

from yarl import URL

from sidecar.cli.terminal import say
from sidecar.config import Provider
from sidecar.config.loader import key_variable
from sidecar.diagnostics import known_problems
from sidecar.server.mcp.endpoint import MCP_PATH
from sidecar.services import Services
from sidecar.upstream import Upstream, UpstreamError, is_loopback

UPSTREAM_RETRY_S = 5
READS_PAGES = "search results and URLs that users paste are fetched from here (web_search.read_pages: false stops it)"


def show(services: Services, url: URL, admin_url: URL, grace_period: float) -> None:
    settings = services.live.current
    token = "SIDECAR_ADMIN_TOKEN" if os.environ.get("SIDECAR_ADMIN_TOKEN") else services.data_dir / "admin_token"
    on = [describe(name, provider) for name, provider in settings.providers.items() if provider.in_rotation]
    _row("Clients", f"{url}/v1")
    if settings.mcp:
        _row("MCP", f"{url}{MCP_PATH}")
    _row("Admin", f"{admin_url}/ (the token is in {token})")
    _row("Upstream", settings.upstream)
    _row("Search", ", ".join(on) or "none")
    _row("Pages", READS_PAGES if settings.web_search.read_pages else "none are opened")
    _row("Stopping", f"on SIGTERM or Ctrl-C, running answers get {grace_period:g} s to finish")
    for problem in known_problems(services):
        _row("Needs you", problem.line, "yellow")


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
    return name if provider.hosted else f"{name} ({URL(provider.url).with_user(None).with_query(None)})"


def _row(label: str, text: str, colour: str | None = None) -> None:
    with suppress(OSError):  # a full disk under the output must not stop the server
        say(f"{label:<10}", nl=False, bold=True, fg=colour)
        say(text)
