"""The Audit page, and its export."""

import codecs
from collections.abc import Sequence

from aiohttp import web
from pydantic import ValidationError

from sidecar.admin.audit import COLUMNS, MAX_LIMIT, AuditFilter, as_csv, as_json
from sidecar.admin.render import page
from sidecar.admin.replies import problems_of
from sidecar.services import SERVICES
from sidecar.store import AuditEvent, StoreDown

routes = web.RouteTableDef()


@routes.get("/audit")
async def audit_log(request: web.Request) -> web.Response:
    try:
        wanted = AuditFilter.of(request.query)
    except ValidationError as error:
        return _page(request, problems=problems_of(error))
    return _page(request, *await wanted.read(request.app[SERVICES].store))


def _page(
    request: web.Request,
    events: Sequence[AuditEvent] = (),
    cursor: str | None = None,
    problems: dict[str, str] | None = None,
) -> web.Response:
    return page(
        request,
        "audit",
        status=400 if problems else 200,
        events=events,
        cursor=cursor,
        problems=problems or {},
        filters={name: value for name, value in request.query.items() if value and name != "before"},
        first_page="before" not in request.query,
        days=request.app[SERVICES].live.current.store.audit_days,
    )


@routes.get("/audit.csv", allow_head=False)
async def export(request: web.Request) -> web.StreamResponse:
    """Every event that matches, a page at a time, so that memory does not grow with the log."""
    store = request.app[SERVICES].store
    try:
        wanted = AuditFilter.of(request.query)
    except ValidationError as error:
        return _page(request, problems=problems_of(error))
    wanted.limit = MAX_LIMIT
    events, wanted.before = await wanted.read(store)

    response = web.StreamResponse(headers={"Content-Disposition": 'attachment; filename="audit.csv"'})
    response.content_type, response.charset = "text/csv", "utf-8"
    await response.prepare(request)
    await response.write(codecs.BOM_UTF8 + as_csv([COLUMNS]))  # without the mark, Excel misreads UTF-8
    while True:
        await response.write(as_csv([row[column] for column in COLUMNS] for row in map(as_json, events)))
        if not wanted.before:
            return response
        try:
            events, wanted.before = await wanted.read(store)
        except StoreDown as error:
            # It is too late for an error page. Breaking the download keeps half a log from looking whole.
            raise ConnectionAbortedError("the store went down during an export") from error
