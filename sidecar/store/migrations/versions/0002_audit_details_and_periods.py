"""Audit events gain a model, a reason and a count of pages. A counter gains a window for each period."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("audit_events", Column("model", Text, nullable=False, server_default=""))
    op.add_column("audit_events", Column("reason", Text, nullable=False, server_default=""))
    op.add_column("audit_events", Column("pages", Integer, nullable=False, server_default="0"))

    # The old window does not say which period it was for, so it becomes the window of each.
    op.alter_column("counters", "started", new_column_name="month_started")
    op.alter_column("counters", "used", new_column_name="month_used")
    for period in ("second", "minute", "hour", "day", "week"):
        op.add_column("counters", Column(f"{period}_started", Double, nullable=False, server_default="0"))
        op.add_column("counters", Column(f"{period}_used", BigInteger, nullable=False, server_default="0"))
        op.execute(f"UPDATE counters SET {period}_started = month_started, {period}_used = month_used")
