"""A SOCKS5 proxy on loopback. Whatever it is asked for, it connects to one loopback port."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress


@asynccontextmanager
async def socks_proxy(port):
    """Gives its own port, and the list of the host names that it was asked for."""
    names = []

    async def pipe(reader, writer):
        with closing(writer), suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)

    async def serve(reader, writer):
        _, methods = await reader.readexactly(2)
        await reader.readexactly(methods)
        writer.write(b"\5\0")
        *_, length = await reader.readexactly(5)
        names.append((await reader.readexactly(length + 2))[:-2].decode())
        if names[-1].startswith("refused."):
            writer.write(b"\5\2\0\1" + bytes(6))
            writer.close()
            return
        writer.write(b"\5\0\0\1" + bytes(6))
        site_reader, site_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, site_writer), pipe(site_reader, writer))

    with closing(await asyncio.start_server(serve, "127.0.0.1")) as server:
        yield server.sockets[0].getsockname()[1], names
