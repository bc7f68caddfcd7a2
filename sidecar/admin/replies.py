"""Reading input, and saying what is wrong with it: as JSON to a program, as a page to a person."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from sidecar import jsonio
from sidecar.admin.render import page
from sidecar.diagnostics import with_cause
from sidecar.store import InvalidEdit, StoreDown
from sidecar.types import LookupFailed

_LOOKUP_STATUS = {"bad_call": 400, "not_allowed": 403, "limit": 429, "rate_limit": 429, "timeout": 504}
STORE_DOWN = "The store is unavailable, so nothing was read or changed. Try again shortly."


class AdminError(Exception):
    back = ""  # where the error page leads, if not to the start

    def __init__(self, status: int, message: str, fields: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.fields = dict(fields or {})


def invalid(fields: Mapping[str, str]) -> AdminError:
    return AdminError(400, "; ".join(f"{name}: {problem}" for name, problem in fields.items()), fields)


def problems_of(error: ValidationError) -> dict[str, str]:
    return {".".join(map(str, item["loc"])): item["msg"].removeprefix("Value error, ") for item in error.errors()}


def json_reply(value: Any, status: int = 200) -> web.Response:
    return web.Response(body=jsonio.dumps(value), status=status, content_type="application/json")


async def read_object(request: web.Request) -> jsonio.Json:
    try:
        body = jsonio.loads(await request.read())
    except ValueError as error:
        raise AdminError(400, f"The body is not JSON: {error}") from None
    if not isinstance(body, dict):
        raise AdminError(400, "The body must be a JSON object.")
    return body


async def read_form(request: web.Request) -> dict[str, str]:
    """Of a repeated name the last value counts, so a ticked box beats the hidden "off" before it."""
    try:
        form = await request.post()
    except (ValueError, LookupError):
        raise AdminError(400, "The form could not be read.") from None
    return {name: value.replace("\r\n", "\n") for name, value in form.items() if isinstance(value, str)}


def wants_page(request: web.Request) -> bool:
    return request.method in ("GET", "HEAD", "POST") and not request.path.startswith("/api/")


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except AdminError as error:
        refusal = error
    except InvalidEdit as error:
        refusal = invalid(error.problems)
    except ValidationError as error:
        refusal = invalid(problems_of(error))
    except LookupFailed as error:
        refusal = AdminError(_LOOKUP_STATUS.get(error.kind, 502), with_cause(error))
    except StoreDown:
        refusal = AdminError(503, STORE_DOWN)
    except web.HTTPClientError as error:
        refusal = AdminError(error.status, error.text or error.reason)

    if wants_page(request):
        asked_for = request.path_qs if request.method == "GET" else ""  # the page must not lead back to itself
        values = {"message": str(refusal), "back": refusal.back, "asked_for": asked_for}
        response = page(request, "error", status=refusal.status, **values)
    else:
        response = json_reply({"error": {"message": str(refusal), "fields": refusal.fields}}, refusal.status)
    if refusal.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
