"""How a request's answer is written for the client."""

from sidecar.config import Settings
from sidecar.engine import strategies
from sidecar.protocols.encoder import AnswerStyle
from sidecar.protocols.request import ClientRequest
from sidecar.upstream.profile import ModelProfile


def answer_style(request: ClientRequest, settings: Settings, profile: ModelProfile) -> AnswerStyle:
    citations = settings.citations_for(request.model)
    if strategies.for_request(request, settings.grant(request.model), profile).searches_first:
        # No round comes before the first marker, so only the profile tells which field the model will think on.
        return AnswerStyle(citations, profile.reasoning_field)
    return AnswerStyle(citations)
