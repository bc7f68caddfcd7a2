"""A scripted model for front ends, which send requests of their own in no fixed order."""

import json

from tests.real.web import QUERY, RELEASES
from tests.standin import search


def prompt_of(body):
    return json.dumps(body.get("messages") or body.get("input"))


def offers_search(body):
    return any(tool.get("function", tool).get("name") == "web_search" for tool in body.get("tools") or [])


def eager(reply):
    """A model that searches whenever it may and has no results. Otherwise it says `reply(prompt)`."""

    def say(body):
        prompt = prompt_of(body)
        return search(QUERY) if offers_search(body) and RELEASES.snippet not in prompt else reply(prompt)

    return say


def requests_with(text, model):
    return [seen.json for seen in model.requests if text in prompt_of(seen.json)]
