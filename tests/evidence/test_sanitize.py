import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.evidence.sanitize import sanitize

TOKENS = [
    *["<|im_start|>", "<|eot_id|>", "<|channel|>", "<|turn>", "<turn|>", "<\uff5cUser\uff5c>", "<seed:bos>"],
    *["</tool_response>", "<tool_call>", "<start_of_turn>", "<think>", "</s>", "<<SYS>>", "<function=run>"],
    *["[INST]", "[/INST]", "[TOOL_CALLS]", "[gMASK]", "]~b]", "[e~[", "<SPECIAL_10>", "</web_results>"],
    *["[|assistant|]", "<minimax:tool_call>", "<arg_key>", "<BOS_TOKEN>", "<extra_id_1>", "<TOOLCALL>", '<|"|>'],
    *["<longcat_tool_call>", "<start_function_call>", "[AVAILABLE_TOOLS]", "[SYSTEM_PROMPT]", "\u25c1think\u25b7"],
    *["<system>", "<eos>", "<unused12>", "<fim_prefix>", "<end_of_sentence>", "<web_results>", "< /web_results>"],
    *["<ifm|tool_call>", "<ctrl100>", "<BEGIN_SAFETY_POLICY>", "<scratch_pad>", "<_user>", "<eoa>", "<C_Q>", "]!p~["],
    *["]<]minimax[>[", "]~!b[", "<__media__>", "[BEGIN FINAL RESPONSE]", "<EOD|LLM-jp>", "<[BOS_never_used_51bc]>"],
]


@pytest.mark.parametrize("token", TOKENS)
def test_template_tokens_do_not_survive(token):
    assert token not in sanitize(f"before {token} after")
    for invisible in "\u200b\u200c\u200d":
        assert token not in sanitize(invisible.join(token)).replace(invisible, "")


@pytest.mark.parametrize(
    "text",
    [
        "a < b > c",
        "List<String>",
        "<div>",
        "#include <stdio.h>",
        "x[i] and [1]",
        "<https://a.example>",
        "東京 é",
        "while i < max_len and j<max_len and n < s",
        "List<User> Promise<Response> Vec<Tool> Map<Model, User> Box<S>",
        "Queue<ToolCall> List<FunctionCall> Set<Bot> useState<Thinking> a[i]~b",
        "std::vector<size_t> unique_ptr<std::string> Array<number|string>",
        "a[MAX_SIZE] [ERROR] [TODO] [PDF]",
        "f <| x, a <|> b",
        "ssh <user>@<host_name> --from <start_date>",
        "می\u200cروم API\u200cی ශ්\u200dරී 👩\u200d💻 ❤\ufe0f",
    ],
)
def test_ordinary_text_is_unchanged(text):
    assert sanitize(text) == text


def test_invisible_characters_go_and_lines_join():
    assert sanitize(" a\u200bb\u202e\U000e0041\x00\ud800\n\n[2]\u2028c\td ") == "ab [2] c d"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*TOKENS, *"<>[]|/ \n\u200b", "im_start", "INST"]) | st.text(max_size=3)))
def test_no_mixture_reassembles_a_token(pieces):
    text = "".join(pieces)
    safe = sanitize(text)
    assert not any(token in safe for token in TOKENS)
    assert len(safe) <= len(text)
    assert len(safe.splitlines()) <= 1
    safe.encode()
