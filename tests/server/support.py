import asyncio
import json
from contextlib import asynccontextmanager

from sidecar.services import SERVICES
from tests.completion import QUESTION

CHAT = "/v1/chat/completions"
BOONS = "x-sidecar-boons"
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}


def request_body(**more):
    return {"model": "m", "messages": QUESTION, **more}


def user(text):
    return {"role": "user", "content": text}


def offered(seen):
    return [tool["function"]["name"] for tool in seen.json.get("tools", [])]


def told(seen):
    """What the tools answered, in one request to the model."""
    return [message["content"] for message in seen.json["messages"] if message["role"] == "tool"]


def metric(sidecar, name, **labels):
    return sidecar.app[SERVICES].metrics.registry.get_sample_value(f"sidecar_{name}", labels)


def hits(*urls):
    return [{"title": f"Title {n}", "url": url, "content": f"Text {n}."} for n, url in enumerate(urls)]


async def until(condition, seconds=5):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


async def read_until(response, text):
    received = b""
    async with asyncio.timeout(5):
        while text.encode() not in received:
            data = await response.content.readany()
            assert data, f"the stream ended without {text!r}: {received}"
            received += data
    return received


@asynccontextmanager
async def connection(sidecar):
    """A bare socket, for what a client library would tidy or refuse."""
    reader, writer = await asyncio.open_connection(sidecar.host, sidecar.port)
    try:
        async with asyncio.timeout(10):
            yield reader, writer
    finally:
        writer.transport.abort()


def post(path, body, *headers):
    data = json.dumps(body).encode()
    head = [f"POST {path} HTTP/1.1".encode(), b"Host: localhost", b"Content-Length: %d" % len(data), *headers]
    return b"\r\n".join([*head, b"", data])
