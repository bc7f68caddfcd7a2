"""One request's tokens, over all its rounds."""

from collections.abc import Mapping
from typing import Any

from sidecar.jsonio import Json, as_dict
from sidecar.protocols.request import ClientRequest
from sidecar.protocols.results import ModelOutput


class TokenUsage:
    def __init__(self, request: ClientRequest) -> None:
        self.total: Json = {}  # in the API's own form
        self.rounds = self.prompt_tokens = self.completion_tokens = 0
        self.tokens_spent = 0  # of the client's limit
        self._request = request

    def add(self, output: ModelOutput, against_limit: bool = True) -> None:
        self.total = _added(self.total, output.usage) if self.total else output.usage
        self.rounds += 1
        self.prompt_tokens += output.prompt_tokens
        self.completion_tokens += output.completion_tokens
        if against_limit:
            self.tokens_spent += round((output.completion_tokens or output.deltas) * (1 - output.dropped_share))

    @property
    def tokens_left(self) -> int | None:
        limits = self._request.api.limits(self._request.body)
        return min(limits.values()) - self.tokens_spent if limits else None

    @property
    def is_spent(self) -> bool:
        return (left := self.tokens_left) is not None and left <= 0


def _added(first: Mapping[str, Any], second: Mapping[str, Any]) -> Json:
    total = dict(first)
    for key, value in second.items():
        before = total.get(key)
        if isinstance(value, dict):
            total[key] = _added(as_dict(before), value)
        elif type(value) in (int, float) and type(before) in (int, float):
            total[key] = before + value
        elif value is not None or key not in total:
            total[key] = value
    return total
