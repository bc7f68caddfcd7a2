"""A question of the operator's own, put through the driver as a client's would be, and told step by step.

Times and outcomes come from the request's Trace. A step adds only the text that a trace must not hold.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress

import aiohttp
from msgspec import Struct

from sidecar.citations.check import Citations, check_urls
from sidecar.diagnostics import Problem, reply_problem, server_message, silence_problem, upstream_problem
from sidecar.engine.commands import CallModel, Command, Finish, UseStrategy, WaitForLookups
from sidecar.engine.events import Event, LookupsEnded, Unreachable
from sidecar.engine.given_urls import given_url
from sidecar.engine.history.keys import CallerScope
from sidecar.jsonio import Json, as_dict, as_dicts, as_str, dumps, loads
from sidecar.protocols import progress
from sidecar.protocols.apis import CHAT
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import AddedText, ClientRequest, RoundPlan
from sidecar.protocols.results import Empty, Rejected, RoundResult
from sidecar.server.driver import CallContext, Driver, Output
from sidecar.services import Services
from sidecar.tracing import LookupSpan, RoundSpan, Trace
from sidecar.types import ADMIN, Caller, Findings
from sidecar.upstream import UpstreamError


class RoundStarted(Struct, frozen=True):
    number: int
    hidden: bool  # it only writes the query, or proves the key
    offers_tools: bool
    given: list[tuple[str, str]]  # the role and the text of all that the sidecar added, as fitted to the context


class Wrote(Struct, frozen=True):
    text: str
    is_reasoning: bool


class RoundEnded(Struct, frozen=True):
    span: RoundSpan
    error: str  # in the server's own words
    query: str  # what a hidden round wrote


class LookupEnded(Struct, frozen=True):
    span: LookupSpan
    titles: dict[str, str]  # of the results, by URL


class Ended(Struct, frozen=True):
    answer: str
    cited: Citations
    problem: Problem | None
    out_of_tokens: bool
    gave_up_search: bool
    trace: Trace


Step = UseStrategy | RoundStarted | Wrote | RoundEnded | WaitForLookups | LookupEnded | Ended


def chat_request(model: str, texts: list[str], **options: object) -> ClientRequest:
    """`texts` are questions and answers in turn."""
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    body: Json = {"model": model, "messages": messages, "stream": True, "stream_options": {"include_usage": True}}
    body |= options
    return CHAT.format.parse(dumps(body), body)


async def run_trial(
    services: Services,
    request: ClientRequest,
    identify: Callable[[], Awaitable[Caller]],
    patience: float | None = None,
    keep: Callable[[Trace], None] | None = None,
) -> AsyncGenerator[Step]:
    """The last step is an `Ended`. `patience` is how many seconds the model server may stay silent.

    `keep` gets the trace, however the trial ends.
    """
    key = services.upstream.own_key
    headers = {**key, "Content-Type": "application/json"}
    context = CallContext("/v1/chat/completions", headers, identify, key, scope=CallerScope((ADMIN.user,)))
    trace = Trace(services.clock.time(), CHAT.format.name, model=request.model[:200], user=ADMIN.user)
    driver = await Driver.create(services, services.live.current, CHAT, request, context, trace)
    trial = _Trial(services, request, driver, trace, patience)
    running = asyncio.create_task(trial.run())
    running.add_done_callback(lambda _: trial.steps.put_nowait(None))
    if keep:
        running.add_done_callback(lambda _: keep(trace))
    try:
        while step := await trial.steps.get():
            yield step
        yield running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


class _Trial(Output):
    has_begun = True  # so no reply is relayed unread

    def __init__(
        self, services: Services, request: ClientRequest, driver: Driver, trace: Trace, patience: float | None
    ) -> None:
        self.steps: asyncio.Queue[Step | None] = asyncio.Queue()
        self._tell = self.steps.put_nowait
        self._settings = services.live.current
        self._request = request
        self._driver = driver
        self._trace = trace
        self._patience = patience
        self._silence = asyncio.timeout(None)
        self._waiting_for: CallModel | WaitForLookups | None = None
        self._result: RoundResult | None = None  # of the latest round, once it has ended
        self._problem: Problem | None = None
        self._content_type = ""
        self._lookups_told = 0
        self._offers_search = True

    async def run(self) -> Ended:
        trace = self._trace
        try:
            ended = await self._answer()
            trace.status, trace.ending = (502, "upstream_error") if ended.problem else (200, "ok")
            return ended
        finally:
            trace.seconds = trace.now()

    async def _answer(self) -> Ended:
        driver, stop = self._driver, ""
        try:
            async with self._silence:
                ending = await driver.drive(self)
            if isinstance(ending, Finish):
                driver.finish(ending)
                stop = ending.stop
        except TimeoutError:
            self._problem = silence_problem(self._patience or 0)
        answer, problem = as_str(driver.encoder.answer()[0]["content"]), self._problem
        if self._result and not problem and (isinstance(self._result, Empty) or not (stop and answer.strip())):
            problem = reply_problem(self._result, self._content_type, self._settings)
        # The encoder checks links only after a search, and takes those that the user wrote for inventions.
        cited = check_urls(answer, driver.sources, driver.encoder.cited)
        typed = [text for _, text in self._request.texts("user")]
        cited = Citations(cited.found, [url for url in cited.invented if not given_url(url, typed)])
        return Ended(answer, cited, problem, stop == "length", not self._offers_search, self._trace)

    def accepted(self, reply: aiohttp.ClientResponse) -> None:
        self._content_type = reply.content_type

    def observe(self, step: Command | Event) -> None:
        self._wait_anew(None if isinstance(step, WaitForLookups) else self._patience)  # a lookup has its own deadline
        rounds, command = self._trace.rounds, self._waiting_for
        match step:
            case UseStrategy():
                self._tell(step)
            case CallModel(plan=plan):
                self._waiting_for, self._offers_search = step, step.offers_search
                self._result, self._content_type = None, ""
                self._tell(RoundStarted(len(rounds) + 1, step.hidden, bool(plan.tools), list(_added(plan))))
            case WaitForLookups():
                self._waiting_for = step
                self._tell(step)
            case LookupsEnded(outcomes):
                found = [outcome for outcome in outcomes.values() if isinstance(outcome, Findings)]
                titles = {result.url: result.title for findings in found for result in findings.results}
                for span in self._trace.lookups[self._lookups_told :]:
                    self._tell(LookupEnded(span, titles))
                self._lookups_told = len(self._trace.lookups)
            case Unreachable(UpstreamError() as error) if not self._result:
                self._problem = upstream_problem(error, self._settings)
            case _ if isinstance(step, RoundResult):
                self._result = step
                message = server_message(step, self._settings) if isinstance(step, Rejected) else ""
                query = str(step.output.text) if isinstance(command, CallModel) and command.hidden else ""
                self._tell(RoundEnded(rounds[-1], message, query))

    async def send(self, data: bytes) -> None:
        if not isinstance(self._waiting_for, CallModel):  # between rounds there are only markers
            return
        self._wait_anew(self._patience)
        for delta in _deltas(data):
            if thought := progress.strip(as_str(delta.get("reasoning_content") or delta.get("reasoning"))):
                self._tell(Wrote(thought, is_reasoning=True))
            if text := as_str(delta.get("content")):
                self._tell(Wrote(text, is_reasoning=False))

    def _wait_anew(self, seconds: float | None) -> None:
        if not self._silence.expired():
            self._silence.reschedule(seconds and asyncio.get_running_loop().time() + seconds)


def _added(plan: RoundPlan) -> Iterator[tuple[str, str]]:
    if plan.note:
        yield "system", plan.note
    for part in plan.parts:
        if isinstance(part, Exchange):
            yield from (("tool", lookup.text) for lookup in part.lookups)
        elif isinstance(part, AddedText):
            yield "user", part.before or part.after
        else:
            yield part.role, part.text


def _deltas(frames: bytes) -> Iterator[Json]:
    for line in frames.splitlines():
        with suppress(ValueError):
            for choice in as_dicts(as_dict(loads(line.removeprefix(b"data:"))).get("choices")):
                yield as_dict(choice.get("delta"))
