"""The three official libraries behind one face. Every answer is also held to the rules in `wire.py`."""

import json
from dataclasses import dataclass, field

import anthropic
import ollama
import openai
from openai.types.responses import Response

from tests.protocols import wire

QUESTION = "What is new in Zorblax?"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


class Failed(Exception):
    """The library reported an error. `status` is None where it came inside a stream."""

    def __init__(self, message, status=None):
        super().__init__(message)
        self.status = status


@dataclass
class Answer:
    whole: dict  # as the library put it together
    items: list  # what a client adds to its history
    text: str = ""
    reasoning: str = ""
    queries: list = field(default_factory=list)
    calls: list = field(default_factory=list)  # (id, name, arguments) for the client's own tools
    cited: list = field(default_factory=list)
    tokens: tuple = ()
    cut_short: bool = False


def user(text):
    return {"role": "user", "content": text}


class Client:
    """`ask` asks for search in the API's own way. `own_tool` adds a function of the client's, named `weather`."""

    def __init__(self, sidecar, stream):
        self.sidecar = sidecar
        self.stream = stream
        self.options = {"verify": False, "trust_env": False, "event_hooks": {"response": [self._record]}}

    @property
    def url(self):
        return str(self.sidecar.make_url(""))

    async def _record(self, response):
        self.headers, self.body = response.headers, await response.aread()

    def request(self, history=None, *, search=True, own_tool=False, limit=None, **more):
        tools = [self.hosted | ({} if search is True else search)] if search and self.hosted else []
        tools += [self.weather] if own_tool else []
        body = {"model": "m", self.history_key: history or [user(QUESTION)], **self.limited(limit)}
        return body | ({"tools": tools} if tools else {}) | more

    async def ask(self, history=None, **options):
        return await self.send(self.request(history, **options))


class Responses(Client):
    name, path, history_key = "responses", "/v1/responses", "input"
    hosted = {"type": "web_search"}  # noqa: RUF012
    weather = {"type": "function", "name": "weather", "parameters": SCHEMA}  # noqa: RUF012
    force, force_any = {"type": "web_search_preview"}, "required"

    def limited(self, limit):
        return {"max_output_tokens": limit} if limit else {}

    def at_most(self, searches):
        return {"max_tool_calls": searches}

    def within(self, **lists):
        return {"search": {"filters": lists}}

    def result(self, call_id, text):
        return {"type": "function_call_output", "call_id": call_id, "output": text}

    async def send(self, request):
        http = openai.DefaultAsyncHttpxClient(**self.options)
        async with openai.AsyncOpenAI(base_url=f"{self.url}/v1", api_key="k", max_retries=0, http_client=http) as api:
            try:
                if self.stream:
                    async with api.responses.stream(**request) as stream:
                        final = [event async for event in stream][-1].response
                else:
                    final = await api.responses.create(**request)
            except openai.APIStatusError as error:
                raise Failed(str(error.body), error.status_code) from error
        whole = json.loads(self.body) if not self.stream else wire.events_in(self.body)[-1]["response"]
        if "x-sidecar-boons" in self.headers:
            Response.model_validate(whole)
            if self.stream:
                wire.check_responses(wire.events_in(self.body))
        if final.error:
            raise Failed(final.error.message)

        answer = Answer(whole, whole["output"], final.output_text, cut_short=final.status == "incomplete")
        answer.tokens = (final.usage.input_tokens, final.usage.output_tokens)
        for item in final.output:
            if item.type == "reasoning":
                answer.reasoning += "".join(part.text for part in item.content or item.summary)
            elif item.type == "web_search_call" and item.action.type == "search":
                answer.queries.append(item.action.query)
            elif item.type == "function_call" and item.status == "completed":
                answer.calls.append((item.call_id, item.name, json.loads(item.arguments)))
            elif item.type == "message":
                answer.cited += [note.url for part in item.content for note in part.annotations]
        return answer


class Messages(Client):
    name, path, history_key = "messages", "/v1/messages", "messages"
    hosted = {"type": "web_search_20250305", "name": "web_search"}  # noqa: RUF012
    weather = {"name": "weather", "input_schema": SCHEMA}  # noqa: RUF012
    force, force_any = {"type": "tool", "name": "web_search"}, {"type": "any"}

    def limited(self, limit):
        return {"max_tokens": limit or 1000}

    def at_most(self, searches):
        return {"search": {"max_uses": searches}}

    def within(self, **lists):
        return {"search": lists}

    def result(self, call_id, text):
        return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])

    def library(self):
        http = anthropic.DefaultAsyncHttpxClient(**self.options)
        return anthropic.AsyncAnthropic(base_url=self.url, api_key="k", max_retries=0, http_client=http)

    async def send(self, request):
        async with self.library() as api:
            try:
                if self.stream:
                    async with api.messages.stream(**request) as stream:
                        final = await stream.get_final_message()
                else:
                    final = await api.messages.create(**request)
            except anthropic.APIStatusError as error:
                raise Failed(str(error.body), error.status_code if error.status_code != 200 else None) from error
        whole = final.to_dict(exclude_none=True)
        if "x-sidecar-boons" in self.headers:
            anthropic.types.Message.model_validate(whole)
            if self.stream:
                wire.check_messages(wire.events_in(self.body))

        answer = Answer(whole, [{"role": "assistant", "content": whole["content"]}])
        answer.tokens = (final.usage.input_tokens, final.usage.output_tokens)
        answer.cut_short = final.stop_reason == "max_tokens"
        for block in final.content:
            if block.type == "thinking":
                answer.reasoning += block.thinking
            elif block.type == "server_tool_use" and "query" in block.input:
                answer.queries.append(block.input["query"])
            elif block.type == "tool_use":
                answer.calls.append((block.id, block.name, block.input))
            elif block.type == "text":
                answer.text += block.text
                answer.cited += [citation.url for citation in block.citations or []]
        uses = [block.id for block in final.content if block.type == "server_tool_use"]
        assert uses == [block.tool_use_id for block in final.content if block.type.endswith("_tool_result")]
        assert answer.cut_short or (final.stop_reason == "tool_use") == bool(answer.calls)
        return answer


class Ollama(Client):
    name, path, history_key = "ollama", "/api/chat", "messages"
    hosted = None
    weather = {"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}  # noqa: RUF012

    def limited(self, limit):
        return {"options": {"num_predict": limit}} if limit else {}

    def result(self, call_id, text):
        return {"role": "tool", "tool_name": "weather", "content": text}

    async def send(self, request):
        async with ollama.AsyncClient(self.url, **self.options) as api:
            try:
                reply = await api.chat(**request, stream=self.stream)
                parts = [part async for part in reply] if self.stream else [reply]
            except ollama.ResponseError as error:
                raise Failed(error.error, error.status_code if error.status_code > 0 else None) from error
        wire.check_ollama([json.loads(line) for line in self.body.splitlines()])

        text, thinking = ("".join(part.message.get(key) or "" for part in parts) for key in ("content", "thinking"))
        calls = [call.model_dump() for part in parts for call in part.message.tool_calls or []]
        message = {"role": "assistant", "content": text, "thinking": thinking, "tool_calls": calls}
        last = parts[-1]
        answer = Answer(last.model_dump(), [message], text, cut_short=last.done_reason == "length")
        answer.tokens = (last.prompt_eval_count, last.eval_count)
        answer.calls = [("", call["function"]["name"], call["function"]["arguments"]) for call in calls]
        for line in thinking.splitlines():
            if line.startswith("🔎 web_search: "):
                answer.queries.append(line.partition(": ")[2])
            elif not line.startswith("⚠️"):
                answer.reasoning += line
        return answer


HOSTED = (Responses, Messages)
ALL = (*HOSTED, Ollama)
