"""One round through a decoder and an encoder, with no socket."""

import json

from sidecar.evidence.sources import Sources
from sidecar.protocols.apis import api_for
from sidecar.protocols.encoder import AnswerStyle
from sidecar.protocols.events import ToolCall
from sidecar.protocols.exchanges import Lookup
from sidecar.protocols.streaming.transcoder import Transcoder
from sidecar.toolcalls.definitions import NAMES


def parse(path, body):
    return api_for(path).format.parse(json.dumps(body).encode(), body)


def transcode(path, request, reads, sources=None, searched=False):
    """Gives what the client was sent, the round's result, and the encoder."""
    api = api_for(path)
    decoder, encoder = (
        api.decoder(request, NAMES, lambda _: False),
        api.encoder(request, sources or Sources(), AnswerStyle()),
    )
    if searched:
        encoder.lookup_started(Lookup("1", ToolCall("web_search", {"query": "q"})), "q")
    encoder.start_round()
    transcoder = Transcoder(decoder, encoder, lambda _: None)
    sent = list(map(transcoder.feed, reads))
    return b"".join([*sent, transcoder.close()]), decoder.result(), encoder
