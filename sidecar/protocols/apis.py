"""Which API a path belongs to."""

from typing import NamedTuple

from sidecar.protocols.chat.decoder import ChatDecoder
from sidecar.protocols.chat.encoder import ChatEncoder
from sidecar.protocols.chat.request import ChatFormat
from sidecar.protocols.decoder import Decoder
from sidecar.protocols.encoder import Encoder
from sidecar.protocols.messages.decoder import MessagesDecoder
from sidecar.protocols.messages.encoder import MessagesEncoder
from sidecar.protocols.messages.request import CountFormat, MessagesFormat
from sidecar.protocols.ollama.decoder import OllamaDecoder
from sidecar.protocols.ollama.encoder import OllamaEncoder
from sidecar.protocols.ollama.request import OllamaFormat
from sidecar.protocols.request import RequestFormat
from sidecar.protocols.responses.decoder import ResponsesDecoder
from sidecar.protocols.responses.encoder import ResponsesEncoder
from sidecar.protocols.responses.request import ResponsesFormat


class Api(NamedTuple):
    format: RequestFormat
    decoder: type[Decoder]
    encoder: type[Encoder]


CHAT = Api(ChatFormat(), ChatDecoder, ChatEncoder)
OLLAMA = Api(OllamaFormat(), OllamaDecoder, OllamaEncoder)
_BY_PATH_END = {
    "/chat/completions": CHAT,
    "/v1/responses": Api(ResponsesFormat(), ResponsesDecoder, ResponsesEncoder),
    "/v1/messages": Api(MessagesFormat(), MessagesDecoder, MessagesEncoder),
    "/v1/messages/count_tokens": Api(CountFormat(), MessagesDecoder, MessagesEncoder),
    "/api/chat": OLLAMA,
}


def api_for(path: str) -> Api | None:
    for end, api in _BY_PATH_END.items():
        if path.endswith(end):
            return api
    return None
