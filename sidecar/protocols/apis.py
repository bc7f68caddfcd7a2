"""Which API a path belongs to."""

import re

from msgspec import Struct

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


class Api(Struct, frozen=True):
    format: RequestFormat
    decoder: type[Decoder]
    encoder: type[Encoder]


CHAT = Api(ChatFormat(), ChatDecoder, ChatEncoder)
OLLAMA = Api(OllamaFormat(), OllamaDecoder, OllamaEncoder)
_BY_PATH_END = {
    "/chat/completions": CHAT,
    "/responses": Api(ResponsesFormat(), ResponsesDecoder, ResponsesEncoder),
    "/messages": Api(MessagesFormat(), MessagesDecoder, MessagesEncoder),
    "/messages/count_tokens": Api(CountFormat(), MessagesDecoder, MessagesEncoder),
    "/api/chat": OLLAMA,
}
_THREAD_MESSAGES = re.compile(r"/threads/[^/]+/messages$")  # the Assistants API
_USUAL_PATHS = {f"/v1{end}" for end in _BY_PATH_END}


def api_for(path: str) -> Api | None:
    """A client's base URL may have any path, so only the end counts."""
    for end, api in _BY_PATH_END.items():
        if path.endswith(end):
            return None if _THREAD_MESSAGES.search(path) else api
    return None


def is_unmistakable(path: str) -> bool:
    """False for a path that could as well be an application's own, such as `/v1/rooms/7/messages`."""
    return path in _USUAL_PATHS or path.endswith("/chat/completions")
