"""Who may use the management port: whoever shows the admin token, with each call or once at sign-in."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace

from sidecar.admin.draft import Draft
from sidecar.admin.render import page
from sidecar.admin.replies import AdminError, read_form, wants_page
from sidecar.admin.session import Session, came_from_our_form, guard_forms, refuse_other_sites
from sidecar.admin.throttle import THROTTLE
from sidecar.services import SERVICES

_SESSION = Session("sidecar_admin", 12 * 3600, "/")
_OPEN_ROUTES = {"healthz", "readyz", "metrics", "static", "sign_in"}

routes = web.RouteTableDef()


@web.middleware
async def admins_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.route.name in _OPEN_ROUTES:
        return await handler(request)

    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        if await _is_admin_token(request, token):
            return await handler(request)
    elif session := await _SESSION.read(request):
        try:
            await guard_forms(request, session)
        except AdminError as refusal:  # as when the admin has signed in again in another tab
            refusal.back = await _way_back(request)
            raise
        return await handler(request)
    elif wants_page(request):
        raise web.HTTPSeeOther(await _way_back(request, "/sign-in") or "/sign-in")
    raise AdminError(401, "Send the admin token as Authorization: Bearer <token>.")


@routes.get("/sign-in", name="sign_in")
async def sign_in_form(request: web.Request) -> web.Response:
    return _sign_in_page(request)


@routes.post("/sign-in", name="sign_in")
async def sign_in(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    if not await _is_admin_token(request, (await read_form(request)).get("token", "")):
        return _sign_in_page(request, status=401, error="That is not the admin token.")
    draft = Draft.in_address(request)
    raise _SESSION.begin(request, secrets.token_hex(16), draft.url(request) if draft.result else "/")


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    raise await _SESSION.end(request, "/sign-in")


def _sign_in_page(request: web.Request, status: int = 200, error: str = "") -> web.Response:
    return page(request, "sign_in", status=status, error=error, draft=Draft.in_address(request), action=request.path_qs)


async def _way_back(request: web.Request, path: str = "") -> str:
    """For a form whose sign-in has ended: an address that leads back to its page, with what was typed."""
    if request.method != "POST" or request.path == "/sign-out" or not await came_from_our_form(request):
        return ""
    draft = replace(await Draft.posted(request), result={"interrupted": True})
    return draft.url(request, path) or replace(draft, typed={}).url(request, path)


async def _is_admin_token(request: web.Request, token: str) -> bool:
    throttle, address = request.app[THROTTLE], request.remote or ""
    await throttle.wait_for_turn(address)
    given, expected = (
        text.encode(errors="surrogatepass") for text in (token.strip(), request.app[SERVICES].store.admin_token)
    )
    if not (right := secrets.compare_digest(given, expected)):
        throttle.note_wrong(address, given)
    return right
