"""The Users page: identity, limits, who has searched, and links to their own page."""

from aiohttp import web
from yarl import URL

from sidecar.admin.pages.form import Form
from sidecar.admin.replies import AdminError
from sidecar.admin.usage import MAX_USERS, list_users
from sidecar.admin.visitor import LINK, end_links, make_link, unknown_user
from sidecar.config.fields import http_url
from sidecar.services import SERVICES, Services
from sidecar.store import StoreDown

routes = web.RouteTableDef()


@routes.get("/users")
@routes.post("/users")
async def users(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        await form.save(form.changes())
    return await _page(request.app[SERVICES], form)


@routes.post("/users/limit")
async def limit(request: web.Request) -> web.Response:
    form = await Form.of(request)
    user, rate = form.given("limited"), form.given("rate")
    form.finish_if_added(("users", "limits", user), rate, f"The limit of {user} is {rate}.")
    if not user:
        form.refuse("limited", "name the user")
    elif user in form.live.current.users.limits:
        form.refuse("limited", f"“{user}” has a limit already: change it above")
    else:
        warning = await unknown_user(request.app[SERVICES], user)
        await form.save({"users": {"limits": {user: rate}}}, f"The limit of {user} is now {rate}.", warning)
    form.problems = {"rate" if key.startswith("users.") else key: text for key, text in form.problems.items()}
    return await _page(request.app[SERVICES], form)


@routes.post("/users/link")
async def link(request: web.Request) -> web.Response:
    form = await Form.of(request)
    with form.catching("address"):
        origin = _proxy_origin(request, form.given("address"))
        with form.catching("user"):
            path, warning = await make_link(request, form.given("user"))
            form.finish(anchor="link", user=form.given("user"), address=origin, link=origin + path, warning=warning)
    return await _page(request.app[SERVICES], form)


@routes.post("/users/end-links")
async def end(request: web.Request) -> web.Response:
    form = await Form.of(request)
    with form.catching("user"):
        user = form.given("user")
        if warning := await end_links(request, user):
            form.finish(caution=f"{warning} Only links for exactly that name have ended.")
        else:
            form.finish(f"The links and sign-ins of {user} have ended. A new link will work.")
    return await _page(request.app[SERVICES], form)


def _proxy_origin(request: web.Request, address: str) -> str:
    """The user's page is at the root. Under a client's path, such as /v1, the token would be relayed upstream."""
    try:
        origin = URL(http_url(address)).origin()
    except ValueError:
        raise AdminError(400, "write the address that users' clients call, such as http://127.0.0.1:8180") from None
    others = {"the model server": URL(request.app[SERVICES].live.current.upstream), "these pages": request.url}
    for name, url in others.items():
        if origin == url.origin():
            raise AdminError(400, f"that is the address of {name}: write the sidecar's, which users' clients call")
    return str(origin)


async def _page(services: Services, form: Form) -> web.Response:
    try:
        listed = await list_users(services)
    except StoreDown:  # the settings can still be shown
        listed = None
    settings = services.live.current
    return form.render("users", settings=settings, listed=listed, most=MAX_USERS, link_hours=LINK.max_age_s // 3600)
