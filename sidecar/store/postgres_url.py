"""From `store.url`, as a host hands it out, to a URL that asyncpg takes.

asyncpg knows some of libpq's options, such as sslmode. It sends any other to the server, which refuses it.
"""

import re
import ssl
from urllib.parse import parse_qsl, urlencode

from sidecar.store.errors import StoreError

# These tune a client and protect nothing. The store has its own deadlines, health check and pool.
_TUNING = re.compile(
    r"(?:connect|socket|tcp_user)_?timeout|keepalives.*|pool_.*|connection_limit|pgbouncer|supa|uselibpqcompat"
    r"|.*statement_cache_size|load_balance_hosts|fallback_application_name|sslcompression|sslsni",
    re.IGNORECASE,
)
# asyncpg cannot do these. They may be preferred, but to ignore a demand would weaken the connection.
_UNSUPPORTED = {"channel_binding", "gssencmode"}


def asyncpg_dsn(url: str) -> str:
    dsn, matched = re.subn(r"(?i)^postgres(ql)?(\+\w+)?://", "postgresql://", url)
    if not matched:
        raise StoreError("store.url: write postgresql://user:password@host/database, or nothing for SQLite")
    # An unescaped character would make the driver take a piece of the password for a host, and quote it.
    if not re.fullmatch(r"postgresql://([^/?#@]*@)?[^/?#@]*([/?][^#@]*)?", dsn):
        raise StoreError("store.url: percent-encode each / ? # and @ in the user name and the password")
    address, _, query = dsn.partition("?")
    options = {name: value for name, value in parse_qsl(query) if not _TUNING.fullmatch(name)}
    for name in _UNSUPPORTED:
        if options.pop(name, "prefer") not in ("prefer", "disable"):
            raise StoreError(
                f"store.url: the driver cannot promise {name}. Write {name}=prefer, and check the server's "
                "identity with sslmode=verify-full&sslrootcert=system"
            )
    if (mode := options.pop("ssl", "false")) not in ("false", "0"):  # as JDBC, Node and SQLAlchemy write it
        options.setdefault("sslmode", mode if re.fullmatch("disable|allow|prefer|verify-.*", mode) else "require")
    if "schema" in options:  # Prisma's
        options["search_path"] = options.pop("schema")
    if options.get("sslrootcert") == "system":
        options.setdefault("sslmode", "verify-full")
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return f"{address}?{urlencode(options)}" if options else address
