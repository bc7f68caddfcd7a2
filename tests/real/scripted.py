"""A scripted model for front ends, which send requests of their own in no fixed order."""

import json

from tests.real.web import FACT, QUERY, RELEASES
from tests.standin import Say, search


def prompt_of(body):
    return json.dumps(body.get("messages") or body.get("input"))


def tool_names(body):
    return [tool.get("function", tool).get("name", "") for tool in body.get("tools") or []]


def offers_search(body):
    return "web_search" in tool_names(body)


def eager(reply):
    """A model that searches whenever it may and has no results. Otherwise it says `reply(prompt)`."""

    def say(body):
        prompt = prompt_of(body)
        return search(QUERY) if offers_search(body) and RELEASES.snippet not in prompt else reply(prompt)

    return say


def with_mcp_tools(url, otherwise=lambda prompt: Say("I do not know.")):
    """A model that searches, opens `url` and answers, with the tools under the names that the client gave them."""

    def say(body):
        prompt = prompt_of(body)
        ours = {name.rpartition("_")[2]: name for name in tool_names(body) if "sidecar" in name}
        if not ours:
            return otherwise(prompt)
        if RELEASES.more not in prompt:
            return Say(calls=[(ours["search"], {"query": QUERY})])
        if "Text of the page" not in prompt:
            return Say(calls=[(ours["fetch"], {"url": url, "question": "What is its codename?", "part": 1})])
        return Say(f"It is {FACT}.")

    return say


def requests_with(text, model):
    return [seen.json for seen in model.requests if text in prompt_of(seen.json)]
