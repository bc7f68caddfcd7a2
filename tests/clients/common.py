from pydantic import BaseModel

ANSWER = "It is 7.3: https://example.org/z"
MARKER = "🔎 web_search: zorblax\n"
ASK_FOR_SEARCH = {"x-sidecar-boons": "web_search"}


class Release(BaseModel):
    version: str


def weather(city: str) -> str:
    """The weather in a city."""
    return f"Sunny in {city}"


def has_results_and_weather(seen):
    return b"Zorblax 7.3 is out" in seen.raw and b"Sunny in Oslo" in seen.raw


def replays_only_the_answer(seen):
    """The client's copy of the answer has lost our markers. The search before it is the sidecar's."""
    answers = [message for message in seen.json["messages"] if message["role"] == "assistant"]
    return answers[-1]["content"] == ANSWER and "web_search" not in str(answers[-1])
