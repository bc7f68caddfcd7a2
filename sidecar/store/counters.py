"""Rate limits and quotas. A window opens with its first use and lasts one period.

Each use is counted in a window of every period, so a limit can change its period and lose nothing.
"""

from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Double, Executable, bindparam, case, exists, select

from sidecar.clock import Clock
from sidecar.config import PERIODS, Rate
from sidecar.store.database import Database
from sidecar.store.schema import counters

MAX_COUNT = 2**62  # fits the column

_STARTED = {period: counters.c[f"{period}_started"] for period in PERIODS}
_USED = {period: counters.c[f"{period}_used"] for period in PERIODS}
_NAMED = counters.c.name == bindparam("counter")
_READ = select(counters).where(_NAMED)


class LimitUsage(Struct, frozen=True):
    """How much of a rate is used. With nothing used, `resets_at` is one period from now."""

    rate: Rate
    used: int
    resets_at: float

    @property
    def remaining(self) -> int:
        return max(0, self.rate.count - self.used)


class Spend(Struct, frozen=True):
    allowed: bool
    remaining: int
    resets_at: float
    row: Any = None  # the windows that it was counted in


class Counters:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock
        self._statements: dict[str, Executable] = {}

    async def spend(self, counter: str, rate: Rate) -> Spend:
        values = {"counter": counter, "count": min(rate.count, MAX_COUNT)}
        if rate.count and (rows := await self._database.write(self._take_one(rate.period), values)):
            usage = await self._usage_in(rows[0], counter, rate)
            return Spend(True, usage.remaining, usage.resets_at, rows[0])
        return Spend(False, 0, (await self.usage(counter, rate)).resets_at)

    async def refund(self, counter: str, spent: Spend) -> None:
        """Take a use back, from each window that it was counted in and that is still the current one."""
        values = {}
        for period, used in _USED.items():
            same_window = _STARTED[period] <= getattr(spent.row, _STARTED[period].name)
            values[used] = case((same_window & (used > 0), used - 1), else_=used)
        await self._database.write(counters.update().where(_NAMED).values(values), {"counter": counter})

    async def usage(self, counter: str, rate: Rate) -> LimitUsage:
        rows = await self._database.read(_READ, {"counter": counter})
        return await self._usage_in(rows[0] if rows else None, counter, rate)

    async def rename(self, old: str, new: str) -> None:
        """Does nothing where `new` already has a count."""
        if await self._database.read(_READ, {"counter": old}):
            taken = exists().where(counters.alias().c.name == new)
            await self._database.write(counters.update().where(counters.c.name == old, ~taken).values(name=new))

    def _take_one(self, period: str) -> Executable:
        """One statement checks and counts, which makes the limit exact across processes."""
        if period in self._statements:
            return self._statements[period]
        # The time is read as the statement runs, not before it waits for its turn.
        now: ColumnElement[float] = bindparam("now", type_=Double, callable_=self._clock.time)
        first: dict[str, Any] = {}
        later: dict[str, Any] = {}
        for window in PERIODS:
            started, used, ended = _STARTED[window], _USED[window], _has_ended(window, now)
            first |= {started.name: now, used.name: 1}
            later |= {started.name: case((ended, now), else_=started), used.name: case((ended, 1), else_=used + 1)}
        has_room = _has_ended(period, now) | (_USED[period] < bindparam("count"))
        insert = self._database.upsert(counters).values(name=bindparam("counter"), **first)
        upsert = insert.on_conflict_do_update(index_elements=[counters.c.name], set_=later, where=has_room)
        self._statements[period] = upsert.returning(counters)
        return self._statements[period]

    async def _usage_in(self, row: Any, counter: str, rate: Rate) -> LimitUsage:
        now, column = self._clock.time(), _STARTED[rate.period]
        started, used = (getattr(row, column.name), getattr(row, _USED[rate.period].name)) if row else (now, 0)
        if not used or abs(now - started) >= rate.seconds:
            return LimitUsage(rate, 0, now + rate.seconds)
        if started > now:  # opened by a fast clock: move it to now, or it would outlast its period
            move = counters.update().where(_NAMED, column > now).values({column: now})
            await self._database.write(move, {"counter": counter})
        return LimitUsage(rate, used, min(started, now) + rate.seconds)


def _has_ended(period: str, now: ColumnElement[float]) -> ColumnElement[bool]:
    """A window a whole period in the future was opened by a wrong clock, and has ended too."""
    started, seconds = _STARTED[period], float(PERIODS[period])
    return (_USED[period] == 0) | (started <= now - seconds) | (started >= now + seconds)
