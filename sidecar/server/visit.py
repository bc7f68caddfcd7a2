"""One request to a model API, from its body to its outcome."""

from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Literal

import aiohttp
import structlog
from aiohttp import web
from multidict import CIMultiDict

from sidecar.protocols.exchange import Exchange
from sidecar.protocols.round import CUT_SHORT
from sidecar.protocols.tools import SEARCH
from sidecar.server.body import BadBody, RequestBody
from sidecar.server.identity import identify, memory_scope
from sidecar.server.ladder import Ladder, Rung
from sidecar.server.lookups import Lookups
from sidecar.server.loop import Clock, Loop
from sidecar.server.offer import is_offered
from sidecar.server.relay import OF_THE_BYTES, passed_on, refusal, relay_reply, upstream_headers
from sidecar.server.stream import Stream
from sidecar.services import Services
from sidecar.store import StoreError
from sidecar.types import Fallback, Outcome
from sidecar.upstream import UpstreamError
from sidecar.upstream.refusals import refusal_key

log = structlog.get_logger()


class Visit:
    def __init__(self, request: web.Request, services: Services, dialect: type[Exchange]) -> None:
        self._request = request
        self._services = services
        self._dialect = dialect
        self._settings = services.live.current  # one snapshot for the whole request
        self._began = perf_counter()
        self._exchange: Exchange | None = None
        self._stream: Stream | None = None
        self._headers: CIMultiDict[str] = CIMultiDict()  # of our own answer
        self._clock = Clock()
        self._fallbacks: list[Fallback] = []
        self._searches = 0
        self._result: Literal["ok", "upstream_error", "refused", "cancelled"] | None = None

    async def serve(self) -> web.StreamResponse:
        status = 499  # the client left
        self._services.metrics.active += 1
        try:
            with RequestBody(self._request, self._services) as body:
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
            self._services.metrics.active -= 1
            if self._stream:
                self._stream.stop()
            self._report(status)
            if self._exchange:
                self._exchange.release()

    async def _respond(self, body: RequestBody) -> web.StreamResponse:
        try:
            await body.read()
            exchange = self._exchange = await self._understand(body)
            if exchange and is_offered(exchange, self._request.headers, self._settings):
                if refusal_key(exchange.api, exchange.body) not in self._services.upstream.tool_refusals:
                    return await self._converse(exchange)
                self._fallbacks.append("refuses_tools")
            if exchange and exchange.raw is None:
                return await self._pass_on(exchange.plain(), OF_THE_BYTES)
            return await self._pass_on(body.sent)
        except BadBody as error:
            return refusal(self._dialect, error.status, str(error))
        except UpstreamError as error:
            self._result = "upstream_error"
            if self._exchange and self._stream and self._stream.response:
                return await self._stream.end(self._exchange.error_event(str(error)))
            return refusal(self._dialect, 502, str(error))

    async def _understand(self, body: RequestBody) -> Exchange | None:
        """None for a body that is no request of this API. Whether it is wrong is for the upstream to say."""
        exchange = None if body.json is None else self._dialect.parse(body.raw, body.json, body.blobs)
        if exchange and (name := exchange.refers_to()):
            exchange.resume(await self._services.recall(name))
        return exchange

    async def _pass_on(self, body: bytes, stale: tuple[str, ...] = ()) -> web.StreamResponse:
        headers = upstream_headers(self._request, self._services, stale)
        began = perf_counter()
        try:
            reply = await self._services.upstream.send("POST", self._request.rel_url.raw_path_qs, headers, body)
            return await relay_reply(self._request, reply, on_cut=self._cut)
        finally:
            self._clock.rounds = (perf_counter() - began,)

    async def _converse(self, exchange: Exchange) -> web.StreamResponse:
        request, services, settings = self._request, self._services, self._settings
        headers = upstream_headers(request, services, OF_THE_BYTES)
        headers["Accept-Encoding"] = "identity"
        if exchange.client_tools:
            services.memory.restore(memory_scope(request, settings), exchange)
        lookups = Lookups(services, settings, exchange, partial(identify, request, settings, services.upstream))
        ladder = Ladder(exchange, services.upstream, lookups.tools, await self._note(exchange))
        if not exchange.generates:
            return await self._pass_on(ladder.request([]), OF_THE_BYTES)
        ask = partial(services.upstream.send, "POST", request.rel_url.raw_path_qs, headers, decompress=True)
        stream = self._stream = Stream(request, exchange, services.standalone) if exchange.stream else None
        loop = Loop(exchange, ladder, lookups, ask, self._accepted, stream)
        self._clock, self._fallbacks = loop.clock, ladder.steps
        try:
            reply = await loop.run()
        finally:
            self._searches = len(lookups.ran)

        if reply:
            if ladder.rung is Rung.PLAIN and not reply.ok and not loop.turns:
                self._fallbacks = []  # the client's own request is at fault, as with an unknown model
            if stream:
                stream.stop()
            offered = {} if ladder.rung is Rung.PLAIN else {settings.web_search.header: SEARCH}
            began = perf_counter()
            response = await relay_reply(request, reply, decoded=True, on_cut=self._cut, extra=offered)
            self._clock.rounds = (*self._clock.rounds[:-1], self._clock.rounds[-1] + perf_counter() - began)
            return response
        if loop.turns and (last := exchange.rounds[-1]).hands_over:
            turns = [exchange.lasting(turn) for turn in loop.turns]
            services.memory.keep(memory_scope(request, settings), exchange, exchange.call_key(last), turns)
        if state := exchange.leaves():
            with suppress(StoreError):
                await services.store.remember(*state)
        ending = exchange.finish(loop.out_of_tokens)
        if stream:
            return await stream.end(ending)
        self._headers["Content-Type"] = "application/json"
        return web.Response(body=ending, headers=self._headers)

    async def _note(self, exchange: Exchange) -> str:
        note = self._settings.web_search.system_note if exchange.takes_note else ""
        if note and not exchange.has_system_message:
            headers = self._request.headers
            key = {"Authorization": headers["Authorization"]} if "Authorization" in headers else {}
            if await self._services.upstream.has_own_prompt(exchange.model, key):
                return ""
        return note

    def _accepted(self, reply: aiohttp.ClientResponse) -> None:
        self._headers = passed_on(reply.headers, OF_THE_BYTES)
        self._headers[self._settings.web_search.header] = SEARCH
        if self._stream:
            self._stream.accepted(self._headers)

    def _cut(self) -> bytes:
        """A stream that was ours to answer ends in an error event, also where it fell back to being relayed."""
        transport = self._request.transport
        self._result = "upstream_error" if transport and not transport.is_closing() else "cancelled"
        if self._result == "upstream_error" and self._exchange and self._stream:
            return self._exchange.frame_break + self._exchange.error_event(CUT_SHORT)
        return b""

    def _report(self, status: int) -> None:
        exchange, clock, began = self._exchange, self._clock, self._began
        duration = perf_counter() - began
        tokens = [past.tokens() for past in exchange.rounds] if exchange else []
        outcome = Outcome(
            api=self._dialect.api,
            model=exchange.model[:200] if exchange else "",
            result=self._result or "cancelled",
            status=status,
            duration=duration,
            searches=self._searches,
            first_token=clock.first_token and clock.first_token - began,
            first_answer=clock.first_answer and clock.first_answer - began,
            rounds=clock.rounds,
            overhead=duration - sum(clock.rounds) - clock.searching,
            fallbacks=tuple(self._fallbacks),
            prompt_tokens=sum(prompt for prompt, _ in tokens),
            completion_tokens=sum(completion for _, completion in tokens),
            cited=exchange.cited if exchange else 0,
            invented=exchange.invented if exchange else 0,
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
        )
