"""The middleware: it takes the model APIs' requests, and leaves the rest to the handlers."""

import re

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.protocols.apis import api_for, is_unmistakable
from sidecar.server.body import StallGuard
from sidecar.server.handler import RequestHandler
from sidecar.server.relay import relay
from sidecar.services import SERVICES

_RELAYED = re.compile(r"^/v1/|/responses/resp_[\w=-]+(/\w+)?$")


@web.middleware
async def search_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    services = request.config_dict[SERVICES]
    path = request.path
    api = api_for(path) if request.method == "POST" else None
    if not services.standalone:
        # An application keeps its own routes, except for the model APIs under /v1/. What it lacks there is relayed.
        routed = not isinstance(request.match_info.http_exception, web.HTTPNotFound)
        if routed and not is_unmistakable(path):
            api = None
        elif not routed and _RELAYED.search(path):
            handler = relay
    is_ours = services.standalone or api or handler is relay
    guard = StallGuard(request, services) if is_ours and not request.content.is_eof() else None
    active, kind = services.metrics.active, "model_api" if api else "other"
    active[kind] += 1
    try:
        return await (RequestHandler(request, services, api).serve() if api else handler(request))
    finally:
        active[kind] -= 1
        if guard:
            guard.cancel()


@web.middleware
async def stall_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    """For the management port, which has no `search_middleware`."""
    guard = StallGuard(request, request.config_dict[SERVICES])
    try:
        return await handler(request)
    except ConnectionError:
        return web.Response(status=499)  # the client has gone
    finally:
        guard.cancel()
