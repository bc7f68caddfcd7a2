"""The one place where web text is made safe to put in a prompt.

A model server turns the characters `<|im_start|>` into the control token of that name wherever they stand,
so a page could open a turn of its own. Such tokens keep their words here, and lose their opening bracket.
"""

import re
from urllib.parse import quote

# Control characters other than white space, lone surrogates, and what Unicode says to draw as nothing.
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    r"\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
# These are part of the spelling in Persian, Indic scripts, Mongolian and emoji.
_JOINER = re.compile(r"\ufe0f?\u200d|[\u200c\u180b-\u180f\ufe0f]")
_JOINED = re.compile(r"[\u0590-\u1fff\u20e3\u2600-\u2bff\ua800-\uabff\ufb1d-\ufdff\U0001f000-\U0001faff]")

# A token is known by its shape. Where code has the same shape (`vector<size_t>`, `a[MAX_LEN]`), its name must also
# hold one of the words that chat templates are made of.
_TEMPLATE_WORD = r"""(?:
    tools?(?:calls?)? | functions?_?(?:calls?|responses?|results?|declarations?) | turn | think(?:ing)? | im | fim
  | [bes]o[spt] | eo[adhm] | endoftext | file_sep | (?:user|assistant|system)_(?:token|start|end)
  | cot | longcat | seed(?=:) | (?:start|end|begin|beginning)_of | arg_(?:key|value|type) | soft_token
  | (?:extra_id|special|reserved|unused|ctrl|place_?holder)(?:_token)?_?\d+ | system_prompt | web_results
  | scratch_pad | safety_policy | img_context
)"""
_TOKEN_OPENING = re.compile(
    rf"""
      < (?= /? [|\uff5c] [^\s>]                                  # <|im_start|>, <|turn>, and DeepSeek's wide bar
          | /? \w++ (?: [|\uff5c]> | \u2581 )                    # <turn|>
          | (?! [A-Z][a-z][A-Za-z]*+ > )                         # no token is spelled as a type is: List<ToolCall>
            /? (?i: (?:[a-z]++[_:|]){{0,4}} {_TEMPLATE_WORD} (?:[_:|][a-z\d-]++){{0,4}} ) >
          | _ (?: user | bot | system | end | _media__ | _image__ ) >  # TeleChat, and llama.cpp's place for an image
          | [BCH]_ (?: Q | A | SYS ) >                           # Baichuan
          | \[ \w++ \]>                                          # Seed's <[BOS_never_used_…]>
          | \ ?/\ ? (?i: web_results | tool_ )                   # a spaced-out end of our own list
          | / [A-Za-z]++ [_:|] \w++ >                            # an end tag of a family that is not known here
          | /? (?: s | SYS | system | (?:user|model)(?!>[@/]) | human | bot | assistant | role | response | answer
                 | functions? | parameter | invoke | escape | pad | unk | AI | \u7528\u6237 ) >
          | (?: function | parameter | invoke ) (?: = | \ name= )
        )
    | \[ (?= \| \w++ \|\]                                        # EXAONE's [|user|]
           | /? (?: INST | SYS | SYSTEM | SYSTEM_PROMPT | [gs]?MASK | THINK | ARGS | CALL_ID | MODEL_SETTINGS
                  | PREFIX | MIDDLE | SUFFIX | (?:BEGIN_)?AUDIO | TRANSCRIBE | IMG(?:_BREAK|_END)? | [BE]OS
                  | (?:BEGIN|END)\ FINAL\ RESPONSE
                  | (?:[A-Z]++_)?TOOLS?(?:_[A-Z]++)? | unused\d+ ) \]
           | / [A-Z_]{{3,}}+ \]
           | e~\[ )                                              # MiniMax's [e~[
    | \] (?= ~!?b[\[\]] | ![a-z]~\[ | <\][a-z ]++\[>\[ )           # MiniMax's ]~b] and its like
    | \u25c1 (?= /?think )                                       # Kimi's brackets
    """,
    re.VERBOSE,
)
_HARMLESS = {"<": "\u2039", "[": "\u27e6", "]": "\u27e7", "\u25c1": "\u2039"}

# Whatever else ends a line somewhere becomes a plain line break, so that we and the model see the same lines.
_LINE_BREAK = re.compile(r"\r\n?|[\x0b\x0c\x1c-\x1e\x85\u2028\u2029]")

_MARKS = r"(?:[\[\u3010]\^?[1-9]\d{0,3}[\]\u3011]){1,20}+"
# After the end of a clause or a whole number, `[3]` is a footnote. After a name or a bracket it is code.
_FOOTNOTE = re.compile(rf"(?:(?<=[.,;:!?%\u201d\u3002\uff0c])|(\b\d++)){_MARKS}(?![\[\])}}=]|\.[a-z_]|\(http)")
# Standing alone in prose, it may be a reference or a list of one number, so it only changes its brackets.
_LOOSE_MARK = re.compile(
    rf"^{_MARKS}|(?:(?<=[\w.!?)\"\u201d] )(?<!\breturn )(?<!\byield )|(?<=[^\x00-\x7f])){_MARKS}(?![\])}}(]| ?[=*+])"
)
_OTHER_BRACKETS = str.maketrans("[]\u3010\u3011", "\u27e6\u27e7" * 2)
_INLINE_CODE = re.compile(r"(``.+?``|`[^`]+`)")


def sanitize(text: str) -> str:
    """One line, so that it cannot pose as the next entry of a list, and never longer than `text`."""
    return disarm_tokens(one_visible_line(text))


def one_visible_line(text: str) -> str:
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    return " ".join(visible(text).split())


def visible(text: str) -> str:
    """With its spacing and its lines, less the characters that nobody sees."""
    if text.isascii() and text.replace("\n", "").isprintable():
        return text
    return _LINE_BREAK.sub("\n", _INVISIBLE.sub(_keep_joiner, text))


def disarm_tokens(text: str) -> str:
    """Call it last: taking anything out of a text may join a token's halves."""
    if not any(bracket in text for bracket in _HARMLESS):
        return text
    return _TOKEN_OPENING.sub(lambda match: _HARMLESS[match[0]], text)


def without_footnotes(prose: str) -> str:
    """So that a page's own `[3]` cannot pose as a source's number. Inline code stays as it is."""
    if "[" not in prose and "\u3010" not in prose:
        return prose
    parts = _INLINE_CODE.split(prose)
    for at in range(0, len(parts), 2):
        parts[at] = _FOOTNOTE.sub(r"\1", parts[at])
        parts[at] = _LOOSE_MARK.sub(lambda marks: marks[0].translate(_OTHER_BRACKETS), parts[at])
    return "".join(parts)


def safe_url(url: str) -> str:
    """Escapes, unlike `sanitize`, leave a URL that still works."""
    if " " not in url and sanitize(url) == url and not url.startswith("["):
        return url
    return quote(url, safe="%/:?#@!$&'()*+,;=", errors="replace")


def _keep_joiner(run: re.Match[str]) -> str:
    """One joiner, next to a script that uses it. A longer run could spell hidden text."""
    around = run.string[max(0, run.start() - 1) : run.start()] + run.string[run.end() : run.end() + 1]
    return run[0] if _JOINER.fullmatch(run[0]) and _JOINED.search(around) else ""
