"""The Providers page."""

from typing import get_args

from aiohttp import web

from sidecar.admin.api import try_provider
from sidecar.admin.pages.form import Form, put
from sidecar.admin.settings_view import RETYPE, holds_mask
from sidecar.config import HOSTED_QUOTA, PROVIDERS, ProviderType
from sidecar.jsonio import Json
from sidecar.services import SERVICES, Services
from sidecar.types import LookupFailed

routes = web.RouteTableDef()


@routes.get("/providers")
@routes.post("/providers")
async def providers(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        await form.save(form.changes())
    return await _page(request.app[SERVICES], form)


@routes.post("/providers/add")
async def add(request: web.Request) -> web.Response:
    form = await Form.of(request)
    entry = {key: text for key in ("type", "url", "key") if (text := form.given(key))}
    name = form.given("name") or form.given("type")
    if name in form.live.current.providers:
        form.refuse("name", f"“{name}” is taken: choose another")
    elif holds_mask(form.given("key")):
        form.refuse("key", RETYPE)
    else:
        await form.save(put({}, (*PROVIDERS, name), entry), f"Added {name}. Press Test to try it.")
    at = ".".join((*PROVIDERS, name))
    if problem := form.problems.pop(at, ""):  # of its name, or of the entry as a whole
        form.problems[""] = f"“{name}”: {problem}"
    form.problems = {key.removeprefix(f"{at}."): problem for key, problem in form.problems.items()}
    return await _page(request.app[SERVICES], form)


@routes.post("/providers/{name}/remove")
async def remove(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name = request.match_info["name"]
    patch = put({}, (*PROVIDERS, name), None)
    if form.live.current.web_search.tool == name:
        patch["web_search"] = {"tool": ""}
    await form.save(patch, f"Removed {name}.")
    return await _page(request.app[SERVICES], form)


@routes.post("/providers/{name}/up")
async def move_up(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name, order = request.match_info["name"], list(form.live.current.providers)
    if name in order[1:]:
        place = order.index(name)
        order.insert(place - 1, order.pop(place))
    await form.save(put({}, (*PROVIDERS[:-1], "order"), order), f"The order is now {', '.join(order)}.")
    return await _page(request.app[SERVICES], form)


@routes.post("/providers/{name}/test")
async def test(request: web.Request) -> web.Response:
    """Tests the provider as it is typed, and saves nothing."""
    services, form = request.app[SERVICES], await Form.of(request)
    name = request.match_info["name"]
    with form.catching():
        typed = form.changes(under=(*PROVIDERS, name))
        unsaved = form.check(typed, form.live.current).providers.get(name) if typed or form.problems else None
        outcome: Json
        try:
            findings = await try_provider(services, name, unsaved)
        except LookupFailed as error:
            outcome = {"failure": str(error)}
        else:
            links = [(result.url, result.title[:100]) for result in findings.results[:3]]
            outcome = {"count": len(findings.results), "ms": round(findings.response_time * 1000), "links": links}
        form.finish(anchor=f"provider-{name}", tested=name, unsaved=bool(typed), **outcome)
    return await _page(services, form)


async def _page(services: Services, form: Form) -> web.Response:
    await services.retriever.searcher.refresh(services.live.current)
    settings = services.live.current
    return form.render(
        "providers",
        settings=settings,
        states=services.retriever.searcher.states(settings),
        removed=[name for name in services.live.configured.providers if name not in settings.providers],
        types=get_args(ProviderType),
        hosted_quota=HOSTED_QUOTA,
    )
