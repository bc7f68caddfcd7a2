"""Searches on a user's own keys. They share nothing with others: no cache, no cooldown and no quota."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import SecretStr

from sidecar.config import Settings
from sidecar.retrieval.health import ProviderHealth
from sidecar.retrieval.job import Job, SearchFailed
from sidecar.retrieval.limits import STORE_DOWN, user_limit
from sidecar.retrieval.pool import Pool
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


async def search_with_own_keys(
    pool: Pool, store: Store, job: Job, user: str, keys: OwnKeys, settings: Settings
) -> Findings | None:
    """None where the user has no key to use. Raises SearchFailed."""
    members = [
        ProviderHealth(name, provider.model_copy(update={"key": SecretStr(keys[name].key), "quota": "unlimited"}))
        for name, provider in settings.providers.items()
        if name in keys and provider.enabled and provider.hosted and settings.web_search.may_use(name)
    ]
    if not members:
        return None
    answered = ""
    try:
        async with user_limit(store, Caller(user), settings, "own-key"):
            findings = await pool.search(job, members, settings.integrations.search)
        answered = findings.provider
        return findings
    finally:
        # The owner's page shows each key's last failure, until the key works again.
        for member in members:
            failure = member.error.reason if member.error else ""
            if (failure or member.name == answered) and failure != keys[member.name].failure:
                with suppress(StoreError):
                    await store.note_key_failure(user, member.name, failure)
