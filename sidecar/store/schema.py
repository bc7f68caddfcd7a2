"""The tables as they are today. A change here needs a file in migrations/versions/."""

from hashlib import sha256

from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from sidecar.config import PERIODS

AUDIT_FILTERS = ("conversation", "user", "project", "status", "provider")  # the narrowest first
TRACE_FILTERS = ("conversation", "user", "project", "status", "model", "kind")
ANY_PROVIDER = ""


class Clipped(TypeDecorator[str]):
    """Text from outside, made fit for both databases: no NUL, no lone surrogate, short enough to index."""

    impl = Text
    cache_ok = True

    def __init__(self, limit: int = 256) -> None:
        super().__init__()
        self.limit = limit

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str:
        return (value or "")[: self.limit].replace("\0", "?").encode(errors="replace").decode()


class Hashed(TypeDecorator[str]):
    """A name from outside that is only ever looked up. Unlike clipping, hashing keeps any two apart."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str:
        return sha256((value or "").encode(errors="surrogatepass")).hexdigest()


metadata = MetaData()

# One row, there from the first start, so that decrypting it proves the secret key.
settings_edits = Table(
    "settings_edits",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("encrypted", LargeBinary, nullable=False),
)

user_keys = Table(
    "user_keys",
    metadata,
    Column("user", Hashed, primary_key=True),
    Column("provider", Clipped, primary_key=True),
    Column("encrypted", LargeBinary, nullable=False),
    Column("failure", Clipped(1000), nullable=False),
)

counters = Table(
    "counters",
    metadata,
    Column("name", Hashed, primary_key=True),
    *(Column(f"{period}_started", Double, nullable=False, default=0) for period in PERIODS),
    *(Column(f"{period}_used", BigInteger, nullable=False, default=0) for period in PERIODS),
)

memos = Table(
    "memos",
    metadata,
    Column("name", Hashed, primary_key=True),
    Column("value", LargeBinary, nullable=False),
    Column("time", Double, nullable=False, index=True),
)

audit_events = Table(
    "audit_events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", Double, nullable=False),
    Column("query", Clipped(2000), nullable=False),
    Column("result_count", Integer, nullable=False),
    Column("duration_ms", Integer, nullable=False),
    *(Column(name, Clipped, nullable=False) for name in AUDIT_FILTERS),
    Column("model", Clipped, nullable=False, server_default=""),
    Column("reason", Clipped(1000), nullable=False, server_default=""),
    Column("pages", Integer, nullable=False, server_default="0"),
    Column("request_id", Text, nullable=False, server_default=""),
    Index("ix_audit_events_time", "time", "id"),
    *(Index(f"ix_audit_events_{name}", name, "time", "id") for name in AUDIT_FILTERS),
)

# `detail` is the Trace as JSON, compressed with zlib if it is long.
# A field that Trace gains needs a default, and one that changes needs a migration.
traces = Table(
    "traces",
    metadata,
    Column("id", Text, primary_key=True),
    Column("time", Double, nullable=False),
    Column("seconds", Double, nullable=False),
    *(Column(name, Clipped, nullable=False) for name in TRACE_FILTERS),
    Column("detail", LargeBinary, nullable=False),
    Index("ix_traces_time", "time", "seconds"),
    *(Index(f"ix_traces_{name}", name, "time", "seconds") for name in TRACE_FILTERS),
)

# Finds traces by a provider or by a query's words, without reading their rows: it repeats what else filters them.
# A trace with lookups has a row for each provider that it tried, and one for ANY_PROVIDER.
trace_lookups = Table(
    "trace_lookups",
    metadata,
    Column("provider", Clipped, primary_key=True),
    Column("time", Double, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("seconds", Double, nullable=False),
    Column("status", Clipped, nullable=False),
    Column("model", Clipped, nullable=False),
    Column("queries", Clipped(20_000), nullable=False),
    sqlite_with_rowid=False,
)
