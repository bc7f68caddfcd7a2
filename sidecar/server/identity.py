"""Who is calling."""

import hashlib
import re
from collections.abc import Mapping

from aiohttp import web
from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.engine.history.keys import CallerScope
from sidecar.types import Caller
from sidecar.upstream import Upstream, UpstreamError
from sidecar.upstream.client import KEY_HEADERS

USER = web.RequestKey("sidecar_user", str)
"""An application's own sign-in sets `request[USER]` to name the caller."""

_MAX_CHARS = 200
_DIGEST_ENDING = re.compile(r"…[0-9a-f]{32}\Z")
_OTHER_CREDENTIALS = ("Cookie", "x-goog-api-key", "X-OpenWebUI-User-Id")
_PROJECT = ("x-sidecar-project", "OpenAI-Project")
_CONVERSATION = ("x-sidecar-conversation", "X-OpenWebUI-Chat-Id")


def client_key(request: web.Request) -> str:
    authorization = request.headers.get("Authorization", "")
    return authorization.split(" ", 1)[-1].strip() or request.headers.get("x-api-key", "")


def user_for_key(key: str) -> str:
    return "key-" + hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()[:16]


def claimed_caller(request: web.Request, settings: Settings) -> Caller:
    """The caller as the request names them. The model server has not been asked whether it checks keys."""
    user, key = request.get(USER, ""), client_key(request)
    if not user and settings.users.identify_by == "header":
        user = _header_text(request.headers.get(settings.users.header, ""))
    elif not user and settings.users.identify_by == "api_key" and key:
        user = user_for_key(key)
    context = _first(request, _PROJECT), _first(request, _CONVERSATION)
    return Caller(_printable_name(str(user)), *context, signed_in=bool(request.get(USER)), key=key)


async def identify(request: web.Request, settings: Settings, upstream: Upstream) -> Caller:
    caller = claimed_caller(request, settings)
    if settings.users.identify_by == "api_key" and not caller.signed_in:
        return replace(caller, user=await _key_holder(request, upstream))
    return caller


def credentials(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in KEY_HEADERS if name in headers}


def cache_scope(request: web.Request, settings: Settings) -> CallerScope:
    headers = request.headers
    claimed = [headers.get(name, "") for name in (*KEY_HEADERS, *_OTHER_CREDENTIALS, *_PROJECT, settings.users.header)]
    return CallerScope((str(request.get(USER, "")), *claimed), _first(request, _CONVERSATION))


async def _key_holder(request: web.Request, upstream: Upstream) -> str:
    """Nobody, unless the upstream has checked this very key: else each made-up key would get a fresh limit."""
    key = client_key(request)
    try:
        if not key or not await upstream.checks_keys():
            return ""
        # Of two different keys, the upstream may have checked the other.
        if request.headers.get("x-api-key", key) != key and not await upstream.accepts(key):
            key = request.headers["x-api-key"]
    except UpstreamError:
        return ""
    return user_for_key(key)


def _first(request: web.Request, names: tuple[str, ...]) -> str:
    for name in names:
        if name in request.headers:
            return _printable_name(_header_text(request.headers[name]))
    return ""


def _header_text(value: str) -> str:
    """Node and Python send a header as Latin-1, whose bytes aiohttp hands over as surrogates."""
    try:
        value.encode()
    except UnicodeError:
        return value.encode(errors="surrogateescape").decode("latin-1")
    return value


def _printable_name(name: str) -> str:
    """An ordinary name stays as it is. Any other ends in its digest, so that no two names become one."""
    if len(name) <= _MAX_CHARS and name.isprintable() and name == name.strip() and not _DIGEST_ENDING.search(name):
        return name
    ending = "…" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
    return "".join(filter(str.isprintable, name[: _MAX_CHARS - len(ending)])).strip() + ending
