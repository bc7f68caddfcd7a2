"""The settings in force: the configured ones, with the store's edits laid over them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

from sidecar.config import Settings
from sidecar.config.loader import ConfigError
from sidecar.jsonio import Json, dumps
from sidecar.store.background import running
from sidecar.store.edits import Baseline, Edit, lookup
from sidecar.store.errors import StoreDown
from sidecar.store.patch import patched
from sidecar.store.store import Store

POLL_EVERY_S = 1.0


class LiveSettings:
    current: Settings

    def __init__(self, configured: Settings, store: Store) -> None:
        self._store = store
        self._baseline = Baseline(configured)
        self._pruned = False
        self._stamp = b""
        self._changing = asyncio.Lock()
        self._adopt([])

    async def __aenter__(self) -> Self:
        with suppress(StoreDown):
            await self.load()
        self._polling = running(self._keep_polling())
        await self._polling.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._polling.__aexit__(None, None, None)

    async def load(self) -> None:
        """Read the edits and write nothing. A one-off command calls this in place of `async with`."""
        async with self._changing:
            edits, stamp = await self._store.edits()
            if stamp != self._stamp:
                self._stamp = stamp
                self._adopt(edits)

    async def edit(self, merge_patch: Json) -> None:
        """Raises InvalidEdit or StoreDown. Once it returns, the edit is stored and in force."""
        await self._rewrite(lambda current: patched(current, merge_patch, self._baseline))

    async def reconfigure(self, configured: Settings) -> None:
        """Raises ConfigError for a new upstream or store: the old one stays connected, and would get the new keys."""
        addresses = {
            "upstream": (self.current.upstream, configured.upstream),
            "store.url": (self.current.store.url, configured.store.url),
        }
        if moved := [f"{key}: a change needs a restart" for key, (old, new) in addresses.items() if old != new]:
            raise ConfigError(moved)
        async with self._changing:
            self._baseline = Baseline(configured)
            self._pruned = False
            self._adopt(self._edits)
        await self.catch_up()

    def source(self, *path: str) -> Literal["default", "configured", "edited"]:
        if any(edit.path[: len(path)] == path for edit in self._edits):
            return "edited"
        given = self._baseline.settings.model_dump(exclude_unset=True)
        return "default" if lookup(given, path) is None else "configured"

    def _adopt(self, edits: list[Edit]) -> None:
        self.current = self._baseline.apply(edits)
        self._edits: list[Edit] = self._baseline.edits_for(self.current)
        self._store.follow(self.current)

    async def _rewrite(self, change: Callable[[Settings], Settings]) -> None:
        """Starts again from the stored edits whenever another process wrote first."""
        async with self._changing:
            while True:
                stored, stamp = await self._store.edits()
                edits = self._baseline.edits_for(change(self._baseline.apply(stored)))
                if dumps(edits) == dumps(stored) or await self._store.replace_edits(edits, stamp):
                    break
            self._pruned = True
            self._adopt(edits)

    async def catch_up(self) -> None:
        """Also deletes edits, so it waits for start-up to succeed: a mistaken second start must cost nothing."""
        with suppress(StoreDown):
            await self.load()
            if not self._pruned:
                # An edit that has ended is deleted, or it would return with the old configured value.
                await self._rewrite(lambda current: current)

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(POLL_EVERY_S)
            await self.catch_up()
