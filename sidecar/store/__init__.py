"""What outlives a process and is shared by replicas: settings edits, keys, limits and the audit log."""

from sidecar.config.patch import InvalidEdit
from sidecar.store.audit import AuditedUser, AuditEvent
from sidecar.store.counters import Spend, Usage
from sidecar.store.errors import StoreDown, StoreError
from sidecar.store.live import LiveSettings
from sidecar.store.store import Store, UserKey, quota_counter

__all__ = [
    "AuditEvent",
    "AuditedUser",
    "InvalidEdit",
    "LiveSettings",
    "Spend",
    "Store",
    "StoreDown",
    "StoreError",
    "Usage",
    "UserKey",
    "quota_counter",
]
