"""Users' limits and providers' quotas. What the store cannot count is refused."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal, get_args

from sidecar.config import Rate, Settings
from sidecar.retrieval.errors import SearchFailed
from sidecar.store import LimitUsage, Spend, Store, StoreError
from sidecar.types import Caller

# A user has three counts: searches on the shared keys, pages asked for, and searches on their own keys.
# The words are part of the counters' names in the store.
Limit = Literal["user", "pages", "own-key"]

STORE_DOWN = "{} is unavailable: its limits cannot be checked right now"


@asynccontextmanager
async def user_limit(store: Store, caller: Caller, settings: Settings, limit: Limit = "user") -> AsyncIterator[None]:
    """Put this around one lookup. It counts only if the block ends without an exception.

    Raises SearchFailed, before the block runs, when the limit is used up or cannot be checked.
    The use is counted first and given back on failure, so lookups that run at once cannot pass the limit.
    """
    rate = _rate(settings, caller.user, limit)
    if rate is None or not (settings.users.identified or caller.signed_in):
        yield
        return
    counter, what = f"{limit}:{caller.user}", "Page reading" if limit == "pages" else "Web search"
    spent = await spend(store, counter, rate, what)
    if not spent.allowed:
        why = f"rate limit exceeded; it resets at {clock_time(spent.resets_at, store.clock.time())}"
        raise SearchFailed("rate_limit", f"{what} {why if rate.count else 'is not allowed: the rate limit is 0'}")
    try:
        yield
    except BaseException:
        with suppress(StoreError):
            await asyncio.shield(store.refund(counter, spent))
        raise


def refuse_barred_user(caller: Caller, settings: Settings) -> None:
    """A limit of 0 allows no search at all, so a personal key is no way round it. Raises SearchFailed."""
    rate = _rate(settings, caller.user, "user")
    if rate and not rate.count and (settings.users.identified or caller.signed_in):
        raise SearchFailed("rate_limit", "Web search is not allowed: the rate limit is 0")


async def user_usage(store: Store, user: str, settings: Settings) -> dict[Limit, LimitUsage]:
    """What a user has used of each limit, and when it resets. An unlimited one is left out. Raises StoreDown."""
    rates = {limit: _rate(settings, user, limit) for limit in get_args(Limit)}
    return {limit: await store.usage(f"{limit}:{user}", rate) for limit, rate in rates.items() if rate}


async def spend(store: Store, counter: str, rate: Rate, what: str = "Web search") -> Spend:
    try:
        return await store.spend(counter, rate)
    except StoreError as error:
        raise SearchFailed("failed", STORE_DOWN.format(what), reason=f"its quota cannot be checked: {error}") from None


def clock_time(moment: float, now: float) -> str:
    """Such as `14:05 UTC`, with the date where that is a day or more away. Rounded up, so never early."""
    layout = "%H:%M UTC" if moment - now < 86400 - 60 else "%H:%M UTC on %Y-%m-%d"
    return time.strftime(layout, time.gmtime(math.ceil(moment / 60) * 60))


def _rate(settings: Settings, user: str, limit: Limit) -> Rate | None:
    users = settings.users
    return Rate.parse(users.own_key_rate_limit if limit == "own-key" else users.limits.get(user, users.rate_limit))
