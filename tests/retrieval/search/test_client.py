import asyncio
import gzip
import os
import ssl
import sys
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from sidecar.config import Provider
from sidecar.retrieval.search.client import ProviderClient, Proxies
from sidecar.retrieval.search.providers.base import ProviderError, ProviderQuery
from tests.retrieval.search.standin import ANSWER, refuse


def raw(body, headers=None):
    async def reply(request):
        return web.Response(body=body, headers=headers)

    return reply


async def endless(request):
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b" " * 65536)


async def cut_short(request):
    response = web.StreamResponse(headers={"Content-Length": "100"})
    await response.prepare(request)
    request.transport.close()
    return response


async def bomb(request):
    return web.Response(body=gzip.compress(b" " * (20 << 20), 1), headers={"Content-Encoding": "gzip"})


@pytest.fixture
async def fetch(monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    client = ProviderClient()

    async def call(url, type="tavily"):
        return list(
            (await client.fetch(Provider(type=type, url=url, key="key"), ProviderQuery("tide pools", 5))).results
        )

    yield call
    await client.close()


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (raw(b"<html>Sign in</html>"), "not a list of search results"),
        (raw(b"\xff\xfe\x00"), "not a list of search results"),
        (raw(b"[" * 100_000), "not a list of search results"),
        (raw(b"not gzip", {"Content-Encoding": "gzip"}), "broke off"),
        (cut_short, "broke off"),
        (endless, "larger than 2 MB"),
        (bomb, "larger than 2 MB"),
        (refuse(307, {"Location": "/b/search"}), "redirects"),
    ],
)
async def test_a_broken_reply_is_named(fetch, providers, reply, reason):
    providers.script("a", reply)
    with pytest.raises(ProviderError, match=reason):
        await fetch(f"{providers.url}/a")
    assert providers.called == "a"


async def test_a_mistake_in_the_settings_is_named(fetch, providers, unused_tcp_port_factory):
    for url, reason in (
        (f"http://127.0.0.1:{unused_tcp_port_factory()}", "could not be reached"),
        (providers.url.replace("http", "https"), "TLS handshake"),
        (providers.url.replace("//", "//user:word@"), "no request can be made"),
    ):
        with pytest.raises(ProviderError, match=reason):
            await fetch(url)


async def test_a_searxng_url_may_hold_a_sign_in_and_the_search_path(fetch, providers):
    assert await fetch(providers.url.replace("//", "//ann:word@") + "/a/search", type="searxng")
    assert providers.calls[0].headers["Authorization"] == "Basic YW5uOndvcmQ="


async def test_the_proxy_variables_are_obeyed(fetch, providers, monkeypatch):
    monkeypatch.setenv("http_proxy", providers.url.replace("//", "//ann:word@"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    await fetch("http://search.invalid/a")
    await fetch(f"{providers.url}/b")
    through, direct = (call.headers for call in providers.calls)
    assert (through["Host"], through["Proxy-Authorization"]) == ("search.invalid", "Basic YW5uOndvcmQ=")
    assert "Proxy-Authorization" not in direct


@pytest.mark.parametrize("url", ["http://localhost:8888", "http://127.0.0.1", "http://[::1]", "http://wiki.test"])
def test_loopback_and_no_proxy_hosts_are_called_directly(monkeypatch, url):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "wiki.test")
    assert Proxies().for_url(URL(url)) is None


async def test_https_goes_through_a_tunnel(fetch, aiohttp_raw_server, monkeypatch):
    seen = []

    async def refusing_proxy(request):
        seen.append((request.method, request.headers["Host"], "Authorization" in request.headers))
        return web.Response(status=403)

    monkeypatch.setenv("https_proxy", f"127.0.0.1:{(await aiohttp_raw_server(refusing_proxy)).port}")
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(ProviderError, match="through the proxy"):
        await fetch("https://search.invalid")
    assert seen == [("CONNECT", "search.invalid", False)]


def self_signed_localhost():
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem) + private


ONE_FETCH = """
import asyncio, sys
from sidecar.retrieval.search.client import ProviderQuery, Provider, ProviderClient
async def main():
    client = ProviderClient()
    await client.fetch(Provider(type="searxng", url=sys.argv[1]), ProviderQuery("tide pools", 5))
    await client.close()
asyncio.run(main())
"""


@pytest.mark.slow
async def test_a_private_certificate_is_trusted_only_through_ssl_cert_file(fetch, aiohttp_raw_server, tmp_path):
    bundle = tmp_path / "localhost.pem"
    bundle.write_bytes(self_signed_localhost())
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(bundle)
    url = f"https://localhost:{(await aiohttp_raw_server(ANSWER, ssl=context)).port}"
    with pytest.raises(ProviderError, match="SSL_CERT_FILE"):
        await fetch(url)
    # The variable is read when a process starts.
    environ = {**os.environ, "SSL_CERT_FILE": str(bundle)}
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", ONE_FETCH, url, env=environ)
    assert await process.wait() == 0
