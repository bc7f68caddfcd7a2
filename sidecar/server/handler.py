"""One request to a model API, from its body to its outcome."""

from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Literal

import structlog
from aiohttp import web
from msgspec.structs import replace

from sidecar.engine.commands import Fail, Finish
from sidecar.engine.offer import with_search
from sidecar.engine.planner import plain_plan
from sidecar.protocols.apis import Api
from sidecar.protocols.decoder import CUT_SHORT
from sidecar.protocols.request import ClientRequest, build_request
from sidecar.server.body import BadBody, RequestBody
from sidecar.server.driver import CallContext, Driver, Relayed, Report
from sidecar.server.identity import cache_scope, client_key, credentials, identify
from sidecar.server.relay import BODY_HEADERS, error_response, relay_reply, upstream_headers
from sidecar.server.stream import ClientStream
from sidecar.services import Services
from sidecar.store import StoreError
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import Caller, Outcome
from sidecar.upstream import UpstreamError

log = structlog.get_logger()


class RequestHandler:
    def __init__(self, http: web.Request, services: Services, api: Api) -> None:
        self._http = http
        self._services = services
        self._api = api
        self._settings = services.live.current  # one snapshot for the whole request
        self._began = perf_counter()
        self._model = ""
        self._driver: Driver | None = None
        self._report = Report()
        self._result: Literal["ok", "upstream_error", "refused", "cancelled"] | None = None

    async def serve(self) -> web.StreamResponse:
        status = 499  # the client left
        try:
            with RequestBody(self._http, self._services) as body:
                response = await self._respond(body)
            status = response.status
            self._result = self._result or ("ok" if status < 400 else "refused" if status < 500 else "upstream_error")
            return response
        except ConnectionError:
            return web.Response(status=status)
        except Exception:
            status, self._result = 500, "upstream_error"  # our own fault, which the error alerts must see too
            raise
        finally:
            self._record(status)
            self._driver = None

    async def _respond(self, body: RequestBody) -> web.StreamResponse:
        try:
            await body.read()
            if body.json is None:  # whether it is wrong is for the model server to say
                return await self._relay(body.sent)
            request = self._api.format.parse(body.raw, body.json, body.blobs)
            self._model = request.model[:200].encode(errors="replace").decode()
            if stored_id := request.api.stored_id(request):
                kept = self._services.conversations.of_response(cache_scope(self._http, self._settings), request)
                request = request.api.resume(request, await self._services.recall(stored_id), kept)
            if request.api.context_tokens(request.body):
                self._services.profiles.note_resize(request.model)
            if searching := with_search(request, self._http.headers, self._settings):
                return await self._answer(searching)
            if request.untouched:
                return await self._relay(body.sent)
            return await self._relay(build_request(request, plain_plan(request)), BODY_HEADERS)
        except BadBody as error:
            return error_response(self._api, error.status, str(error))
        except UpstreamError as error:
            self._result = "upstream_error"
            return error_response(self._api, 502, str(error))

    async def _relay(self, body: bytes, stale: tuple[str, ...] = ()) -> web.StreamResponse:
        headers = upstream_headers(self._http, self._services, stale)
        began = perf_counter()
        try:
            reply = await self._services.upstream.send("POST", self._http.rel_url.raw_path_qs, headers, body)
            return await relay_reply(self._http, reply, on_cut=self._on_cut)
        finally:
            self._report.rounds.append(perf_counter() - began)

    async def _answer(self, request: ClientRequest) -> web.StreamResponse:
        http, services, settings = self._http, self._services, self._settings
        headers = upstream_headers(http, services, BODY_HEADERS)
        headers["Accept-Encoding"] = "identity"
        path, scope = http.rel_url.raw_path_qs, partial(cache_scope, http, settings)
        context = CallContext(path, headers, self._identify, credentials(headers), client_key(http), scope)
        driver = await Driver.create(services, settings, self._api, request, context)
        self._driver, self._report = driver, driver.report
        stream = ClientStream(http, driver.encoder, request.stream, settings.web_search.header, services.standalone)
        try:
            match await driver.drive(stream):
                case Relayed() as relayed:
                    stream.stop()
                    return await self._relay_round(relayed, driver, request.stream)
                case Fail(message, usage):
                    self._result = "upstream_error"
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
            if self._result == "upstream_error" and streams:
                return driver.encoder.frame_break + driver.encoder.fail(CUT_SHORT, {})
            return b""

        offered = {self._settings.web_search.header: SEARCH} if relayed.offers_search else {}
        began = perf_counter()
        response = await relay_reply(self._http, relayed.response, decoded=True, on_cut=on_cut, extra=offered)
        self._report.rounds[-1] += perf_counter() - began
        return response

    async def _identify(self) -> Caller:
        return replace(await identify(self._http, self._settings, self._services.upstream), model=self._model)

    def _on_cut(self) -> bytes:
        transport = self._http.transport
        self._result = "upstream_error" if transport and not transport.is_closing() else "cancelled"
        return b""

    def _record(self, status: int) -> None:
        driver, report, began = self._driver, self._report, self._began
        duration = perf_counter() - began
        outcome = Outcome(
            api=self._api.format.name,
            model=self._model,
            result=self._result or "cancelled",
            status=status,
            duration=duration,
            first_token=report.first_token and report.first_token - began,
            first_answer=report.first_answer and report.first_answer - began,
            rounds=tuple(report.rounds),
            overhead=duration - sum(report.rounds) - report.searching,
            searches=report.searches,
            fallbacks=tuple(report.fallbacks),
            prompt_tokens=report.prompt_tokens,
            completion_tokens=report.completion_tokens,
            cited=len(driver.encoder.cited) if driver else 0,
            strategy=(report.strategy.name, report.strategy.reason) if report.strategy else None,
            invented=len(driver.encoder.invented) if driver else 0,
        )
        self._services.metrics.record(outcome)
        log.info(
            "request",
            api=outcome.api,
            model=outcome.model,
            outcome=outcome.result,
            status=status,
            ms=round(duration * 1000),
            searches=outcome.searches,
            fallbacks=outcome.fallbacks,
            **(dict(zip(("strategy", "because"), outcome.strategy, strict=True)) if outcome.strategy else {}),
        )
