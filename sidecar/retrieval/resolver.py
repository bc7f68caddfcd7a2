"""Looks up the names of result sites."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

from aiohttp.abc import AbstractResolver, ResolveResult

MAX_THREADS = 512  # one for each page that may be read at once


class Resolver(AbstractResolver):
    """Has threads of its own, so that dead result hosts never hold up the look-up of the model server's name."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MAX_THREADS, "page-dns")  # a thread starts only when all are busy

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_INET) -> list[ResolveResult]:
        loop = asyncio.get_running_loop()
        found = await loop.run_in_executor(self._threads, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        return [
            ResolveResult(hostname=host, host=str(address[0]), port=port, family=kind, proto=proto, flags=0)
            for kind, _, proto, _, address in found
        ]

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
