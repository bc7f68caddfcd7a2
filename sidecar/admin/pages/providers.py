"""The Providers page."""

from typing import Any, get_args

from aiohttp import web

from sidecar.admin.api import try_provider
from sidecar.admin.pages.form import Form
from sidecar.admin.render import page
from sidecar.config import HOSTED_QUOTA, ProviderType
from sidecar.jsonio import Json
from sidecar.services import SERVICES
from sidecar.types import LookupFailed

routes = web.RouteTableDef()


@routes.get("/providers")
@routes.post("/providers")
async def providers(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        await form.save(form.changes(), then="/providers")
    await request.app[SERVICES].retriever.searcher.refresh(form.live.current)
    return _page(request, form)


@routes.post("/providers/add")
async def add(request: web.Request) -> web.Response:
    form = await Form.of(request)
    entry = {key: form.sent.get(key, "").strip() for key in ("type", "url", "key")}
    name = form.sent.get("name", "").strip() or entry["type"]
    if name in form.live.current.providers:
        form.refuse("name", f"{name} is taken; choose another")
    await form.save(_patch(name, {key: text for key, text in entry.items() if text}), then="/providers")
    return _page(request, form)


@routes.post("/providers/{name}/remove")
async def remove(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name = request.match_info["name"]
    patch = _patch(name, None)
    if form.live.current.web_search.tool == name:
        patch["web_search"] = {"tool": ""}
    await form.save(patch, then="/providers")
    return _page(request, form)


@routes.post("/providers/{name}/test")
async def test(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name = request.match_info["name"]
    try:
        findings = await try_provider(request.app[SERVICES], name)
    except LookupFailed as error:
        return _page(request, form, tested=name, failure=str(error))
    return _page(request, form, tested=name, findings=findings)


def _patch(name: str, entry: dict[str, str] | None) -> Json:
    return {"integrations": {"search": {"providers": {name: entry}}}}


def _page(request: web.Request, form: Form, **test_result: Any) -> web.Response:
    services = request.app[SERVICES]
    settings = services.live.current
    return page(
        request,
        "providers",
        status=form.status,
        form=form,
        providers=settings.providers,
        states=services.retriever.searcher.states(settings),
        types=get_args(ProviderType),
        hosted_quota=HOSTED_QUOTA,
        **test_result,
    )
