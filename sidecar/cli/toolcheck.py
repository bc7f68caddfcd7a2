"""Whether a model calls the search tool, and if not, what to change."""

from dataclasses import asdict

from sidecar import jsonio
from sidecar.cli.ask import error_text
from sidecar.cli.report import Fault, Skipped
from sidecar.config import Settings
from sidecar.diagnostics import KEY_FIX
from sidecar.jsonio import Json, as_dict, as_dicts, as_str
from sidecar.protocols.tools import search_tool
from sidecar.upstream import Upstream

QUESTION = "Search the web: what is the latest release of Zorblax, announced today?"
MAX_TOKENS = 1024  # room for a reasoning model to think first

_VLLM = "start vLLM with --enable-auto-tool-choice and the --tool-call-parser for this model, such as hermes"
_LLAMA_CPP = "start llama-server with --jinja"
_OTHER_MODEL = "use a model that can call tools, or set `function_calling: false` for this one under `models`"
_REFUSALS = {"tool-call-parser": _VLLM, "--jinja": _LLAMA_CPP, "unsupported param: tools": _LLAMA_CPP}


async def check_tool_calling(upstream: Upstream, settings: Settings, model: str) -> str:
    if not settings.grant(model).web_search:
        raise Skipped("search is off for it, under `models`")
    plain = {"model": model, "messages": [{"role": "user", "content": QUESTION}], "temperature": 0}
    tool = search_tool(settings.web_search.tool_description)
    offer = {"tools": [{"type": "function", "function": asdict(tool)}], "max_tokens": MAX_TOKENS}
    choice, refusal = await _complete(upstream, settings, plain | offer)
    if refusal:
        _, plain_refusal = await _complete(upstream, settings, plain | {"max_tokens": 1})
        raise _explain_refusal(model, refusal, plain_refusal)
    message = as_dict(choice.get("message"))
    if any(as_dict(call.get("function")).get("name") == tool.name for call in as_dicts(message.get("tool_calls"))):
        return "calls the search tool"
    if tool.name in (text := as_str(message.get("content"))) and "query" in text:
        raise Fault(
            "it writes its call as text, which the server does not parse",
            f"match the server's parser to the model: {_VLLM}; or {_LLAMA_CPP}",
        )
    if choice.get("finish_reason") == "length":
        raise Fault(
            f"it made no call in its first {MAX_TOKENS} tokens",
            f"lower its reasoning effort, or {_OTHER_MODEL}",
        )
    raise Fault(
        "it accepts tools, but never called one",
        f"its chat template may drop tools (llama.cpp: --jinja --chat-template-file); else {_OTHER_MODEL}",
    )


def _explain_refusal(model: str, refusal: str, plain_refusal: str) -> Exception:
    if not plain_refusal:
        fix = next((fix for phrase, fix in _REFUSALS.items() if phrase in refusal.lower()), _OTHER_MODEL)
        return Fault(f"it refuses tools ({refusal})", fix)
    if plain_refusal.startswith(("HTTP 401", "HTTP 403")):
        return Fault(plain_refusal, KEY_FIX)
    if "embed" in model.lower() or "support chat" in plain_refusal:
        return Skipped("not a chat model")
    return Fault(f"it fails without tools too ({plain_refusal})", "check the model's name and the server's log")


async def _complete(upstream: Upstream, settings: Settings, body: Json) -> tuple[Json, str]:
    """The first choice, or else why there is none."""
    key = settings.upstream_api_key.get_secret_value()
    headers = {"Content-Type": "application/json", **upstream.own_key}
    async with await upstream.send("POST", "/v1/chat/completions", headers, jsonio.dumps(body)) as response:
        reply = await response.read()
    try:
        return as_dicts(as_dict(jsonio.loads(reply)).get("choices"))[0], ""
    except (ValueError, IndexError):
        text = reply.replace(key.encode(), b"***") if key else reply  # some servers quote the key
        return {}, f"HTTP {response.status}: {error_text(text)}"
