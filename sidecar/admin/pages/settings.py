"""The Web search and Users pages."""

from aiohttp import web

from sidecar.admin.pages.form import Form
from sidecar.admin.render import page
from sidecar.admin.replies import Refusal
from sidecar.admin.visitor import LINK, make_link
from sidecar.services import SERVICES

routes = web.RouteTableDef()


@routes.get("/web-search")
@routes.post("/web-search")
async def web_search(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    form = await Form.of(request)
    if request.method == "POST":
        await form.save(form.changes(), then="/web-search")
    providers = [(name, name) for name in services.live.current.providers]
    return page(request, "web_search", status=form.status, form=form, providers=providers)


@routes.get("/users")
@routes.post("/users")
async def users(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        await form.save(form.changes(), then="/users")
    return _users_page(request, form)


@routes.post("/users/link")
async def link(request: web.Request) -> web.Response:
    form = await Form.of(request)
    address = form.sent.get("address", "").strip().rstrip("/")
    try:
        made = address + await make_link(request, form.sent.get("user", "").strip())
    except Refusal as refusal:
        form.status = refusal.status
        return _users_page(request, form, link_problem=str(refusal))
    return _users_page(request, form, link=made)


def _users_page(request: web.Request, form: Form, link: str = "", link_problem: str = "") -> web.Response:
    return page(
        request,
        "users",
        status=form.status,
        form=form,
        link=link,
        link_problem=link_problem,
        link_hours=LINK.max_age_s // 3600,
    )
