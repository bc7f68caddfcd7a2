"""The Try it page: a conversation through the real engine, with all that a client never sees.

The page itself is the stream. Each step is sent as HTML when it happens, so it is live without any script.
"""

from collections.abc import Iterator
from contextlib import aclosing, suppress

from aiohttp import web
from msgspec.structs import replace

from sidecar import jsonio
from sidecar.admin.pages.form import Form
from sidecar.admin.render import fragment, stream_page
from sidecar.admin.replies import AdminError
from sidecar.diagnostics import list_models
from sidecar.engine.offer import with_search
from sidecar.evidence.sources import Source
from sidecar.protocols.request import ClientRequest
from sidecar.server.trial import Ended, RoundStarted, chat_request, run_trial
from sidecar.services import SERVICES
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import ADMIN, Caller
from sidecar.url_scan import find_urls

PATIENCE_S = 90
_NO_SEARCH = "Web search is off for this request. Check the switch, the providers and the model's rule."

routes = web.RouteTableDef()


@routes.get("/try")
@routes.post("/try")
async def try_it(request: web.Request) -> web.StreamResponse:
    services, form = request.app[SERVICES], await Form.of(request)
    settings, model, question = services.live.current, form.given("model"), form.given("question")
    earlier = _earlier(form.typed.get("earlier", "[]"))
    models, problem = await list_models(services.upstream, settings)
    values = {"models": models, "earlier": earlier, "question": question, "patience": PATIENCE_S}
    asked = None
    if question:
        chat = chat_request(model, [*earlier, question])
        asks = form.given("online") or settings.grant(chat.model).web_search == "on_request"
        asked = with_search(chat, {settings.web_search.header: SEARCH} if asks else {}, settings)
    if not isinstance(asked, ClientRequest):
        trouble = _NO_SEARCH if question else problem.text if problem else ""
        return form.render("try", live=False, trouble=trouble, **values)

    async def admin() -> Caller:
        return replace(ADMIN, model=model[:200])

    given: list[tuple[str, str]] = []
    with suppress(ConnectionError):  # the admin has left the page
        async with (
            stream_page(request, "try", form=form, live=True, trouble="", **values) as response,
            aclosing(run_trial(services, asked, admin, PATIENCE_S, services.keep)) as steps,
        ):
            async for step in steps:
                given = step.given if isinstance(step, RoundStarted) else given
                if not isinstance(step, Ended):
                    await response.write(fragment(request, "try_step", step=step))
                    continue
                if not step.problem:  # after a failure, the same question is ready to be sent again
                    values["earlier"] = [*earlier, question, step.answer]
                    del form.typed["question"]
                values |= {"answer": list(_pieces(step)), "given": given}
                await response.write(fragment(request, "try_end", form=form, ended=step, **values))
        return response
    return web.Response(status=499)


def _earlier(field: str) -> list[str]:
    """The conversation so far, questions and answers in turn. The page carries it, so any replica can go on."""
    with suppress(ValueError):
        texts = jsonio.loads(field)
        if isinstance(texts, list) and len(texts) % 2 == 0 and all(isinstance(text, str) for text in texts):
            return texts
    raise AdminError(400, "The conversation that came with this question could not be read. Start a new one.")


def _pieces(ended: Ended) -> Iterator[tuple[str, Source | None, bool]]:
    """The answer, cut at its links. Each piece comes with the source that it cites, and whether it is invented."""
    answer, position = ended.answer, 0
    spans: dict[tuple[int, int], Source | None] = {(at.start, at.end): at.source for at in ended.cited.found}
    spans |= {(link.start, link.end): None for link in find_urls(answer) if link.url in ended.cited.invented}
    for start, end in sorted(spans):
        if start >= position:
            yield answer[position:start], None, False
            yield answer[start:end], spans[start, end], not spans[start, end]
            position = end
    yield answer[position:], None, False
