"""Response ids, for `previous_response_id` and `…/responses/{id}`.

A stream shows its id with the first round, but it is the last round that the server has stored whole. So our id is
the first round's with a suffix, and the store maps it to the last round's. No other id needs the store.
"""

import re

from sidecar.jsonio import dumps, loads

SUFFIX = "_sidecar"
_IN_PATH = re.compile(rf"/responses/([\w=-]+{SUFFIX})\b")


def in_path(path: str) -> str | None:
    match = _IN_PATH.search(path) if SUFFIX in path else None
    return match[1] if match else None


def pack(last_id: str, open_calls: list[str]) -> str:
    return dumps([last_id, open_calls]).decode()


def unpack(our_id: str, stored: str | None) -> tuple[str, list[str]]:
    """The server's id, and the calls of ours in that response that have no output yet."""
    last_id, open_calls = loads(stored) if stored else (our_id.removesuffix(SUFFIX), [])
    return last_id, open_calls
