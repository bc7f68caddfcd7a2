"""A question of the operator's own, put through the driver as a client's would be, and told step by step."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import suppress
from time import perf_counter

import aiohttp
from msgspec import Struct

from sidecar.citations.check import Citations, check_urls
from sidecar.diagnostics import Problem, reply_problem, server_message, silence_problem, upstream_problem
from sidecar.engine.commands import CallModel, Command, Finish, Retrieve
from sidecar.engine.given_urls import given_url
from sidecar.engine.history.cache import CallerScope
from sidecar.engine.lookups import Outcomes
from sidecar.engine.strategy import Strategy
from sidecar.jsonio import Json, as_dict, as_dicts, as_str, dumps, loads
from sidecar.protocols import progress
from sidecar.protocols.apis import CHAT
from sidecar.protocols.exchanges import Exchange, Lookup
from sidecar.protocols.request import AddedText, ClientRequest, RoundPlan
from sidecar.protocols.results import Empty, Rejected, RoundResult
from sidecar.server.driver import CallContext, Driver, Output
from sidecar.services import Services
from sidecar.types import ADMIN, Caller, Findings, LookupFailed, Query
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
    result: RoundResult
    seconds: float
    error: str  # in the server's own words
    query: str  # what a hidden round wrote


class LookupEnded(Struct, frozen=True):
    tool: str
    subject: str
    by_model: bool
    findings: Findings | None
    error: LookupFailed | None


class Ended(Struct, frozen=True):
    answer: str
    cited: Citations
    problem: Problem | None
    out_of_tokens: bool
    searched: bool
    gave_up_search: bool
    seconds: float


Step = Strategy | RoundStarted | Wrote | RoundEnded | Retrieve | LookupEnded | Ended


def chat_request(model: str, texts: list[str], **options: object) -> ClientRequest:
    """`texts` are questions and answers in turn."""
    messages = [{"role": "assistant" if at % 2 else "user", "content": text} for at, text in enumerate(texts)]
    body: Json = {"model": model, "messages": messages, "stream": True, "stream_options": {"include_usage": True}}
    body |= options
    return CHAT.format.parse(dumps(body), body)


async def run_trial(
    services: Services, request: ClientRequest, identify: Callable[[], Awaitable[Caller]], patience: float | None = None
) -> AsyncGenerator[Step]:
    """The last step is an `Ended`. `patience` is how many seconds the model server may stay silent."""
    key = services.upstream.own_key
    headers = {**key, "Content-Type": "application/json"}
    context = CallContext("/v1/chat/completions", headers, identify, key, scope=lambda: CallerScope((ADMIN.user,)))
    driver = await Driver.create(services, services.live.current, CHAT, request, context)
    trial = _Trial(services, request, driver, patience)
    running = asyncio.create_task(trial.run())
    running.add_done_callback(lambda _: trial.steps.put_nowait(None))
    try:
        while step := await trial.steps.get():
            yield step
        yield running.result()
    finally:
        running.cancel()
        await asyncio.wait([running])


class _Trial(Output):
    has_begun = True  # so no reply is relayed unread

    def __init__(self, services: Services, request: ClientRequest, driver: Driver, patience: float | None) -> None:
        self.steps: asyncio.Queue[Step | None] = asyncio.Queue()
        self._tell = self.steps.put_nowait
        self._retriever, self._settings = services.retriever, services.live.current
        self._request = request
        self._driver = driver
        self._patience = patience
        self._silence = asyncio.timeout(None)
        self._strategy: Strategy | None = None
        self._command: Command | None = None
        self._result: RoundResult | None = None  # of the latest round, once it has ended
        self._content_type = ""

    async def run(self) -> Ended:
        driver, began, problem, stop = self._driver, perf_counter(), None, ""
        try:
            async with self._silence:
                finish = await driver.drive(self)
            assert isinstance(finish, Finish)
            driver.finish(finish)
            stop = finish.stop
        except TimeoutError:
            problem = silence_problem(self._patience or 0)
        except UpstreamError as error:
            problem = None if self._result else upstream_problem(error, self._settings)
        answer = as_str(driver.encoder.answer()[0]["content"])
        if self._result and not problem and (isinstance(self._result, Empty) or not (stop and answer.strip())):
            problem = reply_problem(self._result, self._content_type, self._settings)
        # The encoder checks links only after a search, and takes those that the user wrote for inventions.
        cited = check_urls(answer, driver.run.lookups.sources, driver.encoder.cited)
        typed = [text for _, text in self._request.texts("user")]
        cited = Citations(cited.found, [url for url in cited.invented if not given_url(url, typed)])
        searched, gave_up = bool(driver.run.lookups.exchanges), not driver.run.offers_search
        return Ended(answer, cited, problem, stop == "length", searched, gave_up, perf_counter() - began)

    def accepted(self, reply: aiohttp.ClientResponse) -> None:
        self._content_type = reply.content_type

    def observe(self, step: Command | RoundResult | Outcomes) -> None:
        self._wait_anew(None if isinstance(step, Retrieve) else self._patience)  # a lookup has its own deadline
        driver, command = self._driver, self._command
        if driver.run.strategy != self._strategy:
            self._strategy = driver.run.strategy
            self._tell(self._strategy)
        if isinstance(step, Command):
            self._command = step
            if isinstance(step, CallModel):
                self._result, self._content_type = None, ""
                number = len(driver.clock.rounds) + 1
                self._tell(RoundStarted(number, bool(step.hidden), bool(step.plan.tools), list(_added(step.plan))))
            elif isinstance(step, Retrieve):
                self._tell(step)
        elif isinstance(step, RoundResult):
            self._result = step
            error = server_message(step, self._settings) if isinstance(step, Rejected) else ""
            query = str(step.reply.text) if isinstance(command, CallModel) and command.hidden else ""
            self._tell(RoundEnded(step, driver.clock.rounds[-1], error, query))
        elif isinstance(command, Retrieve):
            for lookup in command.lookups:
                self._tell(self._lookup_ended(lookup, step))

    async def send(self, data: bytes) -> None:
        if not isinstance(self._command, CallModel):  # between rounds there are only markers
            return
        self._wait_anew(self._patience)
        for delta in _deltas(data):
            if thought := progress.strip(as_str(delta.get("reasoning_content") or delta.get("reasoning"))):
                self._tell(Wrote(thought, is_reasoning=True))
            if text := as_str(delta.get("content")):
                self._tell(Wrote(text, is_reasoning=False))

    def _lookup_ended(self, lookup: Lookup, outcomes: Outcomes) -> LookupEnded:
        query = lookup.query
        outcome = outcomes[query] if query and not lookup.error else lookup.error
        if isinstance(query, Query):
            subject = self._retriever.redacted(query.text, "", self._settings)
        else:
            subject = query.url if query else dumps(lookup.call.arguments).decode()
        findings, error = (outcome, None) if isinstance(outcome, Findings) else (None, outcome)
        return LookupEnded(lookup.call.name, subject, lookup.by_model, findings, error)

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
