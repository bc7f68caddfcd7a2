"""Chat completions, behind the same face as the other APIs' client libraries."""

import json

from tests.completion import check
from tests.protocols.clients import Answer, Client, Failed


class Chat(Client):
    name, path, history_key = "chat", "/v1/chat/completions", "messages"
    hosted = None
    weather = {"type": "function", "function": {"name": "weather", "parameters": {}}}  # noqa: RUF012

    def limited(self, limit):
        return {"max_tokens": limit} if limit else {}

    def result(self, call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    async def send(self, request):
        body = {**request, "stream": self.stream} | ({"stream_options": {"include_usage": True}} if self.stream else {})
        response = await self.sidecar.post(self.path, json=body, headers={"Authorization": "Bearer k"})
        got = check(body, response.status, response.headers, await response.read())
        if got.error:
            raise Failed(json.dumps(got.error), got.status)
        message = {"role": "assistant", "content": got.text, **({"tool_calls": got.calls} if got.calls else {})}
        calls = [(c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in got.calls]
        tokens = (got.usage["prompt_tokens"], got.usage["completion_tokens"])
        cited = [note["url"] for note in got.annotations]
        return Answer({}, [message], got.text, got.reasoning, calls=calls, cited=cited, tokens=tokens)
