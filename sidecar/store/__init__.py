"""What outlives a process and is shared by replicas: settings edits, keys, limits and the audit log."""

from sidecar.store.audit import AuditEvent
from sidecar.store.counters import Spend
from sidecar.store.errors import InvalidEdit, StoreDown, StoreError
from sidecar.store.live import LiveSettings
from sidecar.store.store import Store, UserKey

__all__ = [
    "AuditEvent",
    "InvalidEdit",
    "LiveSettings",
    "Spend",
    "Store",
    "StoreDown",
    "StoreError",
    "UserKey",
]
