"""What outlives a process and is shared by replicas: settings edits, keys, limits, the audit log and traces."""

from sidecar.config.patch import InvalidEdit
from sidecar.store.audit import AuditedUser, AuditEvent
from sidecar.store.counters import LimitUsage, Spend
from sidecar.store.errors import StoreDown, StoreError
from sidecar.store.live import LiveSettings
from sidecar.store.store import Store, UserKey, quota_counter

__all__ = [
    "AuditEvent",
    "AuditedUser",
    "InvalidEdit",
    "LimitUsage",
    "LiveSettings",
    "Spend",
    "Store",
    "StoreDown",
    "StoreError",
    "UserKey",
    "quota_counter",
]
