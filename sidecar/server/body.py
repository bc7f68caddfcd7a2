"""Reading a request's body within its limit."""

import asyncio
import zlib

from aiohttp import web


class BadBody(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def read_body(request: web.Request, max_mb: int) -> bytes:
    limit = max_mb * 2**20
    if (request.content_length or 0) > limit:
        raise _too_large(max_mb)
    if not request.can_read_body:  # an earlier middleware has read it
        return await request.read()
    chunks, size = [], 0
    try:
        while chunk := await request.content.readany():
            size += len(chunk)
            if size > limit:
                raise _too_large(max_mb)
            chunks.append(chunk)
    except web.RequestPayloadError:
        raise BadBody(400, "The request's body cannot be read.") from None
    return b"".join(chunks)


async def inflate(body: bytes, encoding: str, max_mb: int) -> bytes | None:
    """None for a body that we cannot decompress, which is then the upstream's to judge."""
    if encoding.lower() not in ("gzip", "deflate"):
        return None
    limit = max_mb * 2**20
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
    try:
        inflated = await asyncio.to_thread(inflater.decompress, body, limit + 1)
    except zlib.error:
        return None
    if len(inflated) > limit:
        raise _too_large(max_mb)
    return inflated if inflater.eof and not inflater.unused_data else None


def _too_large(max_mb: int) -> BadBody:
    return BadBody(413, f"The request's body is over the sidecar's limit of {max_mb} MB (max_body_mb).")
