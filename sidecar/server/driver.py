"""Carries out one `Run`'s commands. It owns the sockets, the tasks and the timers, and decides nothing."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Self

import aiohttp
from msgspec import Struct
from msgspec.structs import replace

from sidecar.config import Settings
from sidecar.engine.commands import (
    CallModel,
    CheckKey,
    Command,
    Fail,
    Finish,
    Relay,
    Remember,
    ShowLookup,
    ShowResults,
    StartLookup,
    UseStrategy,
    WaitForLookups,
    WithdrawResults,
)
from sidecar.engine.events import Event, KeyChecked, LookupsEnded, ResponseBegan, Unreachable
from sidecar.engine.history.keys import CallerScope, Conversation
from sidecar.engine.run import Run
from sidecar.engine.style import answer_style
from sidecar.evidence.sources import Sources
from sidecar.protocols.apis import CHAT, Api
from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import AnswerStyle
from sidecar.protocols.exchanges import Exchange, Lookup
from sidecar.protocols.request import ClientRequest, build_request
from sidecar.protocols.results import (
    Answered,
    CallsClientTool,
    CutOff,
    Empty,
    ModelOutput,
    Rejected,
    RoundResult,
    Wait,
    WantsLookups,
)
from sidecar.protocols.streaming.framing import FrameTooLong
from sidecar.protocols.streaming.transcoder import Transcoder
from sidecar.retrieval.steps import take_turn
from sidecar.server.threads import LARGE_BYTES, in_thread_if_large
from sidecar.services import Services
from sidecar.tracing import CitationCounts, RoundEnding, Trace
from sidecar.types import Caller, Findings, LookupFailed, PageQuery, Query, Scope
from sidecar.upstream import UpstreamError
from sidecar.upstream.client import read_error
from sidecar.upstream.profile import ModelProfile
from sidecar.upstream.restrictions import ModelUse

_ROUND_ENDINGS: dict[type[RoundResult], RoundEnding] = {
    Answered: "answered",
    WantsLookups: "called_our_tool",
    CallsClientTool: "called_client_tool",
    Empty: "empty",
    CutOff: "cut_off",
    Rejected: "rejected",
}


class CallContext(Struct, frozen=True):
    """Where a request's rounds go, and in whose name."""

    path: str
    headers: Mapping[str, str]
    identify: Callable[[], Awaitable[Caller]]
    credentials: Mapping[str, str]  # among the headers
    key: str = ""  # the caller's own, to keep it out of queries
    scope: CallerScope = CallerScope()

    def use_of(self, request: ClientRequest) -> ModelUse:
        return ModelUse(request.model, self.credentials, request.api.name, request.body, self.scope.credentials)


class Output:
    """Where the answer's frames go. This one drops them, which suits an answer that is not streamed."""

    has_begun = False

    def accepted(self, reply: aiohttp.ClientResponse) -> None:
        """The model server has begun to answer."""

    def observe(self, step: Command | Event) -> None:
        """Hears of each command, and of each event that answers one."""

    def try_send(self, data: bytes) -> bool:
        """False where `send` is needed."""
        return False

    async def send(self, data: bytes) -> None:
        pass


class Relayed(Struct, frozen=True):
    """A response of the model server that is the client's answer as it is. Nothing of it has been read."""

    response: aiohttp.ClientResponse
    offers_search: bool


class Driver:
    def __init__(
        self,
        services: Services,
        settings: Settings,
        api: Api,
        conversation: Conversation,
        context: CallContext,
        profile: ModelProfile,
        trace: Trace,
    ) -> None:
        request = conversation.request
        self._earlier: Sequence[Exchange] = ()
        if request.continues:
            lists = Scope(settings.web_search.allowed_domains, settings.web_search.blocked_domains)
            self._earlier = services.conversations.restore(conversation, lists)
        self.sources = Sources()
        self.encoder = api.encoder(request, self.sources, answer_style(request, settings, profile))
        self._trace = trace
        self._run = Run(request, settings, profile, self._earlier, self.sources)
        self._services = services
        self._settings = settings
        self._api = api
        self._conversation = conversation
        self._request = request
        self._context = context
        self._output = Output()
        self._response: aiohttp.ClientResponse | None = None  # the latest round's
        self._caller: Caller | None = None
        self._tasks: dict[Query | PageQuery, asyncio.Task[Findings | LookupFailed]] = {}

    @classmethod
    async def create(
        cls,
        services: Services,
        settings: Settings,
        api: Api,
        request: ClientRequest,
        context: CallContext,
        trace: Trace,
    ) -> Self:
        profile = await services.profiles.get(context.use_of(request))
        conversation = Conversation(context.scope, request)
        if len(request.raw) > LARGE_BYTES:  # a follow-up or a search would need them, and hold up other streams
            await asyncio.to_thread(conversation.digests)
        return cls(services, settings, api, conversation, context, profile, trace)

    async def drive(self, output: Output) -> Finish | Fail | Relayed:
        self._output = output
        commands = self._run.start()
        try:
            while True:
                *notices, command = commands
                self._carry_out(notices)
                if frames := self.encoder.take():
                    await output.send(frames)
                output.observe(command)
                match command:
                    case Finish() | Fail():
                        return command
                    case Relay():
                        return self._relayed(command)
                commands = await self._wait_for(command)
        finally:
            await self._cancel_lookups()

    def finish(self, command: Finish) -> bytes:
        """The end of the stream, or the whole body."""
        ending = self.encoder.finish(command.stop, command.usage)
        if self.encoder.cited or self.encoder.invented:
            self._trace.citations = self._count_citations()
        if command.exchanges or self._earlier:
            self._keep_for_follow_ups(command.exchanges)
        return ending

    def _count_citations(self) -> CitationCounts:
        cited = self.encoder.cited
        actions = Counter(citation.action for citation in cited)
        pages = self._trace.known_urls({citation.source.url for citation in cited})
        return CitationCounts(
            len(cited), len(self.encoder.invented), actions["kept"], actions["corrected"], actions["added"], pages
        )

    def _tell(self, event: Event) -> list[Command]:
        self._output.observe(event)
        return self._run.step(event)

    def _carry_out(self, notices: Sequence[Command]) -> None:
        for notice in notices:
            self._output.observe(notice)
            match notice:
                case UseStrategy(strategy):
                    self._trace.strategy, self._trace.strategy_reason = strategy.name, strategy.reason
                case StartLookup(query, evidence_chars):
                    self._tasks[query] = asyncio.create_task(self._look_up(query, evidence_chars))
                case ShowLookup(lookup):
                    self._trace.first_token = self._trace.first_token or self._trace.now()
                    self.encoder.lookup_started(lookup, self._subject(lookup))
                case ShowResults(lookups):
                    for lookup in lookups:
                        self.encoder.lookup_ended(lookup)
                        self._trace_evidence(lookup)
                case WithdrawResults():
                    self.encoder.withdraw_results()
                case Remember(fact):
                    self._services.profiles.learn(fact, self._context.use_of(self._request))

    async def _wait_for(self, command: Command) -> list[Command]:
        """Carries out a command that has a result, and gives the commands that follow from it."""
        try:
            match command:
                case CheckKey():
                    return self._tell(await self._check_key())
                case CallModel():
                    return await self._call_model(command)
                case WaitForLookups():
                    return self._tell(await self._wait_for_lookups(command))
        except UpstreamError as error:
            return self._tell(Unreachable(error))
        raise TypeError(f"{type(command).__name__} has no result")

    def _relayed(self, command: Relay) -> Relayed:
        assert self._response
        self._trace.client_at_fault = command.client_at_fault
        return Relayed(self._response, command.offers_search)

    def _keep_for_follow_ups(self, exchanges: Sequence[Exchange]) -> None:
        cache, conversation = self._services.conversations, self._conversation
        if exchanges:
            cache.keep(conversation, self.encoder.answer(), exchanges)
        cited = {citation.source.number: citation.source for citation in self.encoder.cited}
        cache.keep_pages(conversation, cited.values())
        if response_id := self.encoder.continuable_id():
            cache.keep_response(conversation.scope, response_id, [*self._earlier, *exchanges])

    async def _check_key(self) -> KeyChecked:
        path = self._context.path if self._api is CHAT else "/v1/chat/completions"
        verdict, response = await self._services.upstream.check_key(self._context.headers, path)
        if verdict == "accepted":
            self._output.accepted(response)  # a browser needs the server's CORS headers on the first marker
        return KeyChecked(verdict == "accepted")

    async def _call_model(self, command: CallModel) -> list[Command]:
        beside_others = self._services.metrics.active["model_api"] > 1
        with self._trace.round(command.hidden, command.fallback) as span:
            try:
                response = self._response = await self._send(command)
                span.status = response.status
                if relay := self._tell(ResponseBegan(response.status, self._output.has_begun)):
                    span.ending = "relayed"
                    return relay
                async with response:
                    result = await self._read_round(command, response)
            except UpstreamError:
                span.ending = "unreachable"
                raise
        span.ending = _ROUND_ENDINGS[type(result)]
        span.prompt_tokens, span.completion_tokens = result.output.prompt_tokens, result.output.completion_tokens
        first_token = span.first_token if command.request.stream else None
        wait = Wait(first_token or span.seconds, first_token is not None, beside_others)
        return self._tell(replace(result, output=replace(result.output, wait=wait)))

    async def _send(self, command: CallModel) -> aiohttp.ClientResponse:
        context = self._context
        body = await in_thread_if_large(command.request.raw, partial(build_request, command.request, command.plan))
        return await self._services.upstream.send("POST", context.path, context.headers, body, decompress=True)

    async def _read_round(self, command: CallModel, response: aiohttp.ClientResponse) -> RoundResult:
        request = command.request
        encoder = self._api.encoder(request, Sources(), AnswerStyle()) if command.hidden else self.encoder
        if command.discard_last:
            encoder.discard_round()
        encoder.start_round()
        if response.status != 200:
            return Rejected(ModelOutput(), await read_error(response), response.status)
        self._output.accepted(response)
        decoder = self._api.decoder(request, command.tools, command.is_quoted)
        transcoder = Transcoder(decoder, encoder, on_call=lambda call: self._carry_out(self._tell(call)))
        reading = self._read(response.content, transcoder, decoder, self._output)
        # A separate task, so that a token does not resume the whole await chain.
        await (asyncio.create_task(reading) if request.stream and not response.content.is_eof() else reading)
        return decoder.result()

    async def _read(
        self, content: aiohttp.StreamReader, transcoder: Transcoder, decoder: Decoder, output: Output
    ) -> None:
        self._trace.first_answer = None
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
        trace, span = self._trace, self._trace.rounds[-1]
        if span.first_token is None and (decoder.answered or decoder.reasoned):
            span.first_token = trace.now() - span.start
        if span.hidden:
            return
        if trace.first_token is None and span.first_token is not None:
            trace.first_token = trace.now()
        if trace.first_answer is None and decoder.answered:
            trace.first_answer = trace.now()

    def _trace_evidence(self, lookup: Lookup) -> None:
        if lookup.query and lookup.evidence and isinstance(findings := self._tasks[lookup.query].result(), Findings):
            self._trace.note_evidence(findings, len(lookup.evidence.web_text))

    def _subject(self, lookup: Lookup) -> str:
        """The query as it leaves, or the page's URL."""
        if isinstance(lookup.query, Query):
            return self._services.retriever.redacted(lookup.query.text, self._context.key, self._settings)
        return lookup.query.url if lookup.query else ""

    async def _wait_for_lookups(self, command: WaitForLookups) -> LookupsEnded:
        began, size = perf_counter(), None
        if self._trace.rounds:
            self._trace.rounds[-1].refused_calls = tuple(each.error.kind for each in command.lookups if each.error)
        try:
            if command.ask_context_size:
                size = await self._services.profiles.loaded_context(self._request.model, self._context.credentials)
            outcomes = {query: await task for query, task in self._tasks.items()}
            await take_turn()
            return LookupsEnded(outcomes, size)
        finally:
            self._trace.waited_for_lookups += perf_counter() - began

    async def _cancel_lookups(self) -> None:
        """Waits for them to end, so that the trace is whole when the request ends."""
        if running := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(running)

    async def _look_up(self, query: Query | PageQuery, evidence_chars: int) -> Findings | LookupFailed:
        await take_turn()
        try:
            self._caller = self._caller or await self._context.identify()
            return await self._services.retriever.retrieve(
                query, self._caller, self._settings, evidence_chars, self._trace
            )
        except LookupFailed as error:
            return error.bare()


async def _drain(content: aiohttp.StreamReader) -> None:
    """Waits a moment for the end of the body, without which the connection cannot be used again."""
    if not content.is_eof():
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(0.05):
                await content.wait_eof()
