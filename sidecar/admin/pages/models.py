"""The Models page: the upstream's models and the rules in the settings, each with what it is granted."""

from aiohttp import web

from sidecar.admin.pages.form import Form
from sidecar.admin.render import page
from sidecar.config import Settings
from sidecar.diagnostics import list_models
from sidecar.jsonio import Json, as_dict
from sidecar.services import SERVICES

routes = web.RouteTableDef()


@routes.get("/models")
@routes.post("/models")
async def models(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        changed = as_dict(form.changes().get("models"))
        grants = {name: _whole(form.live.current, name, as_dict(edit)) for name, edit in changed.items()}
        await form.save({"models": grants}, then="/models")
    return await _page(request, form)


@routes.post("/models/add")
async def add(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if not (name := form.sent.get("name", "").strip()):
        form.refuse("name", "write a model's name, or a pattern such as qwen*")
    await form.save({"models": {name: _whole(form.live.current, name, {})}}, then="/models")
    return await _page(request, form)


@routes.post("/models/remove")
async def remove(request: web.Request) -> web.Response:
    form = await Form.of(request)
    await form.save({"models": {form.sent.get("name", ""): None}}, then="/models")
    return await _page(request, form)


def _whole(settings: Settings, model: str, edit: Json) -> Json:
    """A model's own rule replaces the pattern that covered it, so the rule must hold both values."""
    grant = settings.grant(model).model_dump()
    if edit.get("function_calling") == "false":
        grant["web_search"] = False
    return grant | edit


async def _page(request: web.Request, form: Form) -> web.Response:
    services = request.app[SERVICES]
    served, problem = await list_models(services.upstream, services.live.current)
    settings = services.live.current
    form.view["models"] |= {model: settings.grant(model).model_dump() for model in served}
    return page(
        request,
        "models",
        status=form.status,
        form=form,
        served=served,
        rules=settings.models,
        trouble=problem.text if problem else "",
        refusing=services.upstream.refusing_models(),
    )
