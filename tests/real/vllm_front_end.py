"""vLLM's own HTTP app, templates and parsers, over an engine that asks a test what to generate.

This runs in vLLM's environment. Its arguments are the URL to ask, then a JSON list of `vllm serve` flags for each
server. One process holds them all, because importing vLLM is slow.
"""

import asyncio
import json
import sys

import aiohttp
import uvicorn
from vllm import AsyncEngineArgs
from vllm.config import VllmConfig
from vllm.engine.protocol import EngineClient
from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.entrypoints.launchers.api_server.app_state import init_app_state
from vllm.entrypoints.launchers.app import build_app
from vllm.outputs import CompletionOutput, RequestOutput
from vllm.platforms import current_platform
from vllm.renderers import renderer_from_config
from vllm.sampling_params import RequestOutputKind
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.input_processor import InputProcessor

TASKS = ("generate",)


class ScriptedEngine(EngineClient):
    errored = is_stopped = False
    is_running = True

    def __init__(self, config, script_url):
        self.vllm_config = config
        self.model_config = config.model_config
        self.renderer = renderer_from_config(config)
        self.input_processor = InputProcessor(config, self.renderer)
        self.script_url = script_url

    async def _nothing(self, *_):
        return None

    abort = check_health = do_log_stats = is_tracing_enabled = _nothing

    async def generate(self, prompt, params, request_id, **_):
        tokenizer, prompt_ids = self.renderer.tokenizer, prompt["prompt_token_ids"]
        grammar = params.structured_outputs
        asked = {
            "prompt": tokenizer.decode(prompt_ids),
            "prompt_tokens": len(prompt_ids),
            "max_tokens": params.max_tokens,
            "grammar": grammar and (grammar.structural_tag or str(grammar)),
        }
        async with aiohttp.request("POST", self.script_url, json=asked) as reply:
            wanted = [*tokenizer.encode(await reply.text(), add_special_tokens=False), tokenizer.eos_token_id]

        tokens = wanted[: params.max_tokens]
        streaming = params.output_kind == RequestOutputKind.DELTA
        steps = [[token] for token in tokens] if streaming else [tokens]
        for number, step in enumerate(steps, 1):
            finished = number == len(steps)
            reason = None if not finished else "stop" if tokens == wanted else "length"
            text = tokenizer.decode(step, skip_special_tokens=True)
            output = CompletionOutput(0, text, step, None, None, finish_reason=reason)
            yield RequestOutput(request_id, None, prompt_ids, None, [output], finished, num_cached_tokens=0)
            await asyncio.sleep(0)


async def server(script_url, flags):
    args = make_arg_parser(FlexibleArgumentParser()).parse_args(flags)
    validate_parsed_serve_args(args)
    engine_args = AsyncEngineArgs.from_cli_args(args)
    config = VllmConfig(
        model_config=engine_args.create_model_config(),
        structured_outputs_config=engine_args.create_structured_outputs_config(),
    )
    app = build_app(args, TASKS, config.model_config)
    await init_app_state(ScriptedEngine(config, script_url), app.state, args, TASKS)
    return uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=args.port, lifespan="off", log_level="warning"))


async def main(script_url, *flag_lists):
    servers = [await server(script_url, json.loads(flags)) for flags in flag_lists]
    await asyncio.wait([asyncio.create_task(each.serve()) for each in servers], return_when=asyncio.FIRST_COMPLETED)


if __name__ == "__main__":
    ScriptedEngine.__abstractmethods__ = frozenset()  # the rest of the interface is never called
    type(current_platform).check_and_update_config = classmethod(lambda *_: None)  # it looks for compiled kernels
    asyncio.run(main(*sys.argv[1:]))
