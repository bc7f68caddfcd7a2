"""What probes and Prometheus read. These routes need no token, and work without store or upstream."""

import asyncio

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from sidecar.services import SERVICES

routes = web.RouteTableDef()


@routes.get("/healthz", name="healthz")
async def healthz(request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz", name="readyz")
async def readyz(request: web.Request) -> web.Response:
    # Replicas share the upstream and the store, so failing for either would take them all out at once.
    if request.app[SERVICES].draining:
        return web.Response(status=503, text="draining\n")
    return web.Response(text="ready\n")


@routes.get("/metrics", name="metrics")
async def metrics(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    await services.retriever.searcher.refresh(services.live.current)
    # With many models this is thousands of lines, which must not hold up the streams.
    body = await asyncio.to_thread(generate_latest, services.metrics.registry)
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})
