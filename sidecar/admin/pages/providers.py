"""The Providers page."""

from typing import get_args

from aiohttp import web

from sidecar.admin.api import try_provider
from sidecar.admin.pages.form import Form, put
from sidecar.admin.settings_view import holds_mask
from sidecar.admin.unread_sites import is_own_search, site_problems, unread_sites
from sidecar.config import HOSTED_QUOTA, PROVIDERS, Provider, ProviderType, Settings
from sidecar.config.masks import RETYPE
from sidecar.jsonio import Json
from sidecar.retrieval.search.providers.base import RawReply
from sidecar.services import SERVICES, Services
from sidecar.types import ADMIN, Findings, LookupFailed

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
    form.finish_if_added((*PROVIDERS, name), entry, f"The provider {name} is added. Press Test to try it.")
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
    message = f"Removed {name}."
    if form.live.current.web_search.tool == name:
        patch["web_search"] = {"tool": ""}
        message += " It was the search tool, so searches now go to every enabled provider."
    await form.save(patch, message)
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
        findings = None
        replies: list[RawReply] = []
        try:
            findings = await try_provider(services, name, unsaved, replies.append)
        except LookupFailed as error:
            outcome = {"failure": str(error)}
        else:
            outcome = _understood(findings)
        tested = unsaved or form.live.current.providers[name]
        if findings and is_own_search(tested):
            outcome["unread"] = await _why_unread(services, findings, tested)
        if tested.type == "http" and replies:  # its reply has no known shape, so the admin needs to see it
            outcome["reply"] = {"status": replies[-1].status, "text": replies[-1].text}
        outcome["wait_ms"] = _merge_wait_ms(name, tested, form.live.current)
        form.finish(anchor=f"provider-{name}", tested=name, unsaved=bool(typed), **outcome)
    return await _page(services, form)


def _understood(findings: Findings) -> Json:
    results = [
        {
            "url": result.url,
            "title": result.title[:100],
            "snippet": result.snippet[:160],
            "date": result.published_date,
            "text_chars": len(result.text),
        }
        for result in findings.results[:3]
    ]
    return {"count": len(findings.results), "ms": round(findings.response_time * 1000), "results": results}


async def _why_unread(services: Services, findings: Findings, provider: Provider) -> str:
    """Reads the results' pages as a search would. Empty where there is nothing to mend."""
    settings = services.live.current
    pages = await services.retriever.test_pages(findings, ADMIN, settings)
    return next((problem.text for problem in site_problems(pages, [provider], settings).values() if problem), "")


def _merge_wait_ms(name: str, provider: Provider, settings: Settings) -> int:
    """How long a search waits for this provider once the others have answered. 0 where it waits to the end."""
    others = [other for other_name, other in settings.providers.items() if other_name != name]
    beside_a_pool = provider.merge and any(other.in_rotation and not other.merge for other in others)
    return settings.integrations.search.hedge_ms if beside_a_pool else 0


async def _page(services: Services, form: Form) -> web.Response:
    await services.retriever.searcher.refresh(services.live.current)
    settings = services.live.current
    return form.render(
        "providers",
        settings=settings,
        states=services.retriever.searcher.states(settings),
        removed=[name for name in services.live.configured.providers if name not in settings.providers],
        unread=await unread_sites(services),
        types=get_args(ProviderType),
        hosted_quota=HOSTED_QUOTA,
    )
