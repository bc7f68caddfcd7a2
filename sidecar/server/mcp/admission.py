"""Lets in the callers whose key the model server takes."""

import asyncio
import hashlib
from collections.abc import Mapping

from cachetools import TTLCache

from sidecar.clock import Clock
from sidecar.jsonio import as_dict, as_list
from sidecar.upstream import Upstream, UpstreamError
from sidecar.upstream.client import listed_name
from sidecar.upstream.key_check import KeyVerdict

CHECK_TIMEOUT_S = 10
PROOF_MEMORY_S = 60
MAX_PROOFS = 10_000
MAX_MODELS_TRIED = 3  # the first may be one that cannot chat


class Admission:
    def __init__(self, upstream: Upstream, clock: Clock) -> None:
        self._upstream = upstream
        self._proven: TTLCache[bytes, bool] = TTLCache(MAX_PROOFS, PROOF_MEMORY_S, clock.monotonic)

    async def verdict(self, headers: Mapping[str, str], credentials: tuple[str, ...]) -> KeyVerdict:
        """`headers` are those that the model server would get from this caller."""
        try:
            async with asyncio.timeout(CHECK_TIMEOUT_S):
                verdict, _ = await self._upstream.check_key(headers)
                if verdict != "unclear":
                    return verdict
                digest = hashlib.sha256(ascii(credentials).encode()).digest()
                if digest not in self._proven:
                    verdict = await self._ask_for_a_token(headers)
                    if verdict != "accepted":
                        return verdict
                    self._proven[digest] = True
                return "accepted"
        except (UpstreamError, TimeoutError):
            return "unavailable"

    async def _ask_for_a_token(self, headers: Mapping[str, str]) -> KeyVerdict:
        """Where the empty request proves nothing, only an answer does, as for a search on the proxy."""
        status, listing = await self._upstream.call("GET", "/v1/models", headers)
        for entry in as_list(as_dict(listing).get("data"))[:MAX_MODELS_TRIED]:
            body = {"model": listed_name(entry), "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            status, _ = await self._upstream.call("POST", "/v1/chat/completions", headers, body)
            if status == 200:
                return "accepted"
        return "refused" if status in (401, 403) else "unclear"
