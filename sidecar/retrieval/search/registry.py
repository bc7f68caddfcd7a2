"""Keeps the pool's members, and their gauges, in step with the settings."""

import math

from sidecar.clock import Clock
from sidecar.config import Settings
from sidecar.metrics import Metrics
from sidecar.retrieval.search.health import ProviderHealth
from sidecar.store import LiveSettings

NO_PROVIDER = "none"  # the label of a search that reached none


class ProviderRegistry:
    def __init__(self, metrics: Metrics, clock: Clock, live: LiveSettings | None = None) -> None:
        self._clock = clock
        self._live = live
        self._metrics = metrics
        self._settings: Settings | None = None
        self.members: dict[str, ProviderHealth] = {}
        self.in_rotation: list[ProviderHealth] = []
        self.version = 0  # changes whenever the settings do
        # Series start at zero, since Prometheus cannot see the step that creates one.
        metrics.searches.labels(NO_PROVIDER, "blocked")

    def follow(self, settings: Settings) -> None:
        if self._live:  # a caller's own copy may be from before the last edit
            settings = self._live.current
        known, self._settings = self._settings, settings
        if settings is known or settings == known:
            return
        self.version += 1
        before = self.members
        self.members = {
            name: before[name].with_entry(provider) if name in before else ProviderHealth(name, provider, self._clock)
            for name, provider in settings.providers.items()
        }
        usable = [member for member in self.members.values() if member.provider.in_rotation]
        self.in_rotation = [
            member for member in usable if member.provider.merge or settings.web_search.may_use(member.name)
        ]
        self._metrics.provider_up.clear()
        self._metrics.quota_remaining.clear()
        for member in usable:
            self._publish(member)

    def _publish(self, member: ProviderHealth) -> None:
        for status in ("success", "error", "cancelled", "cached"):
            self._metrics.searches.labels(member.name, status)
        # Cooldowns and quota windows end by the clock, so the gauges are read at each scrape.
        self._metrics.provider_up.labels(member.name).set_function(lambda: member.state().state == "ready")
        if member.rate:
            self._metrics.quota_remaining.labels(member.name).set_function(
                lambda: math.nan if member.quota_remaining is None else member.quota_remaining
            )
