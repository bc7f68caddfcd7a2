"""The user's own page and key route, on the proxy port."""

import re

from aiohttp import web
from msgspec import Struct
from pydantic import BaseModel, ConfigDict

from sidecar.admin.draft import Draft
from sidecar.admin.render import page
from sidecar.admin.replies import AdminError, json_reply, read_form, read_object
from sidecar.admin.session import guard_forms, refuse_other_sites
from sidecar.admin.settings_view import holds_mask
from sidecar.admin.visitor import LINK, PAGE, PREFIX, SESSION, key_holder, visitor
from sidecar.config import Settings
from sidecar.config.masks import MASK, RETYPE
from sidecar.retrieval.limits import user_usage
from sidecar.services import SERVICES, Services
from sidecar.store import UserKey

MAX_KEY_CHARS = 512

routes = web.RouteTableDef()


class PersonalKey(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: str


class KeyRow(Struct, frozen=True):
    provider: str
    saved: bool
    editable: bool
    unused: str  # why a key for this provider is not sent
    failure: str


@routes.get("/settings")
async def show(request: web.Request) -> web.Response:
    if "link" in request.query:
        if not (user := await LINK.holder(request, request.query["link"])):
            raise AdminError(403, "This link has ended or is incomplete. Ask the administrator for a new one.")
        raise SESSION.begin(request, user, PAGE)  # which also takes the token out of the address bar
    try:
        user = await visitor(request)
    except AdminError as refusal:
        if refusal.status != 401:
            raise
        return page(request, "user_sign_in", status=401, error="")
    await guard_forms(request, user)
    return await _page(request, user, message=Draft.in_address(request).message)


@routes.post("/settings")
async def save(request: web.Request) -> web.Response:
    try:
        user = await visitor(request)
    except AdminError as refusal:
        if refusal.status == 401:
            error = "Your sign-in has ended, so nothing was saved. Sign in, then enter the key again."
            return page(request, "user_sign_in", status=401, error=error)
        ended = "Your sign-in has ended, so nothing" if refusal.status == 403 else "Nothing"
        raise AdminError(refusal.status, f"{ended} was saved. {refusal}") from None
    await guard_forms(request, user)
    services, form = request.app[SERVICES], await read_form(request)
    provider, key = form.get("provider", ""), "" if "remove" in form else form.get("key", "").strip()
    if key == MASK or not (key or provider in await services.store.all_user_keys(user)):
        message = f"Nothing was changed: no new key for {provider} was typed."
    else:
        try:
            await _store_key(services, user, provider, key)
        except AdminError as refusal:
            return await _page(request, user, refusal.status, error=f"The key for {provider} was not saved: {refusal}")
        message = f"{'Saved' if key else 'Removed'} your key for {provider}."
    raise web.HTTPSeeOther(Draft(PAGE, message=message).url(request) or PAGE)


@routes.put("/keys/{provider}")
async def put_key(request: web.Request) -> web.Response:
    # No form token is needed: a browser sends another site's PUT only after a preflight, which is refused.
    user = await visitor(request)
    provider = request.match_info["provider"]
    key = PersonalKey.model_validate(await read_object(request)).key.strip()
    await _store_key(request.app[SERVICES], user, provider, key)
    return json_reply({"provider": provider, "has_key": bool(key)})


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    try:
        user = await key_holder(request, (await read_form(request)).get("token", "").strip())
    except AdminError as refusal:
        return page(request, "user_sign_in", status=refusal.status, error=str(refusal))
    raise SESSION.begin(request, user, PAGE)


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    raise await SESSION.end(request, f"{PREFIX}/signed-out")


@routes.get("/signed-out")
async def signed_out(request: web.Request) -> web.Response:
    by_key = request.app[SERVICES].live.current.users.identify_by == "api_key"
    return page(request, "user_signed_out", by_key=by_key)


async def _page(request: web.Request, user: str, status: int = 200, message: str = "", error: str = "") -> web.Response:
    services = request.app[SERVICES]
    settings = services.live.current
    keys, open_providers = await services.store.all_user_keys(user), _open_providers(settings)
    # A stored key stays listed, so that its owner can always remove it.
    names = sorted({*(name for name in open_providers if _is_asked(settings, name)), *keys})
    rows = [
        KeyRow(name, bool(key), name in open_providers, _why_unused(settings, name, key), key.failure if key else "")
        for name in names
        for key in [keys.get(name)]
    ]
    return page(
        request,
        "user",
        status=status,
        message=message,
        error=error,
        user=user,
        users=settings.users,
        usage=await user_usage(services.store, user, settings),
        rows=rows,
        mask=MASK,
        signed_in=bool(await SESSION.read(request)),
    )


def _open_providers(settings: Settings) -> list[str]:
    """Those for which a user may bring a key."""
    if not settings.users.allow_user_keys:
        return []
    return [name for name, provider in settings.providers.items() if provider.enabled and provider.takes_key]


def _is_asked(settings: Settings, name: str) -> bool:
    return settings.providers[name].merge or settings.web_search.may_use(name)


def _why_unused(settings: Settings, name: str, key: UserKey | None) -> str:
    if name not in settings.providers:
        return "this provider has been removed."
    if not settings.users.allow_user_keys:
        return "personal keys are switched off."
    if not (settings.providers[name].enabled and settings.web_search.enabled):
        return "this provider is switched off."
    if key and key.stale:
        return "the provider's address has changed since you saved the key. Enter it again to send it there."
    if not _is_asked(settings, name):
        return f"all searches go to {settings.web_search.tool}."
    return ""


async def _store_key(services: Services, user: str, provider: str, key: str) -> None:
    settings = services.live.current
    if key:  # removing one is always allowed, even while its provider is gone
        if not settings.users.allow_user_keys:
            raise AdminError(403, "the administrator has not allowed personal keys.")
        if provider not in _open_providers(settings):
            choices = ", ".join(_open_providers(settings)) or "none"
            raise AdminError(404, f"{provider} takes no personal key. Providers that do: {choices}.")
        if problem := _key_problem(key):
            raise AdminError(400, f"{problem}.", {"key": problem})
    await services.store.set_user_key(user, provider, key)


def _key_problem(key: str) -> str:
    """It must fit in a header."""
    if len(key) > MAX_KEY_CHARS:
        return f"a key has at most {MAX_KEY_CHARS} characters, and this has {len(key)}"
    if odd := re.search(r"[^!-~]", key):
        what = "a space or a line break" if odd[0].isspace() else f"“{odd[0]}”"
        return f"it has {what} at character {odd.start() + 1}, which no key has. Paste the key alone"
    return RETYPE if holds_mask(key) else ""
