"""The Audit page, and its export."""

import codecs

from aiohttp import web

from sidecar.admin.audit import COLUMNS, MAX_LIMIT, AuditFilter, as_csv, as_json
from sidecar.admin.render import page
from sidecar.services import SERVICES
from sidecar.store import StoreDown

routes = web.RouteTableDef()


@routes.get("/audit")
async def audit_log(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    events, cursor = await AuditFilter.of(request.query).read(services.store)
    filters = {name: value for name, value in request.query.items() if value and name != "before"}
    return page(
        request,
        "audit",
        events=events,
        cursor=cursor,
        filters=filters,
        first_page="before" not in request.query,
        days=services.live.current.store.audit_days,
    )


@routes.get("/audit.csv", allow_head=False)
async def export(request: web.Request) -> web.StreamResponse:
    """Every event that matches, a page at a time, so that memory does not grow with the log."""
    store = request.app[SERVICES].store
    wanted = AuditFilter.of(request.query)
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
