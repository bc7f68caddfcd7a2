"""Writes traces as the API's JSON."""

import msgspec

from sidecar.admin.moments import iso_time
from sidecar.admin.replies import AdminError
from sidecar.jsonio import Json
from sidecar.store import Store
from sidecar.store.traces import request_status
from sidecar.tracing import Trace

_NOT_KEPT = (
    "There is no trace with that id. A trace is stored once its request has ended, and is deleted as it gets old."
)


async def find(store: Store, request_id: str) -> Trace:
    if not (trace := await store.traces.get(request_id.strip().lower())):
        raise AdminError(404, _NOT_KEPT)
    return trace


def summary(trace: Trace) -> Json:
    """`status` is the word that the list filters by."""
    plain = ("api", "model", "user", "project", "conversation", "seconds", "ending", "strategy", "not_offered")
    return {
        "id": trace.id,
        "time": iso_time(trace.time),
        "status": request_status(trace),
        "http_status": trace.status,
        **{name: getattr(trace, name) for name in plain},
        "queries": [lookup.subject for lookup in trace.lookups],
    }


def whole(trace: Trace) -> Json:
    fields: Json = msgspec.to_builtins(trace)
    del fields["began"]
    return fields | summary(trace)
