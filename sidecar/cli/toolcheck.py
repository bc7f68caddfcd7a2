"""Whether a model asks for a search when it should, and if not, what to change."""

from contextlib import aclosing

from msgspec import Struct

from sidecar.cli.report import Fault, Skipped
from sidecar.diagnostics import describe_model
from sidecar.engine.strategies import ToolCalls
from sidecar.server.trial import Ended, RoundEnded, chat_request, run_trial
from sidecar.services import Services
from sidecar.toolcalls.definitions import SEARCH
from sidecar.types import Caller, LookupFailed

QUESTION = "Search the web: what is the latest release of Zorblax, announced today?"
MAX_TOKENS = 1024  # room for a reasoning model to think first

_VLLM = "start vLLM with --enable-auto-tool-choice and the --tool-call-parser for this model, such as hermes"
_LLAMA_CPP = "start llama-server with --jinja"
_REFUSALS = {"tool-call-parser": _VLLM, "--jinja": _LLAMA_CPP, "unsupported param: tools": _LLAMA_CPP}
_TEMPLATE = "use a model that can call tools, with a template that has them (llama.cpp: --jinja --chat-template-file)"
_PROMPT = "set `function_calling: prompt` for this one under `models`"
_ALWAYS = "set `web_search: always` for this one under `models`"


class _Reply(Struct, frozen=True):
    refusal: str  # the server's first error
    ended: Ended | None  # None where the model asked for a search


async def check_model(services: Services, model: str) -> str:
    if not services.live.current.grant(model).web_search:
        raise Skipped("search is off for it, under `models`")
    reply = await _ask(services, model)
    facts = await describe_model(services, model)
    if reply.ended and facts.strategy.reason == "usage":  # the template drops tools, so try again prompted
        reply = await _ask(services, model)
    if reply.ended:
        _fail_for_an_error(model, reply.ended, reply.refusal)

    if isinstance(facts.strategy, ToolCalls):
        if reply.ended:
            raise _why_no_call(reply.ended, facts.summary)
        return f"calls the search tool\n{facts.summary}"
    if facts.strategy.searches_first:
        return f"answers, and each turn is searched first\n{facts.summary}"
    lines = ["answers, but did not ask for a search" if reply.ended else "asks for a search in words", facts.summary]
    if reply.ended:
        lines.append(f"tip: so that it searches for certain, {_ALWAYS}")
    if facts.strategy.reason != "setting":
        lines.append(f"tip: for native calls, {_native_fix(reply.refusal) or _TEMPLATE}")
    return "\n".join(lines)


async def _ask(services: Services, model: str) -> _Reply:
    async def nobody() -> Caller:
        """A lookup ends here, before it can spend a quota or leave an audit event."""
        raise LookupFailed("off", "This is only a check")

    request, refusal = chat_request(model, [QUESTION], temperature=0, max_tokens=MAX_TOKENS), ""
    async with aclosing(run_trial(services, request, nobody)) as steps:
        async for step in steps:
            if isinstance(step, Ended):
                return _Reply(refusal, step)
            if isinstance(step, RoundEnded):
                if step.span.ending == "called_our_tool":
                    break
                refusal = refusal or step.error
    return _Reply(refusal, None)


def _fail_for_an_error(model: str, ended: Ended, refusal: str) -> None:
    if ended.problem and not ended.out_of_tokens:
        if "embed" in model.lower() or "support chat" in ended.problem.cause:
            raise Skipped("not a chat model")
        raise Fault(ended.problem.cause, ended.problem.fix)
    if ended.gave_up_search:
        cause = f"it answers only without search ({refusal or 'with search, its answer is empty'})"
        raise Fault(cause, _native_fix(refusal) or _PROMPT)


def _why_no_call(ended: Ended, summary: str) -> Fault:
    if SEARCH in ended.answer and "query" in ended.answer:
        cause = "it writes its call as text that neither the server nor the sidecar can read"
        fix = f"match the server's parser to the model: {_VLLM}; or {_LLAMA_CPP}"
    elif ended.out_of_tokens:
        cause, fix = f"it made no call in its first {MAX_TOKENS} tokens", f"lower its reasoning effort, or {_PROMPT}"
    else:
        cause = "it accepts tools, but never called one"
        fix = f"its chat template may drop tools (llama.cpp: --jinja --chat-template-file); else {_PROMPT}"
    return Fault(f"{cause}\n{summary}", fix)


def _native_fix(refusal: str) -> str:
    return next((fix for phrase, fix in _REFUSALS.items() if phrase in refusal.lower()), "")
