"""What the Audit and Requests pages share: filters in the address, their problems beside them, and paging."""

from typing import Any

from aiohttp import web
from pydantic import ValidationError

from sidecar.admin.filters import AuditFilter, Listing, RequestFilter
from sidecar.admin.render import page
from sidecar.admin.replies import AdminError, problems_of
from sidecar.services import SERVICES


async def list_page(request: web.Request, template: str, kind: type[AuditFilter | RequestFilter]) -> web.Response:
    services = request.app[SERVICES]
    listing: Listing[Any] = Listing([], None, {})
    problems: dict[str, str] = {}
    try:
        wanted = kind.of({"match": "part", **request.query}, services.clock.time())
        if wanted.since is not None and wanted.until is not None and wanted.until <= wanted.since:
            problems = {"until": "that is before the period's start"}
        else:
            listing = await wanted.read(services.store)
    except ValidationError as error:
        problems = problems_of(error)
    except AdminError as error:
        problems = error.fields
    return page(
        request,
        template,
        status=400 if problems else 200,
        listing=listing,
        problems=problems,
        filters={name: value for name, value in request.query.items() if value and name != "before"},
        first_page="before" not in request.query,
        days=services.live.current.store.audit_days,
    )
