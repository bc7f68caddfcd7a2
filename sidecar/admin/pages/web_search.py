"""The Web search page."""

from aiohttp import web

from sidecar.admin.pages.form import Form

routes = web.RouteTableDef()


@routes.get("/web-search")
@routes.post("/web-search")
async def web_search(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        await form.save(form.changes())
    return form.render("web_search", providers=[(name, name) for name in form.live.current.providers])
