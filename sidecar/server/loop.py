"""The round-trip loop: ask the model, run its lookups, ask again. It knows no API."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import perf_counter

import aiohttp

from sidecar.protocols.calls import Call
from sidecar.protocols.exchange import Exchange
from sidecar.protocols.frames import FrameTooLong
from sidecar.protocols.opening import Passes
from sidecar.protocols.round import Round
from sidecar.protocols.turns import Lookup, Turn
from sidecar.server.ladder import NOT_OUR_DOING, Failure, Ladder, Rung
from sidecar.server.lookups import Lookups
from sidecar.server.stream import Stream
from sidecar.upstream import UpstreamError

MAX_IDLE_TURNS = 2  # turns in which nothing new ran, before the tools are withdrawn
MAX_LOOKUPS_A_TURN = 32
_ERROR_BYTES = 2**14


@dataclass(slots=True)
class Clock:
    """Moments on `perf_counter`, and the waits that are not the sidecar's own time."""

    first_token: float | None = None
    first_answer: float | None = None
    rounds: tuple[float, ...] = ()
    searching: float = 0.0


class Loop:
    def __init__(
        self,
        exchange: Exchange,
        ladder: Ladder,
        lookups: Lookups,
        ask: Callable[[bytes], Awaitable[aiohttp.ClientResponse]],
        accepted: Callable[[aiohttp.ClientResponse], None],
        stream: Stream | None,
    ) -> None:
        self.turns: list[Turn] = []
        self.clock = Clock()
        self.out_of_tokens = False
        self._exchange = exchange
        self._ladder = ladder
        self._lookups = lookups
        self._ask = ask
        self._accepted = accepted
        self._stream = stream
        self._started: list[Lookup] = []  # in the round in hand
        self._idle_turns = 0

    async def run(self) -> aiohttp.ClientResponse | None:
        """Gives None when the exchange is ready to finish, or else the reply to relay as it is.

        Raises UpstreamError when there is neither.
        """
        try:
            while True:
                uses = len(self._lookups.ran)
                outcome = await self._round()
                if isinstance(outcome, aiohttp.ClientResponse):
                    return outcome
                if isinstance(outcome, Failure):
                    if self._limit_is_spent():
                        return None
                    if not self._ladder.step_down(outcome, self.turns):
                        raise UpstreamError(outcome.message)
                    continue
                self._ladder.succeeded()
                self._exchange.rounds.append(outcome)
                # Some servers do not say so when the token limit cuts a call off.
                self.out_of_tokens = outcome.out_of_tokens or (outcome.calls.cut_off and not outcome.hands_over)
                if not self._started:
                    return None
                await self._complete_turn(outcome)
                if outcome.hands_over or (self._exchange.wish.json_only and self._has_left(outcome.answered)):
                    return None
                if self._limit_is_spent():
                    return None
                self._idle_turns += len(self._lookups.ran) == uses
                if self._idle_turns >= MAX_IDLE_TURNS:
                    self._ladder.withdraw_tools()
        finally:
            self._lookups.cancel()

    def _limit_is_spent(self) -> bool:
        left = self._exchange.tokens_left
        self.out_of_tokens = left is not None and left <= 0
        return self.out_of_tokens

    async def _round(self) -> Round | Failure | aiohttp.ClientResponse:
        request = self._ladder.request(self.turns)
        began = perf_counter()
        try:
            reply = await self._ask(request)
            ok, plain = reply.status == 200, self._ladder.rung is Rung.PLAIN
            final = plain or reply.status in NOT_OUR_DOING
            # A plain request's answer is relayed too, unless it has to continue what came before it.
            if final and not (self._stream and self._stream.response) and not (ok and self._exchange.rounds):
                if ok:
                    self._ladder.succeeded()
                return reply
            async with reply:
                if ok:
                    self._accepted(reply)
                    reading = self._read(reply.content)
                    # Each token wakes every coroutine that waits on this one. A task of its own has none above it.
                    return self._judge(await (asyncio.create_task(reading) if self._stream else reading))
                message = await _error_text(reply)
                if final:
                    raise UpstreamError(f"The model server answered with status {reply.status}: {message}")
                return Failure(message, reply.status, refusal=True)
        finally:
            self.clock.rounds += (perf_counter() - began,)

    async def _read(self, content: aiohttp.StreamReader) -> Round:
        exchange, stream = self._exchange, self._stream
        forced = exchange.wish.forced and not self.turns and self._ladder.rung < Rung.FLAT
        passes: Passes = "nothing" if forced else "json" if exchange.wish.json_only else "text"
        current = exchange.read(passes)
        current.on_call = self._start
        self._started, self.clock.first_answer = [], None
        read, feed = content.readany, current.feed
        while True:
            try:
                data = await read()
                if not data:
                    break
                frames = feed(data)
            except aiohttp.ClientError:
                break  # whether the reply was whole is for the round to say
            except FrameTooLong as error:
                raise UpstreamError(str(error)) from None
            if frames and stream and not stream.try_send(frames):
                await stream.send(frames)
            if current.changed:
                current.changed = False
                self._note_progress(current)
                if forced and current.opening.is_prose:
                    break
                if current.done:
                    await _drain(content)
                    break
        # Where the upstream ignores `tool_choice`, the user's own words are the query.
        frames = current.close(exchange.used_ids, exchange.question() if forced else None)
        if frames and stream:
            await stream.send(frames)
        self._note_progress(current)
        return current

    def _start(self, call: Call) -> None:
        if self._ladder.rung < Rung.FLAT and len(self._started) < MAX_LOOKUPS_A_TURN:
            if not (self._started or self.turns):  # the request's first call
                self._exchange.used_ids.update(key for _, key in self._exchange.calls_in_history())
            self._started.append(self._lookups.start(call))
            self._exchange.lookup_started(self._started[-1])

    def _note_progress(self, current: Round) -> None:
        if self.clock.first_token is None and (current.answered or current.reasoned or self._started):
            self.clock.first_token = perf_counter()
        if self.clock.first_answer is None and current.answered:
            self.clock.first_answer = perf_counter()

    def _judge(self, current: Round) -> Round | Failure:
        if current.error and self._has_left(current.answered or current.reasoned):
            raise UpstreamError(current.error)  # a retry would repeat what the client has
        if self._started:
            return current
        if current.error:
            failure = Failure(current.error, refusal=current.refused)
        elif current.calls.ours or current.calls.cut_off:  # a call that cannot run
            if current.hands_over or self._has_left(current.answered) or self._ladder.rung is Rung.PLAIN:
                return current
            failure = Failure("The model's call was cut off.")
        elif (
            current.answered
            or current.filtered
            or self._ladder.rung is Rung.PLAIN
            or (current.reasoned and (current.out_of_tokens or not self.turns))
        ):
            return current
        else:
            failure = Failure("The model's answer was empty.")
        self._exchange.discard(current)
        if self._has_left(current.reasoned):  # the client has seen those tokens, so they count
            self._exchange.rounds.append(current)
        return failure

    def _has_left(self, output: bool) -> bool:
        return output and self._stream is not None

    async def _complete_turn(self, last: Round) -> None:
        began = perf_counter()
        self._exchange.searched |= bool(self._lookups.ran)
        try:
            await self._lookups.finish(self._started)
        finally:
            self.clock.searching += perf_counter() - began
        self.turns.append(Turn(self._exchange.said(last), self._started))
        for lookup in self._started:
            self._exchange.lookup_ended(lookup)
        if (frames := self._exchange.drain()) and self._stream:
            await self._stream.send(frames)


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
