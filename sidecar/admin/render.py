"""Templates, static files, and the pages' security headers."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiohttp import web

from sidecar.admin import timeline
from sidecar.admin.words import duration, event_status, in_page_words
from sidecar.citations.links import LINK, short_citations
from sidecar.diagnostics import sentence
from sidecar.retrieval.limits import clock_time
from sidecar.store.traces import KEPT_WITHOUT_LOOKUPS, request_status

if TYPE_CHECKING:
    import jinja2

CSRF = web.RequestKey("csrf", str)  # what this caller's forms must send back

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HERE = Path(__file__).parent


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # only now, since most processes never show a page

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters["utc"] = lambda seconds: datetime.fromtimestamp(seconds, UTC)
    templates.filters["clock"] = lambda moment: clock_time(moment, time.time())
    templates.filters["sentence"] = lambda message: sentence(in_page_words(message))
    templates.filters["page_words"] = in_page_words
    templates.filters["short_citations"] = short_citations
    templates.filters["with_links"] = _with_links
    templates.filters["duration"] = duration
    templates.filters["event_status"] = event_status
    templates.filters["request_status"] = request_status
    templates.globals.update(timeline=timeline, kept_without_lookups=KEPT_WITHOUT_LOOKUPS)
    templates.filters["pairs"] = lambda names: [(name, name) for name in names]
    templates.tests["web_url"] = lambda url: url.lower().startswith(("http://", "https://"))
    return templates


def _with_links(text: str) -> Iterator[tuple[str, str]]:
    """An answer in pieces. A citation that the sidecar wrote comes as its number, with its URL."""
    position = 0
    for link in LINK.finditer(text):
        yield text[position : link.start()], ""
        yield short_citations(link[0]), link["url"]
        position = link.end()
    yield text[position:], ""


def page(request: web.Request, template: str, *, status: int = 200, **values: Any) -> web.Response:
    body = fragment(request, template, **values)
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8")


@asynccontextmanager
async def stream_page(request: web.Request, template: str, **values: Any) -> AsyncIterator[web.StreamResponse]:
    """A page whose middle, at its `<!-- stream -->`, is written while the browser shows it."""
    opening, _, ending = fragment(request, template, **values).partition(b"<!-- stream -->")
    response = web.StreamResponse(headers={"Content-Type": "text/html; charset=utf-8", "X-Accel-Buffering": "no"})
    await response.prepare(request)
    await response.write(opening)
    yield response
    await response.write_eof(ending)


def fragment(request: web.Request, template: str, **values: Any) -> bytes:
    source = _templates().get_template(f"{template}.html")
    html = source.render(
        path=request.path,
        posted=request.method == "POST",
        csrf=request.get(CSRF, ""),
        static=request.app.router["static"].canonical,
        **values,
    )
    return html.encode(errors="replace")  # web text may hold half a surrogate pair


def add_assets(app: web.Application) -> None:
    app.router.add_static("/static", _HERE / "static", name="static")
    app.on_response_prepare.append(_protect)


async def _protect(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Content-Security-Policy"] = _POLICY
    response.headers["X-Content-Type-Options"] = "nosniff"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["Cache-Control"] = "no-cache" if isinstance(response, web.FileResponse) else "no-store"
