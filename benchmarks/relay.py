"""A bare byte relay, the floor for aiohttp on uvloop: `python -m benchmarks.relay PORT UPSTREAM`."""

import sys

import aiohttp
import uvloop
from aiohttp import web

from sidecar.cli import heap

HOP_BY_HOP = {"Host", "Connection", "Transfer-Encoding"}


async def create_app(upstream):
    session = aiohttp.ClientSession(upstream, connector=aiohttp.TCPConnector(limit=0))

    async def relay(request):
        headers = {name: value for name, value in request.headers.items() if name not in HOP_BY_HOP}
        body = await request.read() if request.content_type == "application/json" else request.content
        async with session.request(request.method, request.path, headers=headers, data=body) as reply:
            headers = {"Content-Type": reply.content_type}
            if reply.content_length is not None:
                return web.Response(status=reply.status, headers=headers, body=await reply.read())
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    app = web.Application(client_max_size=2**30)
    app.router.add_route("*", "/{path:.*}", relay)
    app.on_cleanup.append(lambda _: session.close())
    heap.tune()  # the sidecar's settings for the garbage collector and the allocator
    return app


if __name__ == "__main__":
    _, port, upstream = sys.argv
    loop = uvloop.new_event_loop()
    web.run_app(create_app(upstream), host="127.0.0.1", port=int(port), backlog=4096, loop=loop)
