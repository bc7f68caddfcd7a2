"""A search for "tides" in each notation. The keys are vLLM 0.36.0's tool parsers, then other habits of models."""

import json

ARGS = '{"query": "tides"}'
CALL = f'{{"name": "web_search", "arguments": {ARGS}}}'
XML = "<function=web_search>\n<parameter=query>\ntides\n</parameter>\n</function>"
INVOKE = '<{0}invoke name="web_search">\n<{0}parameter name="query"{1}>tides</{0}parameter>\n</{0}invoke>'
PAIR = "<{0}arg_key{1}>query</{0}arg_key{1}>\n<{0}arg_value{1}>tides</{0}arg_value{1}>"


def wide(text):
    """DeepSeek's and Step's tokens have full-width bars, and DeepSeek's have blocks for spaces."""
    return text.replace("|", "\uff5c").replace("~", "\u2581")


def dsml(prefix, calls):
    return wide(f"<{prefix}{calls}>\n" + INVOKE.format(prefix, ' string="true"') + f"\n</{prefix}{calls}>")


def plamo(part, text):
    return f"<|plamo:begin_{part}:plamo|>{text}<|plamo:end_{part}:plamo|>"


VLLM = {
    "apertus": f'<|tools_prefix|>[{{"web_search": {ARGS}}}]<|tools_suffix|>',
    "cohere_command3 cohere_command4": '<|START_ACTION|>[\n  {"tool_call_id": "0", "tool_name": "web_search", '
    f'"parameters": {ARGS}}}\n]<|END_ACTION|>',
    "deepseek_v3": wide(
        f"<|tool~calls~begin|><|tool~call~begin|>function<|tool~sep|>web_search\n```json\n{ARGS}\n```"
        "<|tool~call~end|><|tool~calls~end|>"
    ),
    "deepseek_v31": wide(
        f"<|tool~calls~begin|><|tool~call~begin|>web_search<|tool~sep|>{ARGS}<|tool~call~end|><|tool~calls~end|>"
    ),
    "deepseek_v32": dsml("|DSML|", "function_calls"),
    "deepseek_v4": dsml("|DSML|", "tool_calls"),
    "deepseek_v41": dsml("|DSML| ", "calls"),
    "dots": f"<dots_function_call>\n{INVOKE.format('', '')}\n</dots_function_call>",
    "ergo": f"<ctrl3>{CALL}<ctrl4>",
    "functiongemma": "<start_function_call>call:web_search{query:<escape>tides<escape>}<end_function_call>",
    "gemma4": '<|tool_call>call:web_search{query:<|"|>tides<|"|>}<tool_call|>',
    "gigachat3": f"<|message_sep|>\n\nfunction call<|role_sep|>\n{CALL}</s>",
    "glm45 glm47 ling3 poolside_v1": f"<tool_call>web_search\n{PAIR.format('', '')}\n</tool_call>",
    "granite": f"<|tool_call|>[{CALL}]",
    "granite-20b-fc": f"<function_call> {CALL}",
    "hermes ernie45 granite4 qwen3_json ripple": f"<tool_call>\n{CALL}\n</tool_call>",
    "hunyuan_a13b": f"<tool_calls>[{CALL}]</tool_calls>",
    "hy_v3": f"<tool_calls>\n<tool_call>web_search<tool_sep>\n{PAIR.format('', '')}\n</tool_call>\n</tool_calls>",
    "hy_v4": f"<tool_calls:a1><tool_call:a1>web_search{PAIR.format('', ':a1')}</tool_call:a1></tool_calls:a1>",
    "inkling": f'<|message_model|><|content_invoke_tool_json|>{{"name":"web_search","args":{ARGS}}}<|end_message|>',
    "internlm": f'<|action_start|><|plugin|>\n{{"name": "web_search", "parameters": {ARGS}}}<|action_end|>',
    "k2_horizon": "<ifm|tool_calls><ifm|tool_call>web_search\n<ifm|arg_key>query</ifm|arg_key><ifm|arg_type>string"
    "</ifm|arg_type><ifm|arg_value>tides</ifm|arg_value></ifm|tool_call></ifm|tool_calls>",
    "kimi_k2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.web_search:0<|tool_call_argument_begin|>"
    f"{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi_k3": '<|open|>tools<|sep|><|open|>call tool="web_search" index="1"<|sep|><|open|>argument key="query" '
    'type="string"<|sep|>tides<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|>',
    "lfm2": '<|tool_call_start|>[web_search(query="tides")]<|tool_call_end|>',
    "llama3_json llama4_json": f'<|python_tag|>{{"type": "function", "name": "web_search", "parameters": {ARGS}}}',
    "llama4_pythonic": '<|python_start|>[web_search(query="tides")]<|python_end|>',
    "longcat": f"<longcat_tool_call>{CALL}</longcat_tool_call>",
    "mimo": "<tool_call><function=web_search><parameter=query>tides</parameter></function></tool_call>",
    "minicpm5": '<function name="web_search"><param name="query"><![CDATA[tides]]></param></function>',
    "minimax_m2": f"<minimax:tool_call>\n{INVOKE.format('', '')}\n</minimax:tool_call>",
    "minimax_m3": '<tool_call>\n<invoke name="web_search"><query>tides</query></invoke>\n</tool_call>'.replace(
        "<", "]<]minimax[>[<"
    ),
    "mistral": f"[TOOL_CALLS]web_search{ARGS}",
    "mistral, with an id": f"[TOOL_CALLS]web_search[CALL_ID]a1B2c3D4e[ARGS]{ARGS}",
    "mistral, older": f'[TOOL_CALLS] [{{"arguments": {ARGS}, "name": "web_search", "id": "a1B2c3D4e"}}]',
    "muse muse_glimmer musespark": "<|start|>assistant to=web_search<|message|><atem:function_calls>\n"
    f"{INVOKE.format('atem:', '')}\n</atem:function_calls><|eot|>",
    "olmo3": '<function_calls>web_search(query="tides")</function_calls>',
    "openai": f"<|channel|>commentary to=functions.web_search <|constrain|>json<|message|>{ARGS}<|call|>",
    "plamo3": plamo(
        "tool_requests",
        plamo(
            "tool_request",
            plamo("tool_name", "web_search") + plamo("tool_arguments", f"<|plamo:constrain|>json<|plamo:msg|>{ARGS}"),
        ),
    ),
    "pythonic": "[web_search(query = 'tides')]",
    "qwen3_coder qwen3_xml qwen4 granite_toolcall_parser step3p5 step5": f"<tool_call>\n{XML}\n</tool_call>",
    "seed_oss": f"<seed:tool_call>\n{XML}\n</seed:tool_call>",
    "step3": wide(
        f"<|tool_calls_begin|><|tool_call_begin|>function<|tool_sep|>{INVOKE.format('steptml:', '')}"
        "<|tool_call_end|><|tool_calls_end|>"
    ),
    "xlam": f"[{CALL}]",
    "zaya zaya_xml": f"<zyphra_tool_call>\n{XML}\n</zyphra_tool_call>",
}
HABITS = {
    "bare": CALL,
    "no outer tag": XML,
    "no opening tag": f"{CALL}\n</tool_call>",
    "no closing tag": XML.removesuffix("</function>"),
    "a missing brace": f"<tool_call>{CALL[:-1]}</tool_call>",
    "a brace too many": f"<tool_call>{CALL}}}</tool_call>",
    "single quotes": CALL.replace('"', "'"),
    "OpenAI's": json.dumps({"id": "c1", "type": "function", "function": {"name": "web_search", "arguments": ARGS}}),
    "LM Studio's": f"[TOOL_REQUEST]{CALL}[END_TOOL_REQUEST]",
    "LangChain's": '{"action": "web_search", "action_input": "tides"}',
    "JSON in a named tag": f"<function=web_search>{ARGS}</function>",
    "a tag of its own": "<web_search>tides</web_search>",
    "nested tags": "<web_search>\n<query>tides</query>\n</web_search>",
    "an attribute": '<web_search query="tides"/>',
    "the name as an element": f"<tool_use><name>web_search</name><arguments>{ARGS}</arguments></tool_use>",
    "YAML": "<tool_call>\nname: web_search\narguments:\n  query: tides\n</tool_call>",
    "ReAct": f"web_search\nAction Input: {ARGS}",
    "Python around JSON": f"web_search({ARGS})",
    "positional": 'web_search("tides")',
    "a full stop": "web_search('tides').",
    "backticks": '`web_search("tides")`\n',
    "curly quotes": "web_search(\u201ctides\u201d)",
    "quotes that do not pair": 'web_search("tides\u201d)',
    "triple quotes": 'web_search("""tides""")',
    "a whole message": f'{{"tool_calls": [{{"type": "function", "function": {CALL}}}]}}',
    "no quotes": "web_search(tides)",
    "no brackets": 'web_search: "tides"',
    "a stop token": 'web_search("tides")<|im_end|>',
}
# After prose, these are a code block or begin with an ordinary word.
AT_THE_START = {
    "phi4_mini_json": f"functools[{CALL}]",
    "muse, first message": f" to=web_search<|message|>{INVOKE.format('atem:', '')}",
    "gemma4, special tokens dropped": "call:web_search{query:tides}",
    "fenced": f"```json\n{CALL}\n```",
    "Gemma 3": "```tool_code\nprint(web_search(query='tides'))\n```",
    "bold": '**web_search("tides")**',
    "in quotes": "\"web_search('tides')\"",
}
