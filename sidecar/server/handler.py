"""One request to a model API, from its body to its outcome."""

from contextlib import suppress
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from sidecar.engine.commands import Fail, Finish
from sidecar.engine.offer import with_search
from sidecar.engine.planner import plain_plan
from sidecar.protocols.apis import Api
from sidecar.protocols.decoder import CUT_SHORT
from sidecar.protocols.request import ClientRequest, build_request
from sidecar.server.body import BadBody, RequestBody
from sidecar.server.driver import CallContext, Driver, Relayed
from sidecar.server.identity import cache_scope, claimed_caller, client_key, credentials, identify
from sidecar.server.relay import BODY_HEADERS, error_response, relay_reply, upstream_headers
from sidecar.server.stream import ClientStream
from sidecar.server.threads import in_thread_if_large
from sidecar.services import Services
from sidecar.store import StoreError
from sidecar.toolcalls.definitions import SEARCH
from sidecar.tracing import CLIENT_LEFT, REQUEST_ID_HEADER, Ending, Trace
from sidecar.types import Caller
from sidecar.upstream import UpstreamError

_TRACE = web.RequestKey("sidecar_trace", Trace)
_MAX_TRACEPARENT = 55


class RequestHandler:
    def __init__(self, http: web.Request, services: Services, api: Api) -> None:
        self._http = http
        self._services = services
        self._api = api
        self._settings = services.live.current  # one snapshot for the whole request
        self._trace = http[_TRACE] = Trace(services.clock.time(), api.format.name)
        self._ending: Ending | None = None  # where the status does not tell it

    async def serve(self) -> web.StreamResponse:
        trace = self._trace
        trace.traceparent = self._http.headers.get("traceparent", "")[:_MAX_TRACEPARENT]
        trace.name_caller(claimed_caller(self._http, self._settings))
        try:
            with RequestBody(self._http, self._services) as body:
                response = await self._respond(body)
            trace.status = response.status
            trace.ending = self._ending or _ending_of(response.status)
            return response
        except ConnectionError:
            return web.Response(status=CLIENT_LEFT)
        except Exception:
            trace.status, trace.ending = 500, "upstream_error"  # our own fault, which the error alerts must see too
            raise
        finally:
            trace.seconds = trace.now()
            self._services.finish(trace)

    async def _respond(self, body: RequestBody) -> web.StreamResponse:
        trace = self._trace
        trace.not_offered = "unreadable"
        try:
            await body.read()
            if body.json is None:  # whether it is wrong is for the model server to say
                return await self._relay(body.sent)
            parse = partial(self._api.format.parse, body.raw, body.json, body.blobs)
            request = await in_thread_if_large(body.raw, parse)
            trace.model = request.model[:200].encode(errors="replace").decode()
            if stored_id := request.api.stored_id(request):
                kept = self._services.conversations.of_response(cache_scope(self._http, self._settings), request)
                request = request.api.resume(request, await self._services.recall(stored_id), kept)
            if request.api.context_tokens(request.body):
                self._services.profiles.note_resize(request.model)
            offer = with_search(request, self._http.headers, self._settings)
            if isinstance(offer, ClientRequest):
                trace.not_offered = None if request.api.generates else "counts_tokens"
                return await self._answer(offer)
            trace.not_offered = offer
            if request.untouched:
                return await self._relay(body.sent)
            build = partial(build_request, request, plain_plan(request))
            return await self._relay(await in_thread_if_large(request.raw, build), BODY_HEADERS)
        except BadBody as error:
            return error_response(self._api, error.status, str(error))
        except UpstreamError as error:
            self._ending = "upstream_error"
            return error_response(self._api, 502, str(error))

    async def _relay(self, body: bytes, stale: tuple[str, ...] = ()) -> web.StreamResponse:
        headers = upstream_headers(self._http, self._services, stale)
        with self._trace.round() as span:
            try:
                reply = await self._services.upstream.send("POST", self._http.rel_url.raw_path_qs, headers, body)
            except UpstreamError:
                span.ending = "unreachable"
                raise
            span.status, span.ending = reply.status, "relayed"
            return await relay_reply(self._http, reply, on_cut=self._on_cut)

    async def _answer(self, request: ClientRequest) -> web.StreamResponse:
        http, services, settings = self._http, self._services, self._settings
        headers = upstream_headers(http, services, BODY_HEADERS)
        headers["Accept-Encoding"] = "identity"
        path, scope = http.rel_url.raw_path_qs, cache_scope(http, settings)
        context = CallContext(path, headers, self._identify, credentials(headers), client_key(http), scope)
        driver = await Driver.create(services, settings, self._api, request, context, self._trace)
        stream = ClientStream(http, driver.encoder, request.stream, settings.web_search.header, services.standalone)
        try:
            match await driver.drive(stream):
                case Relayed() as relayed:
                    stream.stop()
                    return await self._relay_round(relayed, driver, request.stream)
                case Fail(message, usage):
                    self._ending = "upstream_error"
                    if not stream.has_begun:
                        return error_response(self._api, 502, message)
                    return await stream.end(driver.encoder.fail(message, usage))
                case Finish() as finish:
                    if stored := driver.encoder.stored_id():
                        with suppress(StoreError):
                            await services.store.remember(*stored)
                    return await stream.end(driver.finish(finish))
        finally:
            stream.stop()

    async def _relay_round(self, relayed: Relayed, driver: Driver, streams: bool) -> web.StreamResponse:
        def on_cut() -> bytes:
            """A stream that was ours to answer ends in an error event, also where it fell back to being relayed."""
            self._on_cut()
            if self._ending == "upstream_error" and streams:
                return driver.encoder.frame_break + driver.encoder.fail(CUT_SHORT, {})
            return b""

        offered = {self._settings.web_search.header: SEARCH} if relayed.offers_search else {}
        span = self._trace.rounds[-1]
        try:
            return await relay_reply(self._http, relayed.response, decoded=True, on_cut=on_cut, extra=offered)
        finally:
            span.seconds = self._trace.now() - span.start

    async def _identify(self) -> Caller:
        caller = await identify(self._http, self._settings, self._services.upstream)
        self._trace.name_caller(caller)
        return replace(caller, model=self._trace.model)

    def _on_cut(self) -> bytes:
        transport = self._http.transport
        self._ending = "upstream_error" if transport and not transport.is_closing() else "cancelled"
        return b""


def _ending_of(status: int) -> Ending:
    return "ok" if status < 400 else "refused" if status < 500 else "upstream_error"


async def add_request_id(request: web.Request, response: web.StreamResponse) -> None:
    """For aiohttp's `on_response_prepare`, which sees every kind of response."""
    if trace := request.get(_TRACE):
        response.headers[REQUEST_ID_HEADER] = trace.id
