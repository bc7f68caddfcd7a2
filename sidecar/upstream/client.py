"""The client for the model server."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterable, AsyncIterator, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from ipaddress import ip_address
from typing import Any, Self

import aiohttp
from cachetools import TTLCache
from multidict import CIMultiDict
from yarl import URL

from sidecar.clock import SYSTEM_CLOCK, Clock
from sidecar.jsonio import as_dict, as_list, as_str, dumps, loads
from sidecar.upstream.key_check import KeyVerdict, judge

FACT_MEMORY_S = 60
_PIECE_BYTES = 2**20
_OWN_CALL = aiohttp.ClientTimeout(total=5)
_ERROR_BYTES = 2**14
_NO_ROUTE = (404, 405)
KEY_HEADERS = ("Authorization", "x-api-key", "api-key")
_PROBES: tuple[tuple[str, str, Any], ...] = (("GET", "/models", None), ("POST", "/chat/completions", {}))
# The sockets opened for the request in hand. None opened means that it went out on a pooled connection.
_dialled: ContextVar[list[object] | None] = ContextVar("dialled", default=None)


class UpstreamError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


@lru_cache
def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listed_name(entry: Any) -> str:
    """The name in one entry of a model list. vllm-router lists bare names."""
    return as_str(entry) or next(filter(None, (as_str(as_dict(entry).get(key)) for key in ("id", "model", "name"))), "")


def _dial(address: Any) -> socket.socket:
    if (dialled := _dialled.get()) is not None:
        dialled.append(address)
    return socket.socket(*address[:3])


def _session(**pooling: Any) -> aiohttp.ClientSession:
    """A session for relaying: it adds no default headers, keeps no cookies and has no connection limit."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_dial, **pooling),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent", "Content-Type"),
    )


class Upstream:
    def __init__(self, url: str, api_key: Callable[[], str], clock: Clock = SYSTEM_CLOCK) -> None:
        self.root = str(URL(url)).rstrip("/").removesuffix("/v1")
        # What replaces a client's /v1. None until known: a path such as `/v1beta/openai` may or may not need /v1 too.
        self._version = "/v1" if URL(url).path.rstrip("/").endswith("/v1") or not URL(url).path.strip("/") else None
        self.on_loopback = is_loopback(URL(url).host or "")
        self.outages = 0  # failed connections. What answers after one may be another kind of server
        self._api_key = api_key  # for the sidecar's own calls, never a client's
        self._checks_keys: TTLCache[None, bool] = TTLCache(1, FACT_MEMORY_S, clock.monotonic)

    async def __aenter__(self) -> Self:
        self.session = _session(keepalive_timeout=4)  # uvicorn and llama.cpp hang up after 5 s
        self._unpooled = _session(force_close=True)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()
        await self._unpooled.close()

    @property
    def own_key(self) -> dict[str, str]:
        return _bearer(self._api_key())

    async def locate(self, path: str, headers: Mapping[str, str]) -> URL:
        """The URL for a client's path. Where that is in doubt, the server is asked, with the caller's key."""
        return self._url(path, await self._find_version(headers) if self._in_doubt(path) else self._version)

    def _url(self, path: str, version: str | None) -> URL:
        return URL(self.root + (path[3:] if version == "" and path.startswith("/v1/") else path), encoded=True)

    def _in_doubt(self, path: str) -> bool:
        return self._version is None and path.startswith("/v1/")

    async def _find_version(self, headers: Mapping[str, str]) -> str | None:
        """Whether the routes need /v1. A refusal or an outage may be one caller's, so it is not remembered."""
        key = {name: headers[name] for name in KEY_HEADERS if name in headers}
        with suppress(UpstreamError):
            for version in ("/v1", ""):
                for method, path, body in _PROBES:
                    status, _ = await self._call(method, self._url(f"/v1{path}", version), key, body)
                    if status in (200, 400, 422):
                        self._version = version
                    if status not in _NO_ROUTE:
                        return version
        return None

    async def _moved(self, path: str, tried: URL, status: int, headers: Mapping[str, str]) -> URL | None:
        """Where to try again, if the first try missed because the server has no /v1."""
        return url if status in _NO_ROUTE and (url := await self.locate(path, headers)) != tried else None

    async def send(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None,
        decompress: bool = False,
    ) -> aiohttp.ClientResponse:
        """Raises UpstreamError when no reply comes."""
        options: dict[str, Any] = {"headers": headers, "auto_decompress": decompress}
        if not (body is None or isinstance(body, bytes)):  # an upload cannot be sent twice
            return await self._send(method, await self.locate(path, headers), body, options)
        url = self._url(path, self._version)
        reply = await self._send(method, url, body, options)
        if moved := await self._moved(path, url, reply.status, headers):
            reply.release()
            return await self._send(method, moved, body, options)
        return reply

    async def _send(
        self, method: str, url: URL, body: bytes | AsyncIterable[bytes] | None, options: Mapping[str, Any]
    ) -> aiohttp.ClientResponse:
        try:
            # An upload never risks a pooled connection.
            if body is None or isinstance(body, bytes):
                dialled: list[object] = []
                _dialled.set(dialled)
                try:
                    return await self.session.request(method, url, allow_redirects=False, **_with_body(options, body))
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                    if dialled:
                        raise
            return await self._unpooled.request(method, url, allow_redirects=False, **_with_body(options, body))
        except (aiohttp.ClientError, OSError) as error:
            self.outages += isinstance(error, aiohttp.ClientConnectorError)
            raise _unreachable(error) from error

    async def models(self) -> list[str]:
        status, reply = await self.call("GET", "/v1/models", self.own_key)
        if status != 200 or not isinstance(reply, dict):
            raise UpstreamError(f"The model server answered /v1/models with status {status} and no list.", status)
        return [name for entry in as_list(reply.get("data") or reply.get("models")) if (name := listed_name(entry))]

    async def check_key(
        self, headers: Mapping[str, str], path: str = "/v1/chat/completions"
    ) -> tuple[KeyVerdict, aiohttp.ClientResponse]:
        """The verdict on the key in these headers, and the closed response that it rests on."""
        headers = CIMultiDict(headers)
        headers["Content-Type"] = "application/json"
        async with await self.send("POST", path, headers, b"{}", decompress=True) as response:
            return judge(response.status, await read_error(response)), response

    async def accepts(self, key: str) -> bool:
        """False only where the server refuses the key. One that checks no keys accepts any."""
        try:
            async with asyncio.timeout(_OWN_CALL.total):
                verdict, response = await self.check_key(_bearer(key))
        except TimeoutError as error:
            raise _unreachable(error) from error
        if verdict == "unavailable":
            raise UpstreamError(
                f"The model server could not check the key (status {response.status}).", response.status
            )
        return verdict != "refused"

    async def checks_keys(self) -> bool:
        checks = self._checks_keys.get(None)
        if checks is None:
            checks = self._checks_keys[None] = not await self.accepts(f"sk-{secrets.token_hex(16)}")
        return checks

    async def call(self, method: str, path: str, headers: Mapping[str, str], body: Any = None) -> tuple[int, Any]:
        """A short request of the sidecar's own. Gives the status and the JSON, or None for any other body."""
        url = self._url(path, self._version)
        status, reply = await self._call(method, url, headers, body)
        if moved := await self._moved(path, url, status, headers):
            return await self._call(method, moved, headers, body)
        return status, reply

    async def _call(self, method: str, url: URL, headers: Mapping[str, str], body: Any) -> tuple[int, Any]:
        data = None if body is None else dumps(body)
        headers = {**headers, "Content-Type": "application/json"}
        try:
            async with self._unpooled.request(
                method, url, headers=headers, data=data, timeout=_OWN_CALL, allow_redirects=False
            ) as response:
                content = await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise _unreachable(error) from error
        try:
            return response.status, loads(content)
        except ValueError:
            return response.status, None


def _with_body(options: Mapping[str, Any], body: bytes | AsyncIterable[bytes] | None) -> dict[str, Any]:
    """A large body goes out in pieces, because aiohttp would make a whole copy of one that is written at once."""
    if isinstance(body, bytes) and len(body) > _PIECE_BYTES:
        headers = CIMultiDict(options["headers"])
        headers["Content-Length"] = str(len(body))
        return {**options, "headers": headers, "data": _pieces(body)}
    return {**options, "data": body}


async def _pieces(body: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(body), _PIECE_BYTES):
        yield body[start : start + _PIECE_BYTES]
        await asyncio.sleep(0)  # other streams go on meanwhile


async def read_error(response: aiohttp.ClientResponse) -> str:
    """The opening of an error's body."""
    with suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(5):
            return (await response.content.read(_ERROR_BYTES)).decode(errors="replace")
    return ""


def _bearer(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


def _unreachable(error: Exception) -> UpstreamError:
    """Names the cause but not the address, which is none of a client's business."""
    return UpstreamError(f"The model server cannot be reached ({type(error).__name__}).")
