"""Users' allowances and providers' quotas. What the store cannot count is refused."""

import math
import time

from sidecar.config import Rate
from sidecar.retrieval.job import SearchFailed
from sidecar.store import Spend, Store, StoreError

STORE_DOWN = "{} is unavailable: its limits cannot be checked right now"


async def spend(store: Store, counter: str, rate: Rate, what: str = "Web search") -> Spend:
    try:
        return await store.spend(counter, rate)
    except StoreError as error:
        raise SearchFailed("failed", STORE_DOWN.format(what), reason=f"its quota cannot be checked: {error}") from None


async def spend_allowance(store: Store, counter: str, limit: str, what: str = "Web search") -> None:
    """Raises SearchFailed when a user's `limit` is used up."""
    rate = Rate.parse(limit)
    if rate and not (spent := await spend(store, counter, rate, what)).allowed:
        message = f"{what} rate limit exceeded; it resets at {clock_time(spent.resets_at)}"
        raise SearchFailed("rate_limit", message)


def clock_time(moment: float) -> str:
    """Such as `14:05 UTC`, with the date where that is a day or more away. Rounded up, so never early."""
    layout = "%H:%M UTC" if moment - time.time() < 86400 - 60 else "%H:%M UTC on %Y-%m-%d"
    return time.strftime(layout, time.gmtime(math.ceil(moment / 60) * 60))
