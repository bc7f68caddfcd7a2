"""What counts as a citation mark: `[2]`, `[1, 3]`, `[^2]`, `[source 2]`, and the like in wide brackets.

Code writes the same brackets, so they are judged by where they stand in their line. In doubt they are left alone.
"""

import re
from typing import Literal

from msgspec import Struct

from sidecar.citations.code_lines import has_operator, outside_inline_code
from sidecar.markdown import MarkdownContext
from sidecar.url_scan import ends_in_url

MAX_RUN = 120  # characters of marks that stand side by side, which are judged together
MAX_RANGE = 20

MARK_STARTS = "[\u3010\uff3b"
_OPEN = r"[\[\u3010\uff3b]"
_CLOSE = r"[\]\u3011\uff3d]"
_WORDS = (
    "citations",
    "citation",
    "cite",
    "sources",
    "source",
    "references",
    "reference",
    "ref",
    "result",
    "web",
    "and",
    # A model that answers in another language translates the word.
    *("quelle", "fuente", "fonte", "источник", "来源", "出典", "출처"),
)
_BEGINNINGS = "|".join(sorted({word[:size] for word in _WORDS for size in range(1, len(word))}))
_FILLER = rf"(?:[ ,;:#^_\u3001\uff0c\uff1a]|{'|'.join(_WORDS)})"
_NUMBER = r"[0-9]{1,4}+"
_DASH = r"[ ]?[-\u2013][ ]?"
_ITEM = rf"{_NUMBER}(?:{_DASH}{_NUMBER})?(?![0-9]|:[0-9])"
# After the numbers: gpt-oss's lines, as in `†L1-L4`, or the host, which a model copies from our earlier links.
_NOTE = r"\u2020[^\]\u3011\n]*+|:[ ][\w-]++(?:\.[\w-]++)++"
_INSIDE = rf"{_FILLER}*+(?P<numbers>{_ITEM}(?:{_FILLER}++{_ITEM})*+)(?:{_NOTE})?[ ]?"

MARK = re.compile(rf"{_OPEN}(?P<double>\[)?{_INSIDE}(?(double)\]){_CLOSE}", re.IGNORECASE)
_UNFINISHED = re.compile(
    rf"(?:{_OPEN}\[?(?:{_FILLER}|[0-9\u2013-])*+(?:{_BEGINNINGS}|\u2020[^\]\u3011\n]*+|(?<=:[ ])[\w.-]++)?\]?)?",
    re.IGNORECASE,
)
_RANGE = re.compile(rf"({_NUMBER})(?:{_DASH}({_NUMBER}))?")

# Plain numbers in square brackets are also how JSON, code and maths write lists, subscripts and intervals.
_PLAIN = re.compile(r"[\[\]0-9,; #^_-]+")
_SLICE = re.compile(r"\[ ?[:,;]|: ?[\d:]")  # `[:3]`, `[, 1]` or `[1::2]`
_BEFORE_VALUE = re.compile(
    r"""(?: [=+/^&@$\u2208\u2286\u222a\u2229\xd7] (?<![A-Za-z]\+\+) (?<!\d[+$]) \ ? (?<!\w\+\ )
          | (?<=\S\ )(?:->|[*<>])[ ]
          | \] | [?\ ]\. | -> | <(?!br|sup>)\w[^<>]*>
          | [\s(,=]["']+ | \S\s+(?:\#|//)\ .*  # first in a string, or in a comment after code
          | \b(?:[a-z]\ in|return|yield)[ ]
          | (?<!\S)\$(?![\s\d$]|[A-Z]{2,5}\ [a-z]) [^$]*  # inside LaTeX, which a ticker such as $TSLA does not open
        ) \Z""",
    re.VERBOSE,
)
# After these words, a list of numbers is a part of the sentence, and even one number may be.
_TAKES_VALUE = r"""interval | range | domain | list | array | vector | shape | pattern | regex | class
    | is | are | was | be | becomes | equals | returns | gives | prints | get"""
_BEFORE_LIST = re.compile(
    rf"\b(?: {_TAKES_VALUE} | (?:is|are|was|be)\ in | lies?(?:\ in)? | (?<!based\ )on | over | between )\ \Z",
    re.IGNORECASE | re.VERBOSE,
)
_BEFORE_OBJECT = re.compile(
    rf"\b(?: {_TAKES_VALUE} | at\ index | at\ position | of\ size | with | or )\ \Z", re.IGNORECASE | re.VERBOSE
)
_BEFORE_SOURCES = re.compile(r"\b(?:according to|per|in|by|from|see|sources?|results?) \Z", re.IGNORECASE)
_VALUE_BELOW = re.compile(r"(?P<lead_in>.*):\**\n\s*(?:- )?\Z")
_NEXT_ENTRY = re.compile(r"(?:\b(?i:options|choices|menu): |\[\d] [A-Z][^.!?]*)\Z")  # of a menu on one line
_BEFORE_CHOICE = re.compile(r"(?:\A\W*|[.:] )(?:Press|Choose|Select|Type|Enter)(?: option)? (?:\[\d][^.]*)?\Z")
_NOTEBOOK_PROMPTS = ("In ", "Out")
_KEY = re.compile(r"""(?P<name>[\w.-]*)["'*]*:\** ?\Z""")
_SOURCE_KEY = re.compile("|".join(_WORDS), re.IGNORECASE)
_SOURCE_WORD = re.compile("|".join(rf"\b{word}" for word in _WORDS if word not in ("and", "result")), re.IGNORECASE)
_TOKEN_BEFORE = re.compile(r"(?<![A-Za-z0-9_.^$/\\@-])[A-Za-z0-9_.^$/\\@-]*[A-Za-z0-9_]\Z")
# One letter, a name with an underscore or in camelCase, a path of attributes or elements, or a part of a pattern.
_IDENTIFIER = re.compile(r"[A-Za-z]\d?|.*(?:[_^\\@]|\$\D).*|/.*/.*|[a-z]\w*\.[a-z]{2}.*|[a-z]{2,}[A-Z][a-z]+\w*")
_CALL_BEFORE = re.compile(r"[A-Za-z0-9_]\([^()]*\)\Z")
_STATEMENT = re.compile(r"[\w\])] ?(?:[-+*/:=!]?=|<-) ?\S|^\s*(?:\$|>>>|return) ")
_AFTER_VALUE = re.compile(r"[$=+{}\]\\/^]|\.[A-Za-z_]| [=+]")
_CLAUSE_END = re.compile(r"[.,!?*|\"\u201d]|[^\x00-\x7f]")
_LINE_START = re.compile(r"[\s>]*(?:(?:[-*+\u2022]|\d{1,3}[.)])\s+)?\**")
_BLANK = re.compile(r"\s*")

# How brackets stand in their line: as a mark, as a subscript might too, or first in the line, as a menu's entry might.
Standing = Literal["mark", "doubtful", "label"]


class Mark(Struct, frozen=True):
    numbers: tuple[int, ...]
    start: int
    end: int


def may_grow(text: str, start: int, context: MarkdownContext) -> bool:
    """Whether what follows `text` could still change what the marks at `start` mean."""
    if len(text) - start >= MAX_RUN:
        return False
    run = _run(text, start)
    end = run[-1].end() if run else start
    if _UNFINISHED.fullmatch(text, end) or (not context.opening and _BLANK.fullmatch(text, end)):
        return True
    # One more character tells `rows[1].name` and `[1] = 2` from marks, and which sentence a mark between two is in.
    return bool(run) and (text[end:] == " " or (text[end:] == "." and bool(_TOKEN_BEFORE.search(context.before))))


def read_marks(text: str, start: int, context: MarkdownContext) -> tuple[list[Mark], Standing]:
    """The marks that stand side by side from `start`, if any. `context` is at `start`, which is not in code."""
    text_from = text[start : start + MAX_RUN]
    run = _run(text_from, 0)
    end = run[-1].end() if run else 0
    standing = _standing(text_from[:end], text_from[end:], context) if run else None
    marks = [Mark(tuple(numbers_in(match["numbers"])), start + match.start(), start + match.end()) for match in run]
    if not standing or not all(mark.numbers for mark in marks):
        return [], "doubtful"
    return marks, standing


def numbers_in(listed: str) -> list[int]:
    """Each number of a mark once. None at all if a range is backwards or too long to be one of sources."""
    numbers: list[int] = []
    for first, last in _RANGE.findall(listed):
        span = range(int(first), int(last or first) + 1)
        if not 0 < len(span) <= MAX_RANGE:
            return []
        numbers += span
    return list(dict.fromkeys(numbers))


def _run(text: str, position: int) -> list[re.Match[str]]:
    run = []
    while match := MARK.match(text, position):
        run.append(match)
        position = match.end()
    return run


def _standing(run: str, after: str, context: MarkdownContext) -> Standing | None:
    """None for brackets that are no mark."""
    before = context.before.rpartition("\n")[2]
    is_markdown = (
        (run[-1] == "]" and after.startswith(("(", "[")))  # a link
        or (after.startswith(":") and not before.strip())  # a link's or a footnote's definition
        or before.endswith("\\")
    )
    if is_markdown:
        return None
    if ends_in_url(before):
        is_part_of_url = before.endswith("://") or re.match(r"[\w=/&]", after)  # an IPv6 address, or a query
        return None if is_part_of_url else "mark"
    if not context.opening and _PLAIN.fullmatch(run) and (context.in_json(run) or not after.strip()):
        return None  # the whole answer is a JSON list
    if _SLICE.search(run) and not _SOURCE_KEY.search(run):
        return None
    token = _TOKEN_BEFORE.search(before)
    if not _PLAIN.fullmatch(run):
        is_subscript = (
            run[0] == "[" and token and _STATEMENT.search(outside_inline_code(before))
        )  # as in `x = data[result_1]`
        return None if is_subscript else "mark"
    if run.startswith("[^"):  # a footnote, or else a part of a regular expression
        return None if "-" in run or _AFTER_VALUE.match(after[:1]) else "mark"

    after = after[: 2 if token or after.startswith(" ") else 1]  # no more has been waited for
    if _AFTER_VALUE.match(after) or _BEFORE_VALUE.search(before) or _CALL_BEFORE.search(before):
        return None
    if (before.endswith(")") and has_operator(before)) or (before in _NOTEBOOK_PROMPTS and after.startswith(":")):
        return None
    if _BEFORE_CHOICE.search(before) or (after.startswith("*") and "-" in run and "*" not in before):
        return None  # a menu's entry, or a shell's pattern
    is_list = "," in run or "-" in run
    if _LINE_START.fullmatch(before):
        above = after[:1] in ("", "\n") and _VALUE_BELOW.search(context.before)
        return None if is_list and above and not _SOURCE_WORD.search(above["lead_in"]) else "label"
    if token:
        return _standing_after_word(token[0], after, before)
    if after[1:].isupper() and _NEXT_ENTRY.search(before) and not _SOURCE_WORD.search(before):
        return "doubtful"
    if key := _KEY.search(before):
        is_source_line = _SOURCE_KEY.fullmatch(key["name"])
        ends_prose = not is_list and (not key["name"][:1].islower() or len(before.split()) > 3)
        return "mark" if is_source_line or ends_prose else None
    if is_list and _BEFORE_LIST.search(before):
        return None
    # A mark ends a clause. A list that the clause goes on from is more likely one of its words.
    is_word = is_list and after[1:].isalpha() and not _BEFORE_SOURCES.search(before)
    return "doubtful" if is_word or _BEFORE_OBJECT.search(before) else "mark"


def _standing_after_word(word: str, after: str, before: str) -> Standing | None:
    """With no space before it, a mark has the form of a subscript."""
    if _IDENTIFIER.fullmatch(word) or has_operator(before) or (after[:1].isascii() and after[:1].isalnum()):
        return None
    if after.startswith(";") or "_" in outside_inline_code(before) or _STATEMENT.search(outside_inline_code(before)):
        return "doubtful"
    if not word.islower() or (_CLAUSE_END.match(after) and not (after[0] == "," and before.strip() == word)):
        return "mark"
    return "doubtful"
