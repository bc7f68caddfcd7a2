"""Tells from a prompt's token count that the model's template left the tools out."""

from sidecar.evidence.tokens import fewest_tokens
from sidecar.jsonio import as_dict, dumps
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest, RoundPlan, text_of
from sidecar.protocols.results import ModelOutput

_MAX_WORDS = 150  # past that, one that the server shortens could pass for one without tools
_LEAST_PROMPT = 12  # a smaller count is a gateway's stand-in value


def dropped_tools(request: ClientRequest, plan: RoundPlan, output: ModelOutput) -> bool:
    """Whether the prompt's token count is too small for it to have held the tools."""
    if not _LEAST_PROMPT < output.prompt_tokens < 1000 or request.options.constrained:
        return False
    if "truncate_prompt_tokens" in request.body:
        return False
    messages = [as_dict(item) for item in request.history]
    if plan.parts or any(message.get("role") not in ("user", *SYSTEM_ROLES) for message in messages):
        return False
    tokens = output.prompt_tokens + output.cached_tokens  # some gateways count them apart
    words = sum(len(text.split(maxsplit=tokens)) for text in (plan.note, *map(text_of, messages)))
    tools = sum(len(tool.name) + len(tool.description) + len(dumps(tool.parameters)) for tool in plan.tools)
    return words < tokens < min(words, _MAX_WORDS) + fewest_tokens(tools)
