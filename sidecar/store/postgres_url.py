"""From `store.url`, as a host hands it out, to a URL that asyncpg takes.

asyncpg knows some of libpq's options, such as sslmode. It sends any other to the server, which refuses it.
"""

import re
import ssl
from urllib.parse import parse_qsl, urlencode

from sidecar.store.errors import StoreError

# These tune a client and protect nothing. The store has its own deadlines, health check and pool.
_TUNING = {
    *("connect_timeout", "tcp_user_timeout", "load_balance_hosts", "fallback_application_name"),
    *("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "sslcompression", "sslsni"),
    *("connection_limit", "pool_timeout", "socket_timeout", "pgbouncer"),  # Prisma's
}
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
    options = {name: value for name, value in parse_qsl(query) if name not in _TUNING}
    for name in _UNSUPPORTED:
        if options.pop(name, "prefer") not in ("prefer", "disable"):
            raise StoreError(
                f"store.url: the driver cannot promise {name}. Write {name}=prefer, and check the server's "
                "identity with sslmode=verify-full&sslrootcert=system"
            )
    if options.pop("ssl", "false") != "false":  # JDBC's and Node's spelling
        options.setdefault("sslmode", "require")
    if "schema" in options:  # Prisma's
        options["search_path"] = options.pop("schema")
    if options.get("sslrootcert") == "system":
        options.setdefault("sslmode", "verify-full")
        options["sslrootcert"] = ssl.get_default_verify_paths().cafile or "system"
    return f"{address}?{urlencode(options)}" if options else address
