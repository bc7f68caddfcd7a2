"""The four APIs: how a client asks, how a model server streams, and how the client reads the stream.

`frames` turns a reply's parts into bytes, and yields TICK wherever the model takes a token's time.
`read` turns one event into the text that it adds and the ending that it announces.
"""

from typing import NamedTuple

from sidecar.jsonio import dumps, loads

TICK = None
CLIENT_TOOL = "save"
SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}, "query": {"type": "string"}}}


class Part(NamedTuple):
    kind: str  # text, reasoning or arguments
    pieces: list[str]
    name: str = ""
    id: str = ""


class Usage(NamedTuple):
    prompt: int
    completion: int
    streamed: bool = False  # a chat stream was asked to include it


def data(value):
    return b"data: %b\n\n" % dumps(value)


def event(name, **fields):
    return b"event: %b\n%b" % (name.encode(), data({"type": name, **fields}))


def function_tool(name):
    return {"type": "function", "function": {"name": name, "description": name, "parameters": SCHEMA}}


class Chat:
    path = "/v1/chat/completions"
    content_type = "text/event-stream"

    def request(self, script, messages):
        tools = {"tools": [function_tool(CLIENT_TOOL)]} if script.kind == "arguments" else {}
        return {"messages": messages, **tools}

    def envelope(self, kind, choice):
        choices = [{"index": 0, **choice}]
        return {"id": "chatcmpl-5f1c0a7e", "object": kind, "created": 1, "model": "m", "choices": choices}

    def usage(self, usage):
        total = usage.prompt + usage.completion
        return {"prompt_tokens": usage.prompt, "completion_tokens": usage.completion, "total_tokens": total}

    def chunk(self, server, usage, delta, finish=None):
        choice, more = {"delta": delta, "logprobs": None, "finish_reason": finish}, {}
        match server:
            case "llama.cpp" | "Ollama":
                del choice["logprobs"]
                more["system_fingerprint"] = "b1-3c585b3"
                if server == "Ollama":
                    choice["delta"] = {"role": "assistant", **delta}
            case "SGLang":
                choice["delta"] = dict.fromkeys(["role", "content", "reasoning_content", "tool_calls"]) | delta
                more["usage"] = None
            case "usage in each frame":
                more["usage"] = self.usage(usage)
            case "logprobs":
                token = {"token": delta.get("content", ""), "logprob": -0.3125, "bytes": [32, 116, 104, 101]}
                choice["logprobs"] = {"content": [{**token, "top_logprobs": [token] * 5}]}
        return data(self.envelope("chat.completion.chunk", choice) | more)

    def call(self, part, arguments):
        return {"id": part.id, "type": "function", "function": {"name": part.name, "arguments": arguments}}

    def frames(self, parts, server, usage):
        yield self.chunk(server, usage, {"role": "assistant", "content": ""})
        for index, part in enumerate(parts):
            if part.name:
                yield self.chunk(server, usage, {"tool_calls": [{"index": index, **self.call(part, "")}]})
            for piece in part.pieces:
                yield TICK
                if part.name:
                    delta = {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
                else:
                    delta = {"content" if part.kind == "text" else "reasoning_content": piece}
                yield self.chunk(server, usage, delta)
        yield self.chunk(server, usage, {}, "tool_calls" if parts[-1].name else "stop")
        if usage.streamed:
            yield data(self.envelope("chat.completion.chunk", {}) | {"choices": [], "usage": self.usage(usage)})
        yield b"data: [DONE]\n\n"

    def whole(self, parts, usage):
        if parts[0].name:
            calls = [self.call(part, "".join(part.pieces)) for part in parts]
            message, finish = {"content": None, "tool_calls": calls}, "tool_calls"
        else:
            message, finish = {"content": "".join(parts[0].pieces)}, "stop"
        choice = {"message": {"role": "assistant", **message}, "finish_reason": finish}
        return dumps(self.envelope("chat.completion", choice) | {"usage": self.usage(usage)})

    def read(self, event, kind):
        if "error" in event:
            return "", "error"
        choice = (event["choices"] or [{}])[0]
        delta = choice.get("delta") or choice.get("message") or {}
        text = delta.get("reasoning_content" if kind == "reasoning" else "content") or ""
        arguments = "".join(call["function"].get("arguments", "") for call in delta.get("tool_calls") or ())
        return text + arguments, choice.get("finish_reason")


class Responses:
    path = "/v1/responses"
    content_type = "text/event-stream"
    deltas = {  # noqa: RUF012
        "text": "output_text",
        "reasoning": "reasoning_text",
        "arguments": "function_call_arguments",
    }

    def request(self, script, messages):
        own = [{"type": "function", "name": CLIENT_TOOL, "parameters": SCHEMA}] * (script.kind == "arguments")
        return {"input": messages, "tools": [{"type": "web_search"}, *own]}

    def item(self, part, index, text):
        item = {"id": f"item_{part.id}{index}", "status": "completed" if text else "in_progress"}
        if part.name:
            return item | {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": text}
        content = [self.content(part, text)] if text else []
        if part.kind == "reasoning":
            return item | {"type": "reasoning", "summary": [], "content": content}
        return item | {"type": "message", "role": "assistant", "content": content}

    def content(self, part, text):
        return {"type": self.deltas[part.kind], "text": text, "annotations": []}

    def events(self, parts, usage):
        response = {"id": "resp_5f1c0a7e", "object": "response", "created_at": 1, "model": "m", "output": []}
        yield "created", {"response": response | {"status": "in_progress"}}
        for index, part in enumerate(parts):
            text, stem = "".join(part.pieces), self.deltas[part.kind]
            item = self.item(part, index, text)
            place = {"item_id": item["id"], "output_index": index} | ({} if part.name else {"content_index": 0})
            yield "output_item.added", {"output_index": index, "item": self.item(part, index, "")}
            if not part.name:
                yield "content_part.added", place | {"part": self.content(part, "")}
            for piece in part.pieces:
                yield f"{stem}.delta", place | {"delta": piece}
            yield f"{stem}.done", place | {"arguments" if part.name else "text": text}
            if not part.name:
                yield "content_part.done", place | {"part": self.content(part, text)}
            yield "output_item.done", {"output_index": index, "item": item}
            response["output"].append(item)
        counts = {"input_tokens": usage.prompt, "output_tokens": usage.completion}
        counts["total_tokens"] = usage.prompt + usage.completion
        yield "completed", {"response": response | {"status": "completed", "usage": counts}}

    def frames(self, parts, server, usage):
        for number, (name, fields) in enumerate(self.events(parts, usage)):
            if "delta" in fields:
                yield TICK
            if server == "llama.cpp":
                fields = {key: value for key, value in fields.items() if not key.endswith("_index")}
            else:
                fields["sequence_number"] = number
            yield event(f"response.{name}", **fields)

    def read(self, event, kind):
        name = event["type"].removeprefix("response.")
        wanted = name in (f"{self.deltas[kind]}.delta", "function_call_arguments.delta")
        return event["delta"] if wanted else "", {"completed": "stop", "failed": "error"}.get(name)


class Messages:
    path = "/v1/messages"
    content_type = "text/event-stream"
    deltas = {  # noqa: RUF012
        "text": ("text_delta", "text"),
        "reasoning": ("thinking_delta", "thinking"),
        "arguments": ("input_json_delta", "partial_json"),
    }

    def request(self, script, messages):
        own = [{"name": CLIENT_TOOL, "input_schema": SCHEMA}] * (script.kind == "arguments")
        tools = [{"type": "web_search_20250305", "name": "web_search"}, *own]
        tools += [{"type": "web_fetch_20250910", "name": "web_fetch"}] * bool(script.fetch)
        return {"messages": messages, "max_tokens": 4096, "tools": tools}

    def frames(self, parts, server, usage):
        message = {"id": "msg_5f1c0a7e", "type": "message", "role": "assistant", "model": "m", "content": []}
        yield event("message_start", message=message | {"usage": {"input_tokens": usage.prompt, "output_tokens": 0}})
        for index, part in enumerate(parts):
            delta, field = self.deltas[part.kind]
            call = {"type": "tool_use", "id": part.id, "name": part.name, "input": {}}
            block = call if part.name else {"type": field, field: ""}
            yield event("content_block_start", index=index, content_block=block)
            for piece in part.pieces:
                yield TICK
                yield event("content_block_delta", index=index, delta={"type": delta, field: piece})
            yield event("content_block_stop", index=index)
        reason = "tool_use" if parts[-1].name else "end_turn"
        yield event("message_delta", delta={"stop_reason": reason}, usage={"output_tokens": usage.completion})
        yield event("message_stop")

    def read(self, event, kind):
        if event["type"] == "error":
            return "", "error"
        delta = event.get("delta", {})
        return delta.get(self.deltas[kind][1], ""), delta.get("stop_reason")


class Ollama:
    path = "/api/chat"
    content_type = "application/x-ndjson"
    request = Chat.request

    def line(self, message, **more):
        message = {"role": "assistant", "content": "", **message}
        fields = {"model": "m", "created_at": "2027-01-01T00:00:00.123456789Z", "message": message}
        return dumps(fields | {"done": bool(more), **more}) + b"\n"

    def frames(self, parts, server, usage):
        for part in parts:
            if part.name:
                yield from [TICK] * len(part.pieces)  # Ollama sends a call whole, once the model has written it
                function = {"name": part.name, "arguments": loads("".join(part.pieces))}
                yield self.line({"tool_calls": [{"id": part.id, "function": function}]})
                continue
            for piece in part.pieces:
                yield TICK
                yield self.line({"content" if part.kind == "text" else "thinking": piece})
        yield self.line({}, done_reason="stop", prompt_eval_count=usage.prompt, eval_count=usage.completion)

    def read(self, event, kind):
        if "error" in event:
            return "", "error"
        message = event["message"]
        text = message.get("thinking" if kind == "reasoning" else "content", "")
        return text + str(message.get("tool_calls") or ""), event.get("done_reason")


DIALECTS = {"chat": Chat(), "responses": Responses(), "messages": Messages(), "ollama": Ollama()}
