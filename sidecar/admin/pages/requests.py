"""The Requests page, and the page of one request."""

from aiohttp import web

from sidecar.admin import traces
from sidecar.admin.filters import RequestFilter
from sidecar.admin.pages.listing import list_page
from sidecar.admin.render import page
from sidecar.services import SERVICES

routes = web.RouteTableDef()


@routes.get("/requests")
async def requests(request: web.Request) -> web.Response:
    if "id" in request.query:
        trace = await traces.find(request.app[SERVICES].store, request.query["id"])
        raise web.HTTPSeeOther(f"/requests/{trace.id}")
    return await list_page(request, "requests", RequestFilter)


@routes.get("/requests/{id}")
async def one_request(request: web.Request) -> web.Response:
    return page(request, "request", trace=await traces.find(request.app[SERVICES].store, request.match_info["id"]))
