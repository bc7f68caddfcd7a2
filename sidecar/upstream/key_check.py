"""Whether the model server takes a key. The check is an empty request, since llama.cpp lists its models to anyone."""

from typing import Literal

KeyVerdict = Literal["accepted", "refused", "unclear", "unavailable"]


def judge(status: int, error: str) -> KeyVerdict:
    """Once its key has passed, an empty request gets a 400 that names what it lacks.

    Nothing else proves a key: vllm-router sends 422 before any check, and LiteLLM may refuse a key with 400 or 500.
    """
    if status == 200 or (status == 400 and ("messages" in error or "model" in error)):
        return "accepted"
    if status in (401, 403):
        return "refused"
    return "unavailable" if status in (429, 502, 503, 504) else "unclear"
