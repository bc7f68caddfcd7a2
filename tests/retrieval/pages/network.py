"""A stand-in for DNS and the internet. Whatever address is asked for, only loopback is dialled."""

import asyncio
import socket
import ssl
from functools import cache

import aiohttp
import trustme
from aiohttp import web
from aiohttp.abc import AbstractResolver

from sidecar.retrieval.pages.reader import PageReader

PUBLIC = "93.184.216.34"  # a label for the guard to judge; nothing is sent to it


class Network(AbstractResolver):
    def __init__(self, port, tls_port=None):
        self.port = port
        self.tls_port = tls_port
        self.names = {}  # a name that is not here means PUBLIC; one with no address is unknown
        self.dialled = []

    async def resolve(self, host, port=0, family=socket.AF_INET):
        addresses = self.names.get(host, [PUBLIC])
        if not addresses:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [
            {
                "hostname": host,
                "host": address,
                "port": port,
                "family": socket.AF_INET,
                "proto": 0,
                "flags": 0,
            }
            for address in addresses
        ]

    async def close(self):
        pass

    def socket(self, address_info):
        self.dialled.append(address_info[4][0])
        loopback = ("127.0.0.1", self.tls_port if address_info[4][1] == 443 else self.port)

        class Diverted(socket.socket):
            def connect(self, address):
                super().connect(loopback)

        return Diverted()


class Pages:
    """Serves `html` or `routes` by path, over HTTP and TLS. `/silent` never answers, and other paths are missing."""

    def __init__(self):
        self.html, self.routes, self.requests = {}, {}, []
        self.handlers = {}  # by path, for a reply that depends on the request

    async def start(self, aiohttp_server):
        app = web.Application(handler_args={"handler_cancellation": True})
        app.router.add_route("*", "/{path:.*}", self._serve)
        plain, secure = await aiohttp_server(app), await aiohttp_server(app, ssl=_tls())
        self.network = Network(plain.port, secure.port)

    def reader(self, holds_secret):
        return PageReader(holds_secret, self.network, self.network.socket)

    @property
    def opened(self):
        return [str(request.url) for request in self.requests]

    async def _serve(self, request):
        self.requests.append(request)
        if request.path == "/silent":
            await asyncio.Event().wait()
        if request.path in self.handlers:
            return await self.handlers[request.path](request)
        if request.path in self.html:
            return web.Response(text=self.html[request.path], content_type="text/html")
        return self.routes[request.path]() if request.path in self.routes else web.Response(status=404)


def reply(body, content_type="text/plain", status=200, **headers):
    return lambda: web.Response(body=body, status=status, headers={"Content-Type": content_type, **headers})


def redirect(location):
    return reply(b"", status=302, Location=location)


@cache
def _tls():
    """A certificate for the example domains, from an authority that this process alone trusts."""
    authority = trustme.CA()
    authority.configure_trust(aiohttp.connector._SSL_CONTEXT_VERIFIED)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("example.org", "example.com", "example.net", "site.example").configure_cert(context)
    return context
