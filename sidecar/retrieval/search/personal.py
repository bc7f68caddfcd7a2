"""Searches on a user's own keys. They share nothing with others: no cache, no cooldown and no quota."""

from collections.abc import Mapping
from contextlib import suppress

from pydantic import SecretStr

from sidecar.clock import Clock
from sidecar.config import Provider, Settings
from sidecar.retrieval.errors import SearchFailed
from sidecar.retrieval.limits import STORE_DOWN
from sidecar.retrieval.search.health import ProviderHealth
from sidecar.store import Store, StoreError, UserKey

OwnKeys = Mapping[str, UserKey]


async def own_keys(store: Store, user: str, settings: Settings) -> OwnKeys:
    """Stale keys too: they are not sent, but they are still secrets."""
    if not (settings.users.bring_keys and user):
        return {}
    try:
        return await store.all_user_keys(user, settings)
    except StoreError:
        raise SearchFailed("failed", STORE_DOWN.format("Web search")) from None


def own_members(keys: OwnKeys, settings: Settings, clock: Clock) -> list[ProviderHealth]:
    """The providers that the user's own keys can be used at, each with its key and no quota."""
    return [
        ProviderHealth(name, _with_own_key(provider, keys[name]), clock, personal=True)
        for name, provider in settings.providers.items()
        if name in keys and not keys[name].stale and _takes_own_key(name, provider, settings)
    ]


async def note_key_failures(store: Store, user: str, keys: OwnKeys, members: list[ProviderHealth]) -> None:
    """The owner's page shows each key's last failure, until the key works again."""
    for member in members:
        failure = member.error.reason if member.error else ""
        if member.called and failure != keys[member.name].failure:
            with suppress(StoreError):
                await store.note_key_failure(user, member.name, failure)


def _takes_own_key(name: str, provider: Provider, settings: Settings) -> bool:
    return provider.enabled and provider.takes_key and (provider.merge or settings.web_search.may_use(name))


def _with_own_key(provider: Provider, own: UserKey) -> Provider:
    return provider.model_copy(update={"key": SecretStr(own.key), "quota": "unlimited"})
