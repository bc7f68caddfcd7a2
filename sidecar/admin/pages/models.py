"""The Models page: the upstream's models and the rules in the settings, each with what it is granted."""

from aiohttp import web

from sidecar.admin.pages.form import Form
from sidecar.config import Settings
from sidecar.diagnostics import list_models
from sidecar.jsonio import Json, as_dict
from sidecar.services import SERVICES, Services

routes = web.RouteTableDef()


@routes.get("/models")
@routes.post("/models")
async def models(request: web.Request) -> web.Response:
    form = await Form.of(request)
    if request.method == "POST":
        patch = form.changes()
        if edits := as_dict(patch.get("models")):
            patch["models"] = {name: _rule(form.live.current, name, as_dict(edit)) for name, edit in edits.items()}
        await form.save(patch)
    return await _page(request.app[SERVICES], form)


@routes.post("/models/add")
async def add(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name = form.given("name")
    if not name:
        form.refuse("name", "write a model's name, or a pattern such as qwen*")
    elif name in form.live.current.models:
        form.refuse("name", f"there is a rule for “{name}” already: change it above")
    chosen = {key: text for key in ("web_search", "function_calling") if (text := form.given(key))}
    await form.save({"models": {name: _rule(form.live.current, name, chosen)}}, f"Added the rule for {name}.")
    return await _page(request.app[SERVICES], form)


@routes.post("/models/remove")
async def remove(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name = request.query.get("name") or form.given("name")
    await form.save({"models": {name: None}}, f"Removed the rule for {name}.")
    return await _page(request.app[SERVICES], form)


def _rule(settings: Settings, model: str, edit: Json) -> Json:
    """A model's own rule replaces the pattern that covered it, so a new rule starts from that pattern's values."""
    start = {} if model in settings.models else settings.grant(model).model_dump(exclude_none=True)
    no_search = {"web_search": False} if edit.get("function_calling") == "false" else {}
    return start | no_search | edit


async def _page(services: Services, form: Form) -> web.Response:
    served, problem = await list_models(services.upstream, services.live.current)
    settings = services.live.current
    return form.render(
        "models",
        settings=settings,
        served=served,
        removed=[name for name in services.live.configured.models if name not in settings.models],
        problem=problem,
        refusing=services.profiles.refusing_models(),
    )
