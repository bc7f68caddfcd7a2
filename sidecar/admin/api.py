"""The management API, under /api/v1."""

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field

from sidecar.admin import audit, traces
from sidecar.admin.filters import AuditFilter, RequestFilter
from sidecar.admin.replies import AdminError, invalid, json_reply, read_object
from sidecar.admin.settings_view import shown, without_masks
from sidecar.admin.unread_sites import unread_sites
from sidecar.admin.usage import list_users
from sidecar.admin.visitor import LINK, end_links, make_link
from sidecar.config import Domain, Provider
from sidecar.config.loader import ConfigError
from sidecar.diagnostics import diagnose
from sidecar.retrieval.search import results
from sidecar.retrieval.search.providers.base import OnReply
from sidecar.services import SERVICES, Services
from sidecar.store import InvalidEdit
from sidecar.types import ADMIN, Findings, Query, Scope, TimeRange, Topic

# The flat view's names for keys of the web_search section.
_FLAT = {
    f"web_search_{key}": key for key in ("enabled", "tool", "max_results", "max_searches_per_request", "timeout_ms")
}

routes = web.RouteTableDef()


class SearchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    query: str = Field(min_length=1, max_length=2000)
    domains: tuple[Domain, ...] | None = Field(default=None, max_length=10)
    topic: Topic | None = None
    time_range: TimeRange | None = None


@routes.get("/api/v1/settings/boons")
async def get_flat_settings(request: web.Request) -> web.Response:
    section = request.app[SERVICES].live.current.web_search
    return json_reply({name: getattr(section, key) for name, key in _FLAT.items()})


@routes.put("/api/v1/settings/boons")
async def put_flat_settings(request: web.Request) -> web.StreamResponse:
    body = await read_object(request)
    if unknown := body.keys() - _FLAT.keys():
        raise invalid(dict.fromkeys(sorted(unknown), "no such field"))
    # Python's False equals 0, but only a number or null means "keep it".
    edits = {_FLAT[name]: value for name, value in body.items() if value is False or value not in (0, None)}
    try:
        await request.app[SERVICES].live.edit({"web_search": edits})
    except InvalidEdit as error:
        raise invalid({key.replace(".", "_"): text for key, text in error.problems.items()}) from None
    return await get_flat_settings(request)


@routes.get("/api/v1/settings")
async def get_settings(request: web.Request) -> web.Response:
    return json_reply(shown(request.app[SERVICES].live.current))


@routes.patch("/api/v1/settings")
async def patch_settings(request: web.Request) -> web.StreamResponse:
    live = request.app[SERVICES].live
    await live.edit(without_masks(await read_object(request), shown(live.current)))
    return await get_settings(request)


@routes.get("/api/v1/status")
async def get_status(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    needs_you = [problem.text for problem in (*await diagnose(services), *await unread_sites(services))]
    providers = services.retriever.searcher.states(services.live.current)
    return json_reply({"needs_you": needs_you, "providers": providers, "set_aside": services.live.set_aside})


@routes.delete("/api/v1/set-aside/{id}")
async def delete_set_aside(request: web.Request) -> web.Response:
    await discard_edit(request.app[SERVICES], request.match_info["id"])
    return json_reply({"discarded": True})


@routes.post("/api/v1/search")
async def search(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    asked = SearchRequest.model_validate(await read_object(request))
    query = Query(asked.query, (), asked.topic or "general", asked.time_range, Scope(asked.domains or ()))
    return json_reply(results.as_json(await services.retriever.retrieve(query, ADMIN, services.live.current, 0)))


@routes.post("/api/v1/providers/{name}/test")
async def post_test(request: web.Request) -> web.Response:
    return json_reply(results.as_json(await try_provider(request.app[SERVICES], request.match_info["name"])))


@routes.get("/api/v1/audit")
async def get_audit(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    listing = await AuditFilter.of(request.query, services.clock.time()).read(services.store)
    return json_reply({"events": [audit.as_json(event) for event in listing.rows], "next": listing.cursor})


@routes.get("/api/v1/requests")
async def get_requests(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    listing = await RequestFilter.of(request.query, services.clock.time()).read(services.store)
    return json_reply({"requests": [traces.summary(trace) for trace in listing.rows], "next": listing.cursor})


@routes.get("/api/v1/requests/{id}")
async def get_request(request: web.Request) -> web.Response:
    return json_reply(traces.whole(await traces.find(request.app[SERVICES].store, request.match_info["id"])))


@routes.get("/api/v1/users")
async def get_users(request: web.Request) -> web.Response:
    return json_reply({"users": [user.as_json() for user in await list_users(request.app[SERVICES])]})


@routes.delete("/api/v1/users/{user}/link")
async def delete_link(request: web.Request) -> web.Response:
    warning = await end_links(request, request.match_info["user"])
    return json_reply({"ended": True} | ({"warning": warning} if warning else {}))


@routes.post("/api/v1/users/{user}/link")
async def post_link(request: web.Request) -> web.Response:
    path, warning = await make_link(request, request.match_info["user"])
    return json_reply({"path": path, "expires_in": LINK.max_age_s} | ({"warning": warning} if warning else {}))


@routes.post("/api/v1/reload")
async def reload(request: web.Request) -> web.Response:
    try:
        await request.app[SERVICES].reload()
    except ConfigError as error:
        raise AdminError(400, f"Nothing was changed: {'; '.join(error.problems)}") from None
    return json_reply({"reloaded": True})


async def discard_edit(services: Services, edit_id: str) -> None:
    if edit_id not in (edit.id for edit in services.live.set_aside):
        raise AdminError(404, "That edit is not set aside: it applies again, or has been discarded.")
    await services.live.discard(edit_id)


async def try_provider(
    services: Services, name: str, unsaved: Provider | None = None, on_reply: OnReply | None = None
) -> Findings:
    settings = services.live.current
    if name not in settings.providers:
        raise AdminError(404, f"There is no provider named {name}.")
    return await services.retriever.test(name, ADMIN, settings, unsaved, on_reply)
