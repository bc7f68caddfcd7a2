"""Rate limits and quotas. A window opens with its first use and lasts one period."""

import time
from dataclasses import dataclass

from sqlalchemy import Double, bindparam, case, select

from sidecar.config import Rate
from sidecar.store.database import Database
from sidecar.store.schema import counters

MAX_COUNT = 2**62  # fits the column


@dataclass(frozen=True, slots=True)
class Spend:
    allowed: bool
    remaining: int
    resets_at: float


class Counters:
    def __init__(self, database: Database) -> None:
        self._database = database
        now = bindparam("now", type_=Double)
        lapsed = counters.c.started <= bindparam("lapsed_before")
        # One statement checks and counts, which makes the limit exact across processes.
        self._take_one = (
            database.upsert(counters)
            .values(name=bindparam("counter"), started=now, used=1)
            .on_conflict_do_update(
                index_elements=[counters.c.name],
                set_={
                    "started": case((lapsed, now), else_=counters.c.started),
                    "used": case((lapsed, 1), else_=counters.c.used + 1),
                },
                where=lapsed | (counters.c.used < bindparam("count")),
            )
            .returning(counters.c.started, counters.c.used)
        )
        self._window = select(counters.c.started, counters.c.used).where(counters.c.name == bindparam("counter"))

    async def spend(self, counter: str, rate: Rate) -> Spend:
        now = time.time()
        count = min(rate.count, MAX_COUNT)
        values = {"counter": counter, "now": now, "lapsed_before": now - rate.seconds, "count": count}
        if count and (taken := await self._database.write(self._take_one, values)):
            return Spend(True, rate.count - taken[0].used, taken[0].started + rate.seconds)
        resets_at = (await self.left(counter, rate))[1] if count else now + rate.seconds
        return Spend(False, 0, resets_at)

    async def left(self, counter: str, rate: Rate) -> tuple[int, float]:
        now = time.time()
        rows = await self._database.read(self._window, {"counter": counter})
        started, used = rows[0] if rows and rows[0].started > now - rate.seconds else (now, 0)
        return max(0, rate.count - used), started + rate.seconds
