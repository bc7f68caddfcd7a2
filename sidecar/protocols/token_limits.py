"""Parameters that must stay within the token limit, which shrinks with each round."""

from sidecar.jsonio import Json, as_dict, as_int

_MINIMUMS = ("min_tokens", "min_new_tokens")  # vLLM, SGLang
_BUDGETS = ("thinking_token_budget", "thinking_budget", "thinking_budget_tokens", "reasoning_budget")
_NESTED_BUDGETS = (("thinking", "budget_tokens", {"type": "disabled"}), ("reasoning", "max_tokens", {"enabled": False}))
_LEAST_BUDGET = 1024  # Anthropic and vLLM want 1024 <= budget_tokens < max_tokens


def dependent_limits(body: Json, spent: int, left: int) -> Json:
    """The fields of `body` to replace, when earlier rounds have `spent` tokens and `left` remain."""
    changes: Json = {}
    for key in _MINIMUMS:
        if minimum := as_int(body.get(key)):
            changes[key] = max(minimum - spent, 0)
    for key in _BUDGETS:
        if (as_int(body.get(key)) or 0) >= left:
            changes[key] = left - 1
    for key, field, switched_off in _NESTED_BUDGETS:
        budget = as_int(as_dict(body.get(key)).get(field)) or 0
        if budget >= max(left, 1):
            changes[key] = switched_off if left <= _LEAST_BUDGET <= budget else {**body[key], field: left - 1}
    return changes
