"""Brings a database to today's format.

To change the format, edit schema.py and add an Alembic revision, as versions/0004_what_it_does.py. `pytest tests/store`
checks that the two agree and that old stores open. To test PostgreSQL too, first run
`export SIDECAR_TEST_POSTGRES_URL=$(.ci/postgres start)`.
"""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, inspect, select

from sidecar.store import schema
from sidecar.store.errors import StoreError

FOLDER = Path(__file__).parent
REVISIONS = sorted(path.name[:4] for path in FOLDER.glob("versions/[0-9]*.py"))

# For each database: an isolation level, and a statement that makes other processes wait for the transaction.
_EXCLUSIVE = {
    "sqlite": ("SERIALIZABLE", "BEGIN IMMEDIATE"),
    "postgresql": ("READ COMMITTED", "SELECT pg_advisory_xact_lock(81809180)"),
}
_version = Table("alembic_version", MetaData(), Column("version_num", String(32), primary_key=True))


def is_due(connection: Connection) -> bool:
    return _revision(connection) != REVISIONS[-1]


def migrate(connection: Connection) -> None:
    isolation_level, lock = _EXCLUSIVE[connection.dialect.name]
    with connection.execution_options(isolation_level=isolation_level).begin():
        connection.exec_driver_sql(lock)
        revision = _revision(connection)
        if revision is None:
            _create(connection)
        elif revision != REVISIONS[-1]:
            upgrade(connection)


def upgrade(connection: Connection) -> None:
    # Imported late: Alembic would slow every start and stay in memory.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")


def _create(connection: Connection) -> None:
    schema.metadata.create_all(connection, checkfirst=False)
    _version.create(connection)
    connection.execute(_version.insert().values(version_num=REVISIONS[-1]))


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(_version.name):
        return None
    revision: str | None = connection.scalar(select(_version))
    if revision not in REVISIONS:
        raise StoreError(
            f"The store was written by a newer release: its format is {revision}, and this release knows up "
            f"to {REVISIONS[-1]}. Upgrade search-sidecar, or choose another store"
        )
    return revision
