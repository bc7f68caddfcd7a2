"""The user's own page and key route, on the proxy port."""

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from sidecar.admin.render import page
from sidecar.admin.replies import Refusal, json_reply, read_form, read_object
from sidecar.admin.session import guard_forms, refuse_other_sites
from sidecar.admin.visitor import LINK, PAGE, SESSION, key_holder, visitor
from sidecar.config import Settings
from sidecar.config.edits import MASK
from sidecar.services import SERVICES, Services

routes = web.RouteTableDef()


class PersonalKey(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    key: str = Field(max_length=512, pattern=r"^[!-~]*$")  # it must fit in a header


@routes.get("/settings")
async def show(request: web.Request) -> web.Response:
    if "link" in request.query:
        if not (user := LINK.subject(request, request.query["link"])):
            raise Refusal(403, "This link has expired or is incomplete. Ask the administrator for a new one.")
        raise SESSION.begin(request, user, PAGE)  # which also takes the token out of the address bar
    try:
        user = await visitor(request)
    except Refusal as refusal:
        if refusal.status != 401:
            raise
        return page(request, "user_sign_in", status=401, error="")
    await guard_forms(request, user)
    services = request.app[SERVICES]
    settings = services.live.current
    keys = await services.store.user_keys(user)
    return page(
        request,
        "user",
        user=user,
        users=settings.users,
        # A stored key stays listed, so that its owner can always remove it.
        providers=sorted({*_open_providers(settings), *keys}),
        failures={name: stored.failure for name, stored in keys.items()},
        mask=MASK,
        signed_in=bool(SESSION.read(request)),
    )


@routes.post("/settings")
async def save(request: web.Request) -> web.Response:
    user = await visitor(request)
    await guard_forms(request, user)
    form = await read_form(request)
    if (key := PersonalKey(key=form.get("key", "")).key) != MASK:
        await _store_key(request.app[SERVICES], user, form.get("provider", ""), key)
    raise web.HTTPSeeOther(f"{PAGE}?saved")


@routes.put("/keys/{provider}")
async def put_key(request: web.Request) -> web.Response:
    # No form token is needed: a browser sends another site's PUT only after a preflight, which is refused.
    user = await visitor(request)
    provider = request.match_info["provider"]
    key = PersonalKey.model_validate(await read_object(request)).key
    await _store_key(request.app[SERVICES], user, provider, key)
    return json_reply({"provider": provider, "has_key": bool(key)})


@routes.post("/sign-in")
async def sign_in(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    try:
        user = await key_holder(request, (await read_form(request)).get("token", "").strip())
    except Refusal as refusal:
        return page(request, "user_sign_in", status=refusal.status, error=str(refusal))
    raise SESSION.begin(request, user, PAGE)


@routes.post("/sign-out")
async def sign_out(request: web.Request) -> web.Response:
    refuse_other_sites(request)
    raise SESSION.end(PAGE)


def _open_providers(settings: Settings) -> list[str]:
    """Those for which a user may bring a key."""
    if not settings.users.allow_user_keys:
        return []
    return [name for name, provider in settings.providers.items() if provider.enabled and provider.hosted]


async def _store_key(services: Services, user: str, provider: str, key: str) -> None:
    settings = services.live.current
    if key:  # removing one is always allowed, even while its provider is gone
        if not settings.users.allow_user_keys:
            raise Refusal(403, "The administrator has not allowed personal keys.")
        if provider not in _open_providers(settings):
            choices = ", ".join(_open_providers(settings)) or "none"
            raise Refusal(404, f"{provider} takes no personal key. Providers that do: {choices}.")
        if MASK in key:
            raise Refusal(400, "Clear the field before you paste the new key.")
    await services.store.set_user_key(user, provider, key)
