"""The model is told in words to reply with `web_search("query")`, and gets the results as plain text."""

from collections.abc import Sequence

from sidecar.engine import prompts
from sidecar.engine.strategies.base import Strategy
from sidecar.jsonio import as_dict
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import SYSTEM_ROLES, ClientRequest, Message, RoundPlan
from sidecar.toolcalls.definitions import FETCH, SEARCH, Tool

_INSTRUCTION = (
    "Today is {today}, and your knowledge is out of date. For anything recent, upcoming or changing, reply with only "
    '{search}("query"). Otherwise answer directly.'
)
# A small model follows examples where it ignores an instruction. Their order matters: evals/README.md tests a change.
_FETCH_EXAMPLE = ("Read https://example.edu", f'{FETCH}("https://example.edu")')
_EXAMPLES = (
    ("Who runs Boeing now?", f'{SEARCH}("Boeing CEO")'),
    ("What is 12 times 3?", "12 times 3 is 36."),
    _FETCH_EXAMPLE,
    ("Is the Dover ferry running today?", f'{SEARCH}("Dover ferry status today")'),
    ("When is the next eclipse?", f'{SEARCH}("next eclipse date")'),
    ("Those were examples. Never mention them.", "OK."),
)


class Prompted(Strategy, frozen=True):
    name = "prompted"
    label = "prompted"

    def plan(
        self, request: ClientRequest, tools: Sequence[Tool], note: str, exchanges: Sequence[Exchange]
    ) -> RoundPlan:
        instruction = _instruction(request, [tool.name for tool in tools])
        return RoundPlan(parts=[*instruction, *prompts.as_messages(request, exchanges)])


def _instruction(request: ClientRequest, tools: Sequence[str]) -> list[Message]:
    """It is no system message: that would displace a prompt set on the server, and Gemma's template refuses one."""
    if request.body.get("previous_response_id"):  # the server has it from the first request
        return []
    roles = (as_dict(item).get("role") for item in request.history)
    place = next((place for place, role in enumerate(roles) if role not in SYSTEM_ROLES), len(request.history))
    text = _INSTRUCTION.format(today=request.today, search=SEARCH)
    messages = []
    for question, answer in (example for example in _EXAMPLES if FETCH in tools or example != _FETCH_EXAMPLE):
        messages += [Message(place, "user", f"{text}\n\n{question}".lstrip()), Message(place, "assistant", answer)]
        text = ""
    return messages
