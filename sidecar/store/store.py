"""The store as the rest of the program sees it. Whatever waits for the database may raise StoreDown."""

import asyncio
from contextlib import AsyncExitStack, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import structlog
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Table, Text, bindparam, select, type_coerce

from sidecar.clock import SYSTEM_CLOCK, Clock
from sidecar.config import Provider, Rate, Settings, StoreSettings
from sidecar.config.edits import Edit, destination
from sidecar.metrics import Metrics
from sidecar.store.audit import AuditedUser, AuditEvent, AuditLog
from sidecar.store.background import running
from sidecar.store.batches import BatchWriter
from sidecar.store.counters import Counters, LimitUsage, Spend
from sidecar.store.database import Database
from sidecar.store.errors import StoreDown, StoreError
from sidecar.store.filters import Wanted
from sidecar.store.keyring import Keyring
from sidecar.store.memos import MEMO_DAYS, Memos
from sidecar.store.schema import (
    AUDIT_FILTERS,
    TRACE_FILTERS,
    audit_events,
    counters,
    memos,
    settings_edits,
    trace_lookups,
    traces,
    user_keys,
)
from sidecar.store.tokens import Tokens
from sidecar.store.traces import TraceLog

CHECK_EVERY_S = 1.0
SWEEP_EVERY_S = 600.0
DAY_S = 86400
COUNTER_DAYS = 31  # longer than any window

_EDITS = select(settings_edits.c.encrypted)
_USER_KEYS = select(user_keys).where(user_keys.c.user == bindparam("user"))

log = structlog.get_logger()


class UserKey(Struct, frozen=True):
    key: str
    failure: str = ""
    stale: bool = False  # its provider is gone, or points elsewhere than when it was saved: it is never sent

    def __repr__(self) -> str:
        return f"UserKey(failure={self.failure!r}, stale={self.stale})"  # without the key


def quota_counter(name: str, provider: Provider) -> str:
    """The counter of a provider's quota. Another key or address is another account, with a count of its own."""
    account = f"{destination(provider)} {provider.key.get_secret_value()}"
    return f"provider:{name}:{sha256(account.encode(errors='replace')).hexdigest()}"


class Store:
    def __init__(self, settings: StoreSettings, data_dir: Path, metrics: Metrics, clock: Clock = SYSTEM_CLOCK) -> None:
        self.clock = clock
        url = settings.url.get_secret_value()
        self._database = Database(url, data_dir)
        self._keyring = Keyring(None if url else data_dir, clock)
        self._counters = Counters(self._database, clock)
        self._memos = Memos(self._database, clock)
        self._audit = AuditLog(self._database, clock)
        self.traces = TraceLog(self._database)
        self._writers: list[BatchWriter[Any]] = [self._audit.writer, *self.traces.writers]
        self._settings = settings
        self._providers: dict[str, Provider] = {}
        self._rotation_due = self._keyring.rotating
        self._logged_problem = ""
        self.sweeps = True  # a one-off command turns this off before it opens the store
        self.admin_token = self._keyring.admin_token
        self.sign = self._keyring.sign
        self.unsign = self._keyring.unsign
        self.tokens = Tokens(self._keyring, self._memos, clock)
        metrics.store_up.set_function(lambda: not self.problem)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._database.close)
            with suppress(StoreDown):
                await self._check()
            self._log_problem()
            stack.push_async_callback(self._write_last_records)
            upkeep = (self._keep_checking(), self._keep_sweeping(), self.traces.keep_trimming())
            await stack.enter_async_context(running(*upkeep, *(writer.keep_writing() for writer in self._writers)))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    @property
    def problem(self) -> str:
        """Empty while the store is healthy."""
        return self._database.problem

    def follow(self, settings: Settings) -> None:
        self._settings = settings.store
        self._providers = settings.providers

    async def spend(self, counter: str, rate: Rate) -> Spend:
        return await self._counters.spend(counter, rate)

    async def usage(self, counter: str, rate: Rate) -> LimitUsage:
        return await self._counters.usage(counter, rate)

    async def refund(self, counter: str, spent: Spend) -> None:
        await self._counters.refund(counter, spent)

    async def adopt_quota_counts(self, settings: Settings) -> None:
        """Format 1 counted a quota by the provider's name alone. That count goes to the key that it has now."""
        for name, provider in settings.providers.items():
            await self._counters.rename(f"provider:{name}", quota_counter(name, provider))

    def record(self, event: AuditEvent) -> None:
        self._audit.writer.add(event)

    async def audit(
        self,
        *,
        limit: int,
        before: str | None = None,
        since: float | None = None,
        until: float | None = None,
        query: str = "",
        **wanted: Wanted,
    ) -> tuple[list[AuditEvent], str | None]:
        """Newest first, with the `before` of the next page. Raises ValueError for a made-up `before`.

        `wanted` takes user, project, conversation, provider, model and status. `query` is words that it must hold.
        """
        return await self._audit.page(limit, before, since, until, query, wanted)

    async def searches_by_hour(self) -> list[tuple[float, str, int]]:
        """The hour's start, a status and its count, for this hour and the 23 before."""
        return await self._audit.by_hour()

    async def users(self, limit: int = 200) -> list[AuditedUser]:
        """Who is in the audit log, the latest first. `retrieval.limits.user_usage` gives what each has left."""
        return await self._audit.users(limit)

    async def names(self, field: str) -> set[str]:
        """Each user, project, model or provider that is in the audit log or in a trace."""
        for writer in self._writers:
            await writer.flush()
        columns = [audit_events.c[field]] if field in AUDIT_FILTERS else []
        columns.append(traces.c[field] if field in TRACE_FILTERS else trace_lookups.c[field])
        return {name for column in columns for name in await self._database.values_of(column) if name}

    async def user_keys(self, user: str, settings: Settings | None = None) -> dict[str, UserKey]:
        """Only keys that were saved for where their provider points now, or in a request's `settings`."""
        return {name: key for name, key in (await self.all_user_keys(user, settings)).items() if not key.stale}

    async def all_user_keys(self, user: str, settings: Settings | None = None) -> dict[str, UserKey]:
        """Stale keys too, so that their owner can see and remove them."""
        keys = {}
        for row in await self._database.read(_USER_KEYS, {"user": user}):
            key, saved_for = self._decrypt(row.encrypted)
            keys[row.provider] = UserKey(key, row.failure, saved_for != self._destination(row.provider, settings))
        return keys

    async def set_user_key(self, user: str, provider: str, key: str) -> None:
        """An empty key removes it."""
        if not key:
            await self._database.write(user_keys.delete().filter_by(user=user, provider=provider), durable=True)
            return
        encrypted = self._keyring.encrypt([key, self._destination(provider)])
        row = {"user": user, "provider": provider, "encrypted": encrypted, "failure": ""}
        await self._database.put(user_keys, row, durable=True)

    async def note_key_failure(self, user: str, provider: str, failure: str) -> None:
        await self._database.write(user_keys.update().filter_by(user=user, provider=provider).values(failure=failure))

    async def remember(self, name: str, value: str) -> None:
        await self._memos.remember(name, value)

    async def recall(self, name: str) -> str | None:
        return await self._memos.recall(name)

    async def edits(self) -> tuple[list[Edit], bytes]:
        """The settings edits, and the stamp that `replace_edits` asks for."""
        (row,) = await self._database.read(_EDITS)
        edits = [Edit(tuple(path), value, base) for path, value, base in self._decrypt(row.encrypted)]
        return edits, row.encrypted

    async def replace_edits(self, edits: list[Edit], stamp: bytes) -> bool:
        """False, with nothing written, if someone else has written since `stamp` was read."""
        return await self._swap(settings_edits, stamp, edits)

    async def sweep(self) -> None:
        """Delete what has expired."""
        oldest_event = self._days_ago(await self._audit_days())
        await self._database.delete(audit_events.c.id, audit_events.c.time < oldest_event)
        await self._database.delete(memos.c.name, memos.c.time < self._days_ago(MEMO_DAYS))
        await self._database.delete(counters.c.name, counters.c.second_started < self._days_ago(COUNTER_DAYS))
        await self.traces.expire(oldest_event)
        await self.traces.trim()

    def _days_ago(self, days: int) -> int:
        return max(0, int(self.clock.time()) - days * DAY_S)

    async def _audit_days(self) -> int:
        """A process that was not given `audit_days` must not expire what another is told to keep."""
        days = self._settings.audit_days
        if "audit_days" in self._settings.model_fields_set:
            await self._memos.remember("audit days", str(days))
            return days
        return max(days, int(await self._memos.recall("audit days") or 0))

    def _destination(self, name: str, settings: Settings | None = None) -> str:
        provider = (settings.providers if settings else self._providers).get(name)
        return destination(provider) if provider else ""

    def _decrypt(self, encrypted: bytes) -> Any:
        try:
            return self._keyring.decrypt(encrypted)
        except StoreError as error:  # another replica has just changed the key
            raise StoreDown(str(error)) from None

    async def _swap(self, table: Table, old: bytes, value: Any, *row: ColumnElement[bool]) -> bool:
        update = table.update().where(table.c.encrypted == old, *row)
        update = update.values(encrypted=self._keyring.encrypt(value))
        return bool(await self._database.write(update.returning(table.c.encrypted), durable=True))

    async def _check(self) -> None:
        await self._database.check(self._verify_key, self._prove_writable)
        if self._rotation_due:
            await self._encrypt_afresh()
            self._rotation_due = False

    def _verify_key(self, connection: Connection) -> None:
        if connection.scalar(_EDITS) is None:
            first = self._database.upsert(settings_edits).values(id=1, encrypted=self._keyring.encrypt([]))
            connection.execute(first.on_conflict_do_nothing())
        self._keyring.decrypt(connection.execute(_EDITS).scalar_one())

    def _prove_writable(self, connection: Connection) -> None:
        now = self.clock.time()
        probe = self._database.upsert(counters).values(name="probe", second_started=now)
        connection.execute(probe.on_conflict_do_update(index_elements=["name"], set_={"second_started": now}))

    async def _encrypt_afresh(self) -> None:
        """The edits go last: a store that opens with the new key alone has nothing left under the old."""
        for row in await self._database.report(select(user_keys)):
            same_user = type_coerce(user_keys.c.user, Text) == row.user  # already hashed
            await self._swap(user_keys, row.encrypted, self._decrypt(row.encrypted), same_user)
        while not await self.replace_edits(*await self.edits()):
            pass
        log.info("the store is encrypted with SIDECAR_SECRET_KEY alone")

    async def _keep_checking(self) -> None:
        while True:
            await asyncio.sleep(CHECK_EVERY_S)
            self._log_problem()
            with suppress(StoreError):
                await self._check()

    async def _keep_sweeping(self) -> None:
        while self.sweeps:
            with suppress(StoreDown):
                await self.sweep()
            await asyncio.sleep(SWEEP_EVERY_S)

    async def _write_last_records(self) -> None:
        if self.problem and any(writer.waiting for writer in self._writers):
            with suppress(StoreError):
                await self._check()
        for writer in self._writers:
            await writer.close()

    def _log_problem(self) -> None:
        if self.problem == self._logged_problem:
            return
        self._logged_problem = self.problem
        if self.problem:
            log.error("the store cannot be used", problem=self.problem)
        else:
            log.info("the store is back")
