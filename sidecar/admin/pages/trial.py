"""The Try it page: one question through the real loop, with all that a client never sees."""

from collections.abc import Iterator

from aiohttp import web

from sidecar.admin.render import page
from sidecar.admin.replies import read_form
from sidecar.diagnostics import list_models
from sidecar.retrieval.citations import find_urls
from sidecar.server.trial import Trial, try_question
from sidecar.services import SERVICES

routes = web.RouteTableDef()


@routes.get("/try")
@routes.post("/try")
async def try_it(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    form = await read_form(request)
    model, question = form.get("model", "").strip(), form.get("question", "").strip()
    trial = await try_question(services, model, question) if question else None
    models, problem = await list_models(services.upstream, services.live.current)
    return page(
        request,
        "try",
        models=models,
        trouble=problem.text if problem else "",
        model=model,
        question=question,
        trial=trial,
        answer=list(_pieces(trial)) if trial else [],
    )


def _pieces(trial: Trial) -> Iterator[tuple[str, bool]]:
    """The answer, cut so that each invented URL stands alone and is marked True."""
    position = 0
    for link in find_urls(trial.answer):
        if link.url in trial.invented:
            yield trial.answer[position : link.start], False
            yield trial.answer[link.start : link.end], True
            position = link.end
    yield trial.answer[position:], False
