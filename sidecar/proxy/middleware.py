"""The middleware: it takes the model APIs' requests, and leaves the rest to the handlers."""

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.apis import dialect_for
from sidecar.proxy.parts import PARTS
from sidecar.proxy.relay import relay
from sidecar.proxy.visit import Visit


@web.middleware
async def search_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    parts = request.config_dict[PARTS]
    path = request.path
    dialect = dialect_for(path) if request.method == "POST" else None
    if not parts.standalone:
        # An application keeps its own routes, but for the model APIs under /v1/. What it lacks there is relayed.
        routed, under_v1 = request.match_info.http_exception is None, path.startswith("/v1/")
        if routed and not under_v1 and not path.endswith("/chat/completions"):
            dialect = None
        elif isinstance(request.match_info.http_exception, web.HTTPNotFound) and under_v1:
            handler = relay
    parts.active += 1
    try:
        return await (Visit(request, parts, dialect).serve() if dialect else handler(request))
    finally:
        parts.active -= 1
