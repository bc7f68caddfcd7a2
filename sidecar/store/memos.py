"""Short texts kept under a name for a month: response ids and revoked tokens."""

from sqlalchemy import select

from sidecar import jsonio
from sidecar.clock import Clock
from sidecar.store.database import Database
from sidecar.store.schema import memos

MEMO_DAYS = 30


class Memos:
    def __init__(self, database: Database, clock: Clock) -> None:
        self._clock = clock
        self._database = database

    async def remember(self, name: str, value: str, *, durable: bool = False) -> None:
        row = {"name": name, "value": jsonio.dumps(value), "time": self._clock.time()}
        await self._database.put(memos, row, durable)

    async def recall(self, name: str) -> str | None:
        rows = await self._database.read(select(memos.c.value).where(memos.c.name == name))
        return jsonio.loads(rows[0].value) if rows else None
