"""The first format."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "settings_edits",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("encrypted", LargeBinary, nullable=False),
    )
    op.create_table(
        "user_keys",
        Column("user", Text, primary_key=True),
        Column("provider", Text, primary_key=True),
        Column("encrypted", LargeBinary, nullable=False),
        Column("failure", Text, nullable=False),
    )
    op.create_table(
        "counters",
        Column("name", Text, primary_key=True),
        Column("started", Double, nullable=False),
        Column("used", BigInteger, nullable=False),
    )
    op.create_table(
        "memos",
        Column("name", Text, primary_key=True),
        Column("value", LargeBinary, nullable=False),
        Column("time", Double, nullable=False, index=True),
    )
    filters = ("user", "project", "conversation", "provider", "status")
    op.create_table(
        "audit_events",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("time", Double, nullable=False),
        Column("query", Text, nullable=False),
        Column("result_count", Integer, nullable=False),
        Column("duration_ms", Integer, nullable=False),
        *(Column(name, Text, nullable=False) for name in filters),
    )
    op.create_index("ix_audit_events_time", "audit_events", ["time", "id"])
    for name in filters:
        op.create_index(f"ix_audit_events_{name}", "audit_events", [name, "time", "id"])
