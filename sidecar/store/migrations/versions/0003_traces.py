"""Each request leaves a trace, and an audit event names the request that it belongs to."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0003"
down_revision = "0002"

_FILTERS = ("conversation", "user", "project", "status", "model", "kind")


def upgrade() -> None:
    op.add_column("audit_events", Column("request_id", Text, nullable=False, server_default=""))

    op.create_table(
        "traces",
        Column("id", Text, primary_key=True),
        Column("time", Double, nullable=False),
        Column("seconds", Double, nullable=False),
        *(Column(name, Text, nullable=False) for name in _FILTERS),
        Column("detail", LargeBinary, nullable=False),
    )
    op.create_index("ix_traces_time", "traces", ["time", "seconds"])
    for name in _FILTERS:
        op.create_index(f"ix_traces_{name}", "traces", [name, "time", "seconds"])

    op.create_table(
        "trace_lookups",
        Column("provider", Text, primary_key=True),
        Column("time", Double, primary_key=True),
        Column("id", Text, primary_key=True),
        Column("seconds", Double, nullable=False),
        Column("status", Text, nullable=False),
        Column("model", Text, nullable=False),
        Column("queries", Text, nullable=False),
        sqlite_with_rowid=False,
    )
