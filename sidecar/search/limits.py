"""Each user's allowance of searches."""

from sidecar.config import Rate
from sidecar.search.job import SearchFailed
from sidecar.search.member import clock_time
from sidecar.search.pool import STORE_DOWN
from sidecar.store import Store, StoreError


async def spend_allowance(store: Store, counter: str, limit: str) -> None:
    """Raises SearchFailed when `limit` is used up, and when the store cannot tell."""
    rate = Rate.parse(limit)
    if rate is None:
        return
    try:
        spend = await store.spend(counter, rate)
    except StoreError:
        raise SearchFailed("failed", STORE_DOWN) from None
    if not spend.allowed:
        message = f"Web search rate limit exceeded; it resets at {clock_time(spend.resets_at)}"
        raise SearchFailed("rate_limit", message)
