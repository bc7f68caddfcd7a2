"""Who has searched, and what each has used, for the Users page and the API."""

from msgspec import Struct

from sidecar.admin.moments import iso_time
from sidecar.jsonio import Json
from sidecar.retrieval.limits import Limit, user_usage
from sidecar.services import Services
from sidecar.store import LimitUsage

MAX_USERS = 200
_NAMES: dict[Limit, str] = {"user": "searches", "pages": "pages", "own-key": "own_key_searches"}


class UserUsage(Struct, frozen=True):
    user: str  # empty for the callers with no identity
    served: int
    last_seen: float | None
    usage: dict[Limit, LimitUsage]

    def as_json(self) -> Json:
        limits = {
            _NAMES[limit]: {
                "used": usage.used,
                "limit": f"{usage.rate.count}/{usage.rate.period}",
                "resets_at": iso_time(usage.resets_at) if usage.used else None,
            }
            for limit, usage in self.usage.items()
        }
        last_seen = self.last_seen and iso_time(self.last_seen)
        return {"user": self.user, "served": self.served, "last_seen": last_seen, "limits": limits}


async def list_users(services: Services) -> list[UserUsage]:
    """Those in the audit log, the latest first, then any others with a limit of their own. Raises StoreDown."""
    settings = services.live.current
    seen: dict[str, tuple[int, float | None]]
    seen = {entry.user: (entry.served, entry.last_seen) for entry in await services.store.users(MAX_USERS)}
    listed = []
    for user in dict.fromkeys([*seen, *settings.users.limits]):
        usage = await user_usage(services.store, user, settings)
        # Without identities nobody is limited, except the users of an application that embeds the sidecar.
        in_force = {limit: use for limit, use in usage.items() if use.used or settings.users.identified}
        listed.append(UserUsage(user, *seen.get(user, (0, None)), in_force))
    return listed
