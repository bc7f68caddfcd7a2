"""The one place where web text is made safe to put in a prompt.

A model server turns the characters `<|im_start|>` into the control token of that name wherever they stand,
so a page could open a turn of its own. Such tokens keep their words here, and lose their brackets.
"""

import re

# Control characters other than white space, lone surrogates, and what Unicode says to draw as nothing.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
# Tokens are known by their shape, which covers new models too and spares `<div>` and `List<String>`.
# Only the opening bracket has to go, so no match needs an end that another piece of text could supply.
_TOKEN_OPENING = re.compile(
    r"""
      < (?= \ ?/?\ ? (?:
            [|\uff5c]                          # <|im_start|>, and DeepSeek's wide bar
          | (?!https?:) [^\W_]++ [_:|\u2581]   # </tool_response>, <seed:bos>, <turn|>
          | (?i: s | sys | system | user | human | assistant | model | tools? | functions? | parameter
               | invoke | think | thinking | response | answer | [bes]o[sp] | pad | unk | unused\d+ ) \b
        ))
    | \[ (?= /? g?[A-Z][A-Z_]{2,}+ \] | e~\[ )  # [INST], [TOOL_CALLS], [gMASK], and MiniMax's [e~[
    | \] (?= ~!?b )                             # MiniMax's ]~b]
    """,
    re.VERBOSE,
)
_HARMLESS = {"<": "\u2039", "[": "\u27e6", "]": "\u27e7"}


def sanitize(text: str) -> str:
    """One line, so that it cannot pose as the next entry of a list, and never longer than `text`."""
    if not (text.isascii() and text.isprintable()) or "  " in text:
        text = " ".join(_INVISIBLE.sub("", text).split())
    if "<" in text or "[" in text or "]" in text:
        text = _TOKEN_OPENING.sub(lambda match: _HARMLESS[match[0]], text)
    return text.strip()
