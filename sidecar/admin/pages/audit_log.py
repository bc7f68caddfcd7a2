"""The Audit page, and its export."""

import codecs

from aiohttp import web
from pydantic import ValidationError

from sidecar.admin.audit import COLUMNS, as_csv, as_json
from sidecar.admin.filters import MAX_LIMIT, AuditFilter
from sidecar.admin.pages.listing import list_page
from sidecar.services import SERVICES
from sidecar.store import StoreDown

routes = web.RouteTableDef()


@routes.get("/audit")
async def audit_log(request: web.Request) -> web.Response:
    return await list_page(request, "audit", AuditFilter)


@routes.get("/audit.csv", allow_head=False)
async def export(request: web.Request) -> web.StreamResponse:
    """Every event that matches, a page at a time, so that memory does not grow with the log."""
    services = request.app[SERVICES]
    try:
        wanted = AuditFilter.of(request.query, services.clock.time())
    except ValidationError:
        return await audit_log(request)  # which names the problem
    wanted.limit = MAX_LIMIT
    listing = await wanted.read(services.store)

    response = web.StreamResponse(headers={"Content-Disposition": 'attachment; filename="audit.csv"'})
    response.content_type, response.charset = "text/csv", "utf-8"
    await response.prepare(request)
    await response.write(codecs.BOM_UTF8 + as_csv([COLUMNS]))  # without a BOM, Excel misreads UTF-8
    while True:
        await response.write(as_csv([row[column] for column in COLUMNS] for row in map(as_json, listing.rows)))
        if not listing.cursor:
            return response
        wanted.before = listing.cursor
        try:
            listing = await wanted.read(services.store)
        except StoreDown as error:
            # It is too late for an error page. Breaking the download keeps half a log from looking whole.
            raise ConnectionAbortedError("the store went down during an export") from error
