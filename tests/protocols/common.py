import pytest
from aiohttp import web

from tests import standin

ANSWER = "Zorblax 7.3 is out: https://example.org/z"
FOUND = b"High tide is at six."  # in the stand-in engine's results
WEATHER = ("weather", {"city": "Oslo"})

# For a test that needs only one of the two framings.
streamed = pytest.mark.parametrize("stream", [True], ids=["streamed"])
whole = pytest.mark.parametrize("stream", [False], ids=["whole"])


def tool_names(seen):
    return [tool.get("function", tool).get("name") for tool in seen.json.get("tools") or []]


def our_tools(client):
    """On Messages, each is a hosted tool of its own, and the test client declares only the first."""
    return ["web_search"] if client.name == "messages" else ["web_search", "web_fetch"]


def frames(say, client):
    return standin._APIS[client.path.removeprefix("/v1")](say, {"stream": True}, 1).chunks


def interrupted(say, client, after, *by):
    """The streamed reply, with `by` put in after the frame that holds `after`."""
    chunks = frames(say, client)
    place = next(place for place, chunk in enumerate(chunks) if after in chunk) + 1
    return standin.Raw([*chunks[:place], *by, *chunks[place:]])


async def engine_down(request):
    return web.Response(status=500)
