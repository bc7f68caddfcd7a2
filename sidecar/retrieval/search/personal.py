"""Searches on a user's own keys. They share nothing with others: no cache, no cooldown and no quota."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import SecretStr

from sidecar.clock import Clock
from sidecar.config import Provider, Settings
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.limits import STORE_DOWN, user_limit
from sidecar.retrieval.search.health import ProviderHealth
from sidecar.retrieval.search.plan import SearchPlan
from sidecar.retrieval.search.pool import Pool
from sidecar.store import Store, StoreError, UserKey
from sidecar.types import Caller, Findings

OwnKeys = Mapping[str, UserKey]


async def own_keys(store: Store, user: str, settings: Settings) -> OwnKeys:
    if not (settings.users.bring_keys and user):
        return {}
    try:
        return await store.user_keys(user, settings)
    except StoreError:
        raise SearchFailed("failed", STORE_DOWN.format("Web search")) from None


def own_members(keys: OwnKeys, settings: Settings, shared: list[ProviderHealth], clock: Clock) -> list[ProviderHealth]:
    """The providers that the user's own keys can be used at, each with its key and no quota."""
    members = [
        ProviderHealth(name, _with_own_key(provider, keys[name]), clock)
        for name, provider in settings.providers.items()
        if name in keys and provider.enabled and provider.takes_key and settings.web_search.may_use(name)
    ]
    if all(own.provider.merge for own in members) and not all(member.provider.merge for member in shared):
        return []  # keys for merged providers alone would leave the pool out
    return members


async def search_with_own_keys(
    pool: Pool,
    store: Store,
    plan: SearchPlan,
    user: str,
    keys: OwnKeys,
    settings: Settings,
    members: list[ProviderHealth],
    shared: list[ProviderHealth],
) -> Findings:
    """Asks the user's own `members`, and the shared `merge` providers beside them. Raises SearchFailed."""
    merged = [member for member in shared if member.provider.merge and member.name not in keys]
    answered = ""
    try:
        async with user_limit(store, Caller(user), settings, "own-key"):
            findings = await pool.search(plan, members + merged, settings.integrations.search)
            if merged and all(member.error for member in members):  # the shared pool may do better
                raise SearchFailed("failed", "Web search failed", members[0].name, members[0].state().reason)
        answered = findings.provider
        return findings
    finally:
        # The owner's page shows each key's last failure, until the key works again.
        for member in members:
            failure = member.error.reason if member.error else ""
            if (failure or member.name == answered) and failure != keys[member.name].failure:
                with suppress(StoreError):
                    await store.note_key_failure(user, member.name, failure)


def _with_own_key(provider: Provider, own: UserKey) -> Provider:
    return provider.model_copy(update={"key": SecretStr(own.key), "quota": "unlimited"})
