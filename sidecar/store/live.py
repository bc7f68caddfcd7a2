"""The settings in force: the configured ones, with the store's edits laid over them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

import structlog

from sidecar.config import Settings
from sidecar.config.edits import Baseline, Edit, SetAside, lookup
from sidecar.config.loader import ConfigError
from sidecar.config.patch import patched
from sidecar.jsonio import Json
from sidecar.store.background import running
from sidecar.store.errors import StoreDown
from sidecar.store.store import Store

POLL_EVERY_S = 1.0

log = structlog.get_logger()


class LiveSettings:
    """Only `edit` and `discard` write to the stored edits. A start or a reload never does."""

    current: Settings
    set_aside: list[SetAside]
    """The stored edits that do not apply to this process's configuration."""
    loaded: bool
    """False until the edits have been read. Until then `current` has web search off, as an edit may have it."""

    def __init__(self, configured: Settings, store: Store) -> None:
        self._store = store
        self._baseline = Baseline(configured)
        self._stored: list[Edit] = []
        self._stamp = b""
        self._changing = asyncio.Lock()
        self.set_aside, self.loaded = [], False
        self._update()

    async def __aenter__(self) -> Self:
        with suppress(StoreDown):
            await self.load()
        self._polling = running(self._keep_polling())
        await self._polling.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._polling.__aexit__(None, None, None)

    @property
    def configured(self) -> Settings:
        """The settings of the file and the flags, which a reset returns to."""
        return self._baseline.settings

    async def load(self) -> None:
        """Read the edits. A one-off command calls this in place of `async with`. Raises StoreDown."""
        async with self._changing:
            stored, stamp = await self._store.edits()
            if not self.loaded:
                with suppress(StoreDown):  # a store that is full can still be read
                    await self._store.adopt_quota_counts(self._baseline.apply(stored)[0])
            if stamp != self._stamp:
                self._stored, self._stamp, self.loaded = stored, stamp, True
                self._update()

    async def edit(self, merge_patch: Json, check: Callable[[Settings], None] | None = None) -> None:
        """Raises InvalidEdit or StoreDown. Once it returns, the edit is on disk and in force.

        `check` sees the very settings that the patch is laid over, other replicas' edits included.
        It can refuse a stale form by raising InvalidEdit.
        """

        def change(stored: list[Edit]) -> list[Edit]:
            current, _ = self._baseline.apply(stored)
            if check:
                check(current)
            return self._baseline.revise(stored, current, patched(current, merge_patch, self._baseline))

        await self._rewrite(change)

    async def discard(self, edit_id: str) -> None:
        """Delete the edits of `set_aside` that have this id, for every process. Raises StoreDown.

        An id that is not set aside, or is no longer, changes nothing.
        """

        def change(stored: list[Edit]) -> list[Edit]:
            unused = {edit.id for edit in self._baseline.apply(stored)[1]}
            return [edit for edit in stored if edit.id != edit_id or edit_id not in unused]

        await self._rewrite(change)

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
            self._update()
        with suppress(StoreDown):
            await self.load()

    def source(self, *path: str) -> Literal["default", "configured", "edited"]:
        if any(edit.path[: len(path)] == path for edit in self._in_force):
            return "edited"
        given = self.configured.model_dump(exclude_unset=True)
        return "default" if lookup(given, path) is None else "configured"

    def _update(self) -> None:
        settings, set_aside = self._baseline.apply(self._stored)
        for edit in set_aside:
            if edit not in self.set_aside:
                log.warning("an edit is set aside", setting=edit.key, reason=edit.reason)
        applying = {edit.id for edit in self._stored} - {edit.id for edit in set_aside}
        for edit in self.set_aside:
            if edit.id in applying:
                log.warning("an edit applies again", setting=edit.key)
        self._in_force = self._baseline.edits_for(settings)
        if not self.loaded:
            no_search = settings.web_search.model_copy(update={"enabled": False})
            settings = settings.model_copy(update={"web_search": no_search})
        self.current, self.set_aside = settings, set_aside
        self._store.follow(settings)

    async def _rewrite(self, change: Callable[[list[Edit]], list[Edit]]) -> None:
        """Starts again from the stored edits whenever another process wrote first."""
        async with self._changing:
            while True:
                stored, stamp = await self._store.edits()
                edits = change(stored)
                if edits == stored or await self._store.replace_edits(edits, stamp):
                    break
            self._stored, self.loaded = edits, True
            self._update()

    async def _keep_polling(self) -> None:
        while True:
            await asyncio.sleep(POLL_EVERY_S)
            with suppress(StoreDown):
                await self.load()
