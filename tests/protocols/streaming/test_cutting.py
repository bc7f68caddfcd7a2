"""However the network cuts the server's streams into reads, the client gets the same events."""

import asyncio
import json
import re
from itertools import pairwise

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.protocols.common import ANSWER, WEATHER, frames, streamed
from tests.standin import Raw, Say, search

_OUR_OWN = re.compile(rb'"(ws|item|srvtoolu)_\w{9}"|"created_at":"[^"]*"')  # random ids, and clocks


def talk_after_the_call(client):
    """A round that goes on writing after its search call, which no `Say` does."""
    call, text = frames(search("a", reasoning='A "wave" 🌊\n'), client), frames(Say("While we wait, é."), client)
    head, tail = {"responses": (1, 1), "messages": (1, 2), "ollama": (0, 1)}[client.name]
    later = [re.sub(rb'("(?:output_)?index":)0', rb"\g<1>2", frame) for frame in text[head:-tail]]
    return call[:-tail] + later + call[-tail:]


def cut(data, places):
    bounds = sorted({0, len(data), *(int(place * len(data)) for place in places)})
    return [data[start:end] for start, end in pairwise(bounds)]


@streamed
async def test_any_cutting_gives_the_same_events(client, model):
    rounds = [talk_after_the_call(client), frames(Say(ANSWER, [("web_search", {"query": "b"}), WEATHER]), client)]
    loop = asyncio.get_running_loop()

    async def events(reads_of_each_round):
        model.will(*(Raw([part for read in reads for part in (read, 0.001)]) for reads in reads_of_each_round))
        response = await client.sidecar.post(client.path, json=client.request(own_tool=True, stream=True))
        lines = _OUR_OWN.sub(lambda own: b'"_":0' if b":" in own[0] else b"0", await response.read()).splitlines()
        return [json.loads(line.removeprefix(b"data: ")) for line in lines if line.endswith(b"}")]

    model.will(*map(Raw, rounds))
    answer = await client.ask(own_tool=True)
    assert (answer.text, answer.queries, len(answer.calls)) == (f"While we wait, é.\n\n{ANSWER}", ["a", "b"], 1)
    expected = await events(rounds)

    @settings(max_examples=12)
    @given(st.lists(st.floats(0, 1), max_size=8), st.booleans())
    @example([], False)
    @example([step / 13 for step in range(13)], True)
    def check(places, crlf):
        streams = [b"".join(chunks).replace(b"\n", b"\r\n" if crlf else b"\n") for chunks in rounds]
        got = events([cut(data, places) for data in streams])
        assert asyncio.run_coroutine_threadsafe(got, loop).result() == expected

    await asyncio.to_thread(check)
