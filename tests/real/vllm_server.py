"""Starts vLLM's front end, and scripts its engine."""

import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.real import parts, servers
from tests.real.web import FACT, QUERY, RELEASES, number_of

TOOLS = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
THINKING = ["--reasoning-parser", "qwen3"]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
VARIANTS = {
    "tools": TOOLS,
    "tools, thinking": TOOLS + THINKING,
    "no tools": [],
    "no tools, thinking": THINKING,
    "template without tools": [*TOOLS, "--chat-template", CHATML],
    "small context": [*TOOLS, "--max-model-len", "1500"],
    "key": ["--api-key", "right"],
    "second model": ["--served-model-name", "plain"],
}


@dataclass
class Generation:
    """What vLLM asked of its engine."""

    prompt: str
    prompt_tokens: int
    max_tokens: int
    grammar: str | None


class Script(ThreadingHTTPServer):
    """A reply is the model's raw text, or a function from the Generation to it. The last one repeats."""

    def will(self, *replies):
        self.replies, self.generations = list(replies), []

    def reply_to(self, generation):
        self.generations.append(generation)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply(generation) if callable(reply) else reply


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = self.server.reply_to(Generation(**asked))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def researcher(generation):
    """A model that searches in whichever way the prompt offers, and answers once it has the result."""
    prompt = generation.prompt
    if RELEASES.snippet in prompt:
        return f"It is {FACT} [{number_of(RELEASES, prompt)}]."
    if "<tools>" in prompt:
        return call("web_search", query=QUERY)
    return f'web_search("{QUERY}")' if 'web_search("' in prompt else "I do not know."


@contextmanager
def front_ends(**flags):
    """A server for each named list of flags, with the model `m`. Gives their Script, with their URLs in `urls`."""
    common = ["--model", str(parts.vllm_model()), "--served-model-name", "m"]
    common += ["--chat-template", str(servers.TEMPLATES / "vllm.jinja")]
    ports = {name: servers.free_port() for name in flags}
    environment = dict.fromkeys(["VLLM_NO_USAGE_STATS", "HF_HUB_OFFLINE", "VLLM_ENABLE_RESPONSES_API_STORE"], "1")
    environment |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_HOST_IP": "127.0.0.1"}
    with Script(("127.0.0.1", 0), Handler) as script:
        threading.Thread(target=script.serve_forever, daemon=True).start()
        script.urls = {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
        script.will("Hello.")
        command = [parts.vllm(), parts.HERE / "vllm_front_end.py", f"http://127.0.0.1:{script.server_port}"]
        command += [json.dumps([*common, "--port", str(ports[name]), *flags[name]]) for name in flags]
        with servers.running("vllm", command, f"{[*script.urls.values()][-1]}/health", **environment):
            yield script
        script.shutdown()
