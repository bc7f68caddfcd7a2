"""Signed tokens for sign-ins and links. Any replica can check one, and one can be ended before it expires."""

from contextlib import suppress

from sidecar.clock import Clock
from sidecar.store.errors import StoreDown
from sidecar.store.keyring import Keyring
from sidecar.store.memos import MEMO_DAYS, Memos

MAX_AGE_S = MEMO_DAYS * 86400  # a revocation is stored this long, so no token may last longer


class Tokens:
    def __init__(self, keyring: Keyring, memos: Memos, clock: Clock) -> None:
        self._clock = clock
        self._keyring = keyring
        self._memos = memos
        self._ended: dict[str, float] = {}  # the revocations seen here, for when the store is down

    async def verify(self, token: str, max_age_s: float) -> str | None:
        """The payload of a token from `Store.sign`, or None if it is forged, expired or ended. Never raises."""
        if not (signed := self._keyring.read_signed(token, min(max_age_s, MAX_AGE_S))):
            return None
        payload, issued = signed
        for name in (_one(payload, issued), _all(payload)):
            with suppress(StoreDown):
                if ended := await self._memos.recall(name):
                    self._note(name, max(float(ended), self._ended.get(name, 0)))
            if issued <= self._ended.get(name, -1):
                return None
        return payload

    async def end(self, token: str) -> None:
        """End this one token, as at a sign-out. A token that is not valid is ignored.

        Raises StoreDown, and the token has then ended in this process only. So does `end_all`.
        """
        if signed := self._keyring.read_signed(token, MAX_AGE_S):
            await self._end(_one(*signed), max(signed[1], self._clock.time()))

    async def end_all(self, payload: str) -> None:
        """End every token signed so far with this payload, such as one user's links. Later ones work."""
        await self._end(_all(payload), self._clock.time())

    async def _end(self, name: str, issued_until: float) -> None:
        self._note(name, issued_until)
        await self._memos.remember(name, repr(issued_until), durable=True)

    def _note(self, name: str, issued_until: float) -> None:
        self._ended[name] = issued_until
        while self._ended and self._ended[oldest := next(iter(self._ended))] < self._clock.time() - MAX_AGE_S:
            del self._ended[oldest]


def _one(payload: str, issued: float) -> str:
    return f"ended token {issued!r} {payload}"


def _all(payload: str) -> str:
    return f"ended payload {payload}"
