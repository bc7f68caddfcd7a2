"""Who is at the user's page. A name alone is never enough: the upstream must have accepted its owner."""

import asyncio
import difflib
from collections.abc import Awaitable

from aiohttp import web
from yarl import URL

from sidecar.admin.replies import AdminError
from sidecar.admin.session import Session, Ticket
from sidecar.diagnostics import UPSTREAM_WAIT_S
from sidecar.server.identity import client_key, identify, user_for_key
from sidecar.services import SERVICES, Services
from sidecar.store import StoreDown
from sidecar.upstream import UpstreamError

PREFIX = "/_sidecar"
PAGE = f"{PREFIX}/settings"
LINK = Ticket("link", 24 * 3600)
SESSION = Session("sidecar_user", 3600, PREFIX)


async def visitor(request: web.Request) -> str:
    """The user whom a sign-in, a link or this request's own headers prove."""
    named = await _named_user(request)
    signed_in = await SESSION.read(request)
    # On a shared browser, the front end's word on who is there now beats an earlier sign-in.
    if signed_in and named in ("", signed_in):
        return signed_in
    return await key_holder(request, client_key(request))


async def key_holder(request: web.Request, key: str) -> str:
    services = request.app[SERVICES]
    user = await _named_user(request)
    if not user and services.live.current.users.identify_by == "header":
        raise AdminError(403, "Open this page through your chat front end, or ask the administrator for a link.")
    if not user and not await _ask(services.upstream.checks_keys()):
        raise AdminError(403, "The model server accepts any API key, so a key cannot tell who you are.")
    if not (user or key) or not key.isprintable() or not await _ask(services.upstream.accepts(key)):
        raise AdminError(401, "An API key that the model server accepts is needed.")
    return user or user_for_key(key)


async def make_link(request: web.Request, user: str) -> tuple[str, str]:
    """The link's path, and a warning if the name may be mistyped.

    A link's holder shows no API key. So where the upstream checks keys, the user must have searched before.
    """
    services = request.app[SERVICES]
    _require_users(services)
    warning = ""
    if not await _has_searched(services, user):
        warning = f"The audit log has no search by “{user}”. Check the name, or have them search once first."
        if await _ask(services.upstream.checks_keys()):
            raise AdminError(404, warning)
    return str(URL(PAGE).with_query(link=LINK.issue(request, user))), warning


async def end_links(request: web.Request, user: str) -> str:
    """Ends the user's links, and the sign-ins that they have begun. Gives a warning if the name may be mistyped."""
    _require_name(user)
    for ticket in (LINK, SESSION):
        await ticket.end_all(request, user)
    return await unknown_user(request.app[SERVICES], user)


async def unknown_user(services: Services, user: str) -> str:
    """A warning, with the likely name, if no request of this user's is on record."""
    try:
        known = await services.store.names("user")
    except StoreDown:
        return ""
    if user in known:
        return ""
    by_spelling = {name.casefold(): name for name in sorted(known)}
    typed = user.casefold()
    alike = [spelling for spelling in by_spelling if typed in spelling]
    alike = alike or await asyncio.to_thread(difflib.get_close_matches, typed, list(by_spelling))
    hint = f"Did you mean “{by_spelling[alike[0]]}”?" if alike else "Check the name."
    return f"No request by “{user}” is on record. {hint}"


async def _has_searched(services: Services, user: str) -> bool:
    _require_name(user)
    events, _ = await services.store.audit(limit=1, user=user)
    return bool(events)


def _require_name(user: str) -> None:
    if not user:
        raise AdminError(400, "Name the user.")


async def _named_user(request: web.Request) -> str:
    services = request.app[SERVICES]
    _require_users(services)
    return (await identify(request, services.live.current, services.upstream)).user


def _require_users(services: Services) -> None:
    if not services.live.current.users.identified:
        raise AdminError(403, "This server does not identify users, so there are no personal settings.")


async def _ask(question: Awaitable[bool]) -> bool:
    try:
        return await asyncio.wait_for(question, UPSTREAM_WAIT_S)
    except (UpstreamError, TimeoutError):
        raise AdminError(502, "The model server cannot be reached to check the user. Try again shortly.") from None
