"""Carries out one `Run`'s commands. It owns the sockets, the tasks and the clocks, and decides nothing."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Self

import aiohttp
import structlog
from msgspec import Struct, field
from multidict import CIMultiDict

from sidecar.config import Settings
from sidecar.engine.commands import CallModel, CheckKey, Command, Fail, Finish, Retrieve
from sidecar.engine.history.cache import CallerScope
from sidecar.engine.lookups import Outcomes
from sidecar.engine.run import Run
from sidecar.evidence.sources import Sources
from sidecar.protocols.apis import CHAT, Api
from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import AnswerStyle
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Exchange, Lookup
from sidecar.protocols.request import ClientRequest, build_request
from sidecar.protocols.results import ModelOutput, Rejected, RoundResult
from sidecar.protocols.streaming.framing import FrameTooLong
from sidecar.protocols.streaming.transcoder import Transcoder
from sidecar.services import Services
from sidecar.types import Caller, Findings, LookupFailed, PageQuery, Query, Scope
from sidecar.upstream import UpstreamError
from sidecar.upstream.profile import ModelProfile

_ERROR_BYTES = 2**14
log = structlog.get_logger()


class CallContext(Struct, frozen=True):
    """Where a request's rounds go, and in whose name."""

    path: str
    headers: Mapping[str, str]
    identify: Callable[[], Awaitable[Caller]]
    credentials: Mapping[str, str]  # among the headers
    key: str = ""  # the caller's own, to keep it out of queries
    scope: Callable[[], CallerScope] = CallerScope


class Output:
    """Where the answer's frames go. This one drops them, which suits an answer that is not streamed."""

    has_begun = False

    def accepted(self, reply: aiohttp.ClientResponse) -> None:
        """The model server has begun to answer."""

    def observe(self, step: Command | RoundResult | Outcomes) -> None:
        """Hears of each command, and of what came of it."""

    def try_send(self, data: bytes) -> bool:
        """False where `send` is needed."""
        return False

    async def send(self, data: bytes) -> None:
        pass


class Clock(Struct):
    """Moments on `perf_counter`, and the waits that are not the sidecar's own time."""

    first_token: float | None = None
    first_answer: float | None = None
    rounds: list[float] = field(default_factory=list)
    searching: float = 0.0


class Driver:
    def __init__(
        self,
        services: Services,
        settings: Settings,
        api: Api,
        request: ClientRequest,
        context: CallContext,
        profile: ModelProfile,
    ) -> None:
        self._earlier: Sequence[Exchange] = ()
        if request.continues:
            lists = Scope(settings.web_search.allowed_domains, settings.web_search.blocked_domains)
            self._earlier = services.conversations.restore(context.scope(), request, lists)
        self.run = Run(request, settings, profile, self._earlier)
        # With no round before the search, only the server's kind tells which field the model will think on.
        thinks_on_reasoning = self.run.strategy.name == "first" and profile.server in ("vllm", "ollama")
        style = AnswerStyle(
            settings.web_search.citations == "links", "reasoning" if thinks_on_reasoning else "reasoning_content"
        )
        self.encoder = api.encoder(request, self.run.lookups.sources, style)
        self._profile = profile
        self.clock = Clock()
        self._services = services
        self._settings = settings
        self._api = api
        self._request = request
        self._context = context
        self._caller: Caller | None = None
        self._shown: set[str] = set()  # the ids of the lookups that the client has been told of
        self._tasks: dict[Query | PageQuery, asyncio.Task[Findings | LookupFailed]] = {}

    @classmethod
    async def create(
        cls, services: Services, settings: Settings, api: Api, request: ClientRequest, context: CallContext
    ) -> Self:
        profile = await services.profiles.get(request.model, context.credentials, api.format.name, request.body)
        return cls(services, settings, api, request, context, profile)

    async def drive(self, output: Output) -> Finish | aiohttp.ClientResponse:
        """Gives the end of our answer, or a reply to relay as it is. Raises UpstreamError when there is neither."""
        run = self.run
        command: Command = run.start()
        try:
            while True:
                output.observe(command)
                match command:
                    case CheckKey():
                        command = run.after_key_check(await self._check_key(output))
                    case CallModel():
                        result = await self._call_model(command, output)
                        if isinstance(result, aiohttp.ClientResponse):
                            run.relayed(result.status)
                            return result
                        output.observe(result)
                        command = run.after_round(result)
                    case Retrieve():
                        command = await self._retrieve(command, output)
                    case Finish():
                        return command
                    case Fail():
                        raise UpstreamError(command.message)
        finally:
            for task in self._tasks.values():
                task.cancel()
            for lesson in run.lessons:
                self._services.profiles.learn(lesson, self._request.model, self._api.format.name, self._request.body)

    def finish(self, command: Finish) -> bytes:
        """The end of the stream, or the whole body."""
        ending = self.encoder.finish(command.stop, self.run.usage.total)
        if not (self.run.lookups.exchanges or self._earlier):
            return ending
        cache, scope, exchanges = self._services.conversations, self._context.scope(), self.run.lookups.exchanges
        if exchanges:
            cache.keep(scope, self._request, self.encoder.answer(), exchanges)
        cache.keep_pages(
            scope, self._request, {cited.source.number: cited.source for cited in self.encoder.cited}.values()
        )
        if response_id := self.encoder.continuable_id():
            cache.keep_response(scope, response_id, [*self._earlier, *exchanges])
        return ending

    async def _check_key(self, output: Output) -> bool:
        """Once its key has passed, an empty request gets a 400 that names what it lacks.

        Nothing else proves it: vllm-router sends 422 before any check, and LiteLLM may refuse a key with 400 or 500.
        """
        path = self._context.path if self._api is CHAT else "/v1/chat/completions"
        headers = CIMultiDict(self._context.headers)
        headers["Content-Type"] = "application/json"
        async with await self._services.upstream.send("POST", path, headers, b"{}", decompress=True) as reply:
            text = await _error_text(reply)
            if passed := reply.status == 200 or (reply.status == 400 and ("messages" in text or "model" in text)):
                output.accepted(reply)  # a browser needs the server's CORS headers on the first marker
            return passed

    async def _call_model(self, command: CallModel, output: Output) -> RoundResult | aiohttp.ClientResponse:
        request, context = command.hidden or self._request, self._context
        encoder = self._api.encoder(request, Sources(), AnswerStyle()) if command.hidden else self.encoder
        if command.discard_last:
            encoder.discard_round()
        encoder.start_round()
        body, began = build_request(request, command.plan), perf_counter()
        try:
            reply = await self._services.upstream.send("POST", context.path, context.headers, body, decompress=True)
            del body  # it may be large, and the answer long
            if self.run.relays(reply.status) and not output.has_begun:
                return reply
            async with reply:
                if reply.status != 200:
                    return Rejected(ModelOutput(), await _error_text(reply), reply.status)
                output.accepted(reply)
                decoder = self._api.decoder(request, command.tools, self.run.lookups.is_quoted)
                reading = self._read(reply.content, Transcoder(decoder, encoder, self._on_call), decoder, output)
                # A separate task, so that a token does not resume the whole await chain.
                await (asyncio.create_task(reading) if request.stream and not reply.content.is_eof() else reading)
                if command.hidden:
                    self.clock.first_token = None
                return decoder.result()
        finally:
            self.clock.rounds.append(perf_counter() - began)

    async def _read(
        self, content: aiohttp.StreamReader, transcoder: Transcoder, decoder: Decoder, output: Output
    ) -> None:
        self.clock.first_answer = None
        read, feed, try_send, reads = content.readany, transcoder.feed, output.try_send, 0
        while True:
            try:
                if not (data := await read()):
                    break
                frames = feed(data)
            except aiohttp.ClientError:
                break  # whether the reply was whole is for the decoder to say
            except FrameTooLong as error:
                raise UpstreamError(str(error)) from None
            if frames and not try_send(frames):
                await output.send(frames)
            if transcoder.reads != reads:
                reads = transcoder.reads
                self._note_progress(decoder)
                if decoder.done:
                    await _drain(content)
                    break
        if frames := transcoder.close():
            await output.send(frames)
        self._note_progress(decoder)

    def _note_progress(self, decoder: Decoder) -> None:
        if self.clock.first_token is None and (decoder.answered or decoder.reasoned or self._shown):
            self.clock.first_token = perf_counter()
        if self.clock.first_answer is None and decoder.answered:
            self.clock.first_answer = perf_counter()

    def _on_call(self, call: ToolCall) -> None:
        for lookup in self.run.admit(call):
            self._start(lookup)

    def _start(self, lookup: Lookup) -> None:
        query, subject = lookup.query, ""
        if isinstance(query, Query):
            subject = self._services.retriever.redacted(query.text, self._context.key, self._settings)
        elif query:
            subject = query.url
        if query and not lookup.error and query not in self._tasks:
            self._tasks[query] = asyncio.create_task(self._look_up(query))
        self._shown.add(lookup.id)
        self.encoder.lookup_started(lookup, subject)

    async def _retrieve(self, command: Retrieve, output: Output) -> Command:
        for lookup in command.lookups:
            if lookup.id not in self._shown:
                self._start(lookup)
        await self._flush(output)
        self.clock.first_token = self.clock.first_token or perf_counter()
        began = perf_counter()
        try:
            size = await self._loaded_context()
            found = {query: await task for query, task in self._tasks.items()}
        finally:
            self.clock.searching += perf_counter() - began
        output.observe(found)
        following = self.run.after_lookups(found, size)
        for lookup in self.run.lookups.exchanges[-1].lookups:
            self.encoder.lookup_ended(lookup)
        await self._flush(output)
        return following

    async def _loaded_context(self) -> int | None:
        """Once a round with no size of its own has been answered, Ollama runs the model at its usual size."""
        own_size = self._request.api.context_tokens(self._request.body)
        if self._profile.context_guessed and self.run.usage.rounds and not (self.run.lookups.exchanges or own_size):
            return await self._services.profiles.loaded_context(self._request.model, self._context.credentials)
        return None

    async def _flush(self, output: Output) -> None:
        if frames := self.encoder.take():
            await output.send(frames)

    async def _look_up(self, query: Query | PageQuery) -> Findings | LookupFailed:
        try:
            self._caller = self._caller or await self._context.identify()
            return await self._services.retriever.retrieve(
                query, self._caller, self._settings, self.run.lookups.evidence_chars
            )
        except LookupFailed as error:
            return error.bare()
        except Exception:  # not even a bug in a search may break the request
            log.exception("lookup_crashed")
            return LookupFailed("failed", "The search failed")


async def _error_text(reply: aiohttp.ClientResponse) -> str:
    with suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(5):
            return (await reply.content.read(_ERROR_BYTES)).decode(errors="replace")
    return ""


async def _drain(content: aiohttp.StreamReader) -> None:
    """Waits a moment for the end of the body, without which the connection cannot be used again."""
    if not content.is_eof():
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(0.05):
                await content.wait_eof()
