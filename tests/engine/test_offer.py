"""Which requests get search."""

import pytest

from tests.engine.playbook import Playbook
from tests.protocols.clients import user
from tests.standin import Say

HISTORY = "\n### Chat History:\n<chat_history>\nUSER: Hi\n</chat_history>"
UPLOAD = '### Task:\nRespond to the user query using the provided context.\n<source id="1">%s</source>\n\nSum it up'


@pytest.mark.parametrize(
    ("messages", "is_job"),
    [
        ([user("### Task:\nGenerate a concise title." + " Guidelines." * 200 + HISTORY)], True),
        ([{"role": "system", "content": "You are a title generator. You output ONLY"}, user("Hi"), user("Ho")], True),
        ([user(UPLOAD % HISTORY)], False),
        ([user(UPLOAD % "" + HISTORY)], False),
        ([user("What does 'You are a title generator' mean?")], False),
    ],
)
def test_background_jobs_are_relayed(messages, is_job):
    turn = Playbook(models={"m": {"web_search": "always"}}).play(Say("Hello."), model="m:online", history=messages)
    assert (turn.requests[0] == {"model": "m", "messages": messages, "stream": True}) == is_job
    assert bool(turn.queries) != is_job
