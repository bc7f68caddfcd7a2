"""The Models page: the upstream's models and the rules in the settings, each with its settings."""

import asyncio

from aiohttp import web

from sidecar.admin.pages.form import Form
from sidecar.config import Settings
from sidecar.diagnostics import ModelFacts, describe_model, list_models
from sidecar.jsonio import Json, as_dict
from sidecar.services import SERVICES, Services

MAX_DESCRIBED = 100  # each costs the model server a request, and a gateway may list thousands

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
    chosen = {key: text for key in ("web_search", "function_calling") if (text := form.given(key))}
    form.finish_if_added(("models", name), chosen, f"The rule for {name} is added.")
    if not name:
        form.refuse("name", "write a model's name, or a pattern such as qwen*")
    elif same := _same_rule(form.live.current, name):
        case = "" if same == name else ", and letter case does not count"
        form.refuse("name", f"there is a rule for “{same}” already{case}: change it above")
    rule = _rule(form.live.current, name, chosen)
    warning = await _why_unused(request.app[SERVICES], name)
    await form.save({"models": {name: rule}}, f"Added the rule for {name}.", warning)
    return await _page(request.app[SERVICES], form)


@routes.post("/models/remove")
async def remove(request: web.Request) -> web.Response:
    form = await Form.of(request)
    name = request.query.get("name") or form.given("name")
    await form.save({"models": {name: None}}, f"Removed the rule for {name}.")
    return await _page(request.app[SERVICES], form)


async def _why_unused(services: Services, name: str) -> str:
    """A warning if a new rule of this name would decide none of the server's models."""
    settings = services.live.current
    served, _ = await list_models(services.upstream, settings)
    with_rule = settings.model_copy(update={"models": settings.models | {name: settings.grant(name)}})
    if not served or any(with_rule.rule_for(model) == name for model in served):
        return ""
    return "It applies to none of the server's models now: its name matches none, or a closer rule comes first."


def _same_rule(settings: Settings, name: str) -> str:
    """The rule that would match before one of this name, if any."""
    return next((rule for rule in settings.models if rule.casefold() == name.casefold()), "")


def _rule(settings: Settings, model: str, edit: Json) -> Json:
    """A model's own rule replaces the pattern that covered it, so a new rule starts from that pattern's values."""
    start = {} if model in settings.models else settings.grant(model).model_dump(exclude_none=True)
    no_search = {"web_search": False} if edit.get("function_calling") == "false" else {}
    return start | no_search | edit


async def _facts(services: Services, names: list[str]) -> dict[str, ModelFacts]:
    facts = [await describe_model(services, name) for name in names[:1]]  # alone, so the server is identified once
    facts += await asyncio.gather(*(describe_model(services, name) for name in names[1:]))
    return dict(zip(names, facts, strict=True))


async def _page(services: Services, form: Form) -> web.Response:
    served, problem = await list_models(services.upstream, services.live.current)
    settings = services.live.current
    return form.render(
        "models",
        settings=settings,
        served=served,
        removed=[name for name in services.live.configured.models if name not in settings.models],
        problem=problem,
        facts=await _facts(services, [name for name in served if settings.grant(name).web_search][:MAX_DESCRIBED]),
    )
