"""Who may use the management port: whoever shows the admin token, with each call or once at sign-in."""

import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.admin.render import page
from sidecar.admin.replies import Refusal, read_form, wants_page
from sidecar.admin.session import Session, guard_forms, refuse_other_sites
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
        if _is_admin_token(request, token):
            return await handler(request)
    elif session := _SESSION.read(request):
        await guard_forms(request, session)
        return await handler(request)
    elif wants_page(request):
        raise web.HTTPSeeOther("/sign-in")
    raise Refusal(401, "Send the admin token as Authorization: Bearer <token>.")


@routes.get("/sign-in", name="sign_in")
async def sign_in_form(request: web.Request) -> web.Response:
    return page(request, "sign_in", error="")


@routes.post("/sign-in", name="sign_in")
async def sign_in(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    if not _is_admin_token(request, (await read_form(request)).get("token", "")):
        return page(request, "sign_in", status=401, error="That is not the admin token.")
    raise _SESSION.begin(request, secrets.token_hex(16), "/")


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    raise _SESSION.end("/sign-in")


def _is_admin_token(request: web.Request, token: str) -> bool:
    expected = request.app[SERVICES].store.admin_token
    return secrets.compare_digest(*(text.encode(errors="surrogatepass") for text in (token.strip(), expected)))
