"""Slows the guessing of the admin token, for each address apart."""

from aiohttp import web
from cachetools import TTLCache
from msgspec import Struct, field

from sidecar.admin.replies import AdminError
from sidecar.clock import Clock

FREE_GUESSES = 5
PAUSE_S = 1.0
LONGEST_WAIT_S = 3.0
MEMORY_S = 600
MAX_ADDRESSES = 10_000


class _Guesses(Struct):
    first: set[int] = field(default_factory=set)
    next_turn: float = 0.0


class Throttle:
    """After a few wrong tokens, each one makes the address's next try wait.

    The right token waits too, or a slow answer would give the wrong ones away. Signed-in browsers never wait.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_address: TTLCache[str, _Guesses] = TTLCache(MAX_ADDRESSES, MEMORY_S, clock.monotonic)

    async def wait_for_turn(self, address: str) -> None:
        give_up = self._clock.monotonic() + LONGEST_WAIT_S
        while guesses := self._by_address.get(address):
            wait = guesses.next_turn - self._clock.monotonic()
            if wait <= 0:
                return
            if guesses.next_turn > give_up:
                raise AdminError(429, "Too many wrong tokens have come from this address. Try again in a moment.")
            await self._clock.sleep(wait)

    def note_wrong(self, address: str, token: bytes) -> None:
        guesses = self._by_address[address] = self._by_address.get(address) or _Guesses()
        if len(guesses.first) < FREE_GUESSES:
            guesses.first.add(hash(token))
        elif hash(token) not in guesses.first:  # a script that repeats an old token is not guessing
            guesses.next_turn = self._clock.monotonic() + PAUSE_S


THROTTLE = web.AppKey("throttle", Throttle)
