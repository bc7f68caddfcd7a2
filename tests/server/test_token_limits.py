"""What must stay within the token limit shrinks with it."""

import pytest

from tests.completion import QUESTION, complete
from tests.standin import Say, search


@pytest.mark.parametrize(
    ("given", "after_the_search"),
    [
        ({"min_tokens": 90}, {"min_tokens": 60}),
        ({"min_tokens": 100}, {"min_tokens": 70}),
        ({"min_new_tokens": 20}, {"min_new_tokens": 0}),
        ({"thinking_token_budget": 99}, {"thinking_token_budget": 69}),
        ({"reasoning": {"max_tokens": 90, "exclude": True}}, {"reasoning": {"max_tokens": 69, "exclude": True}}),
    ],
)
async def test_minimums_and_budgets_follow_the_limit(sidecar, model, given, after_the_search):
    model.will(search("x", tokens=(10, 30)), Say("Done."))
    assert (await complete(sidecar, stream=False, max_tokens=100, **given)).text == "Done."
    first, second = (seen.json for seen in model.requests)
    assert first | given == first
    assert second | after_the_search | {"max_tokens": 70} == second


@pytest.mark.parametrize(
    ("limit", "budget", "after_the_search"),
    [
        (32000, 31999, {"type": "enabled", "budget_tokens": 31969}),
        (32000, 2000, {"type": "enabled", "budget_tokens": 2000}),
        (1055, 1054, {"type": "enabled", "budget_tokens": 1024}),
        (1054, 1024, {"type": "disabled"}),
    ],
)
async def test_a_thinking_budget_stays_valid(sidecar, model, stream, limit, budget, after_the_search):
    model.will(search("x", tokens=(10, 30)), Say("Done."))
    body = {"model": "m", "messages": QUESTION, "tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    body |= {"stream": stream, "max_tokens": limit, "thinking": {"type": "enabled", "budget_tokens": budget}}
    assert "end_turn" in await (await sidecar.post("/v1/messages", json=body)).text()
    _, second = (seen.json for seen in model.requests)
    assert (second["max_tokens"], second["thinking"]) == (limit - 30, after_the_search)
