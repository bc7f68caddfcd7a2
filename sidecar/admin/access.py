"""Who may use the management port: whoever shows the admin token, with each call or once at sign-in.

Browsers send a cookie to every port of its host, so other servers there can see ours. The pages' script therefore
keeps a random `browser_key` in storage that only our own origin can read. A sign-in that began with such a key changes
nothing without it.
"""

import re
import secrets
from hashlib import sha256

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec.structs import replace
from yarl import URL

from sidecar.admin.draft import Draft
from sidecar.admin.render import page
from sidecar.admin.replies import AdminError, read_form, wants_page
from sidecar.admin.session import Session, came_from_our_form, guard_forms, refuse_other_sites
from sidecar.admin.throttle import THROTTLE
from sidecar.services import SERVICES

_SESSION = Session("sidecar_admin", 12 * 3600, "/")
_OPEN_ROUTES = {"healthz", "readyz", "metrics", "static", "sign_in"}
_MAX_WANTED_CHARS = 2000

routes = web.RouteTableDef()


@web.middleware
async def admins_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.match_info.route.name in _OPEN_ROUTES:
        return await handler(request)

    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        if await _is_admin_token(request, token):
            return await handler(request)
    elif (session := await _SESSION.read(request)) and await _is_same_browser(request, session):
        try:
            await guard_forms(request, session)
        except AdminError as refusal:  # as when the admin has signed in again in another tab
            refusal.back = await _way_back(request)
            raise
        return await handler(request)
    elif wants_page(request):
        raise web.HTTPSeeOther(await _way_back(request, "/sign-in") or _sign_in_address(request))
    raise AdminError(401, "Send the admin token as Authorization: Bearer <token>.")


@routes.get("/sign-in", name="sign_in")
async def sign_in_form(request: web.Request) -> web.Response:
    return _sign_in_page(request)


@routes.post("/sign-in", name="sign_in")
async def sign_in(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    form = await read_form(request)
    if not await _is_admin_token(request, form.get("token", "")):
        return _sign_in_page(request, status=401, error="That is not the admin token.")
    draft = Draft.in_address(request)
    session = f"{secrets.token_hex(16)} {_key_digest(form)}".strip()
    raise _SESSION.begin(request, session, draft.url(request) if draft.result else _wanted_page(request))


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    raise await _SESSION.end(request, "/sign-in")


def _sign_in_page(request: web.Request, status: int = 200, error: str = "") -> web.Response:
    return page(
        request,
        "sign_in",
        status=status,
        error=error,
        draft=Draft.in_address(request),
        action=request.rel_url.raw_path_qs,
    )


def _sign_in_address(request: web.Request) -> URL:
    wanted = request.rel_url.raw_path_qs
    remember = request.method == "GET" and wanted != "/" and len(wanted) <= _MAX_WANTED_CHARS
    return URL("/sign-in").with_query({"next": wanted} if remember else {})


def _wanted_page(request: web.Request) -> str:
    """Only a path of our own: a link to the sign-in must not lead to another site."""
    wanted = request.query.get("next", "")
    return wanted if re.fullmatch(r"/[a-z][!-\[\]-~]*", wanted) else "/"


async def _is_same_browser(request: web.Request, session: str) -> bool:
    _, _, expected = session.partition(" ")
    if not expected or request.method in ("GET", "HEAD"):
        return True
    return secrets.compare_digest(_key_digest(await read_form(request)), expected)


def _key_digest(form: dict[str, str]) -> str:
    key = form.get("browser_key", "")
    return key and sha256(key.encode(errors="replace")).hexdigest()[:32]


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
