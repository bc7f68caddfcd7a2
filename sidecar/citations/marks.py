"""What counts as a citation mark: `[2]`, `[1, 3]`, `[^2]`, `[source 2]`, and the like in wide brackets."""

import re

from msgspec import Struct

from sidecar.evidence.sources import Source, Sources
from sidecar.markdown import MarkdownContext
from sidecar.url_scan import ends_in_url

MAX_RUN = 120  # characters of marks that stand side by side, which are judged together
MAX_RANGE = 20

MARK_START = "\\[|\u3010|\uff3b"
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
_PLAIN = re.compile(r"[\[\]0-9, -]+")
_BEFORE_SUBSCRIPT = re.compile(
    r"""(?: (?<![\w'\u2019]) (?:[A-Za-z]\d?|arr|array|list|lst|args|argv|nums|items|grid|matrix|row|vec|dp|xs)
          | [A-Za-z]_[A-Za-z0-9]+ | [a-z]{2}[A-Z][a-z]+ | \w\([^()]*\) | \]
          | (?:[=\u2208\u2286\u222a\u2229\xd7]|\b[a-z]\ in) \ ? | \^
          | (?:\\[(\[] | ^\$\$ | (?<!\S)\$\$?(?![\s\d$])) (?:(?!\\[)\]])[^$])*  # inside LaTeX
        ) \Z""",
    re.VERBOSE,
)
_BEFORE_LIST = re.compile(r"\b(?:interval|range|domain|list|array|vector|shape|returns|(?<!based )on|over) \Z", re.I)
_AFTER_PROSE = re.compile(r"[^$\\]*+(?<=[A-Za-z0-9]{3} )")
_BLANK = re.compile(r"\s*")


class Mark(Struct, frozen=True):
    sources: tuple[Source, ...]
    start: int
    end: int


def may_grow(text: str, start: int, context: MarkdownContext) -> bool:
    """Whether what follows `text` could still change what `read_marks` makes of it."""
    if len(text) - start >= MAX_RUN:
        return False
    run = _run(text, start)
    end = run[-1].end() if run else start
    return bool(_UNFINISHED.fullmatch(text, end) or (not context.opening and _BLANK.fullmatch(text, end)))


def read_marks(text: str, start: int, context: MarkdownContext, sources: Sources) -> tuple[list[Mark], int]:
    """The marks of ours that stand side by side from `start`, and where to read on. `context` is at `start`."""
    text_from = text[start : start + MAX_RUN]
    run = _run(text_from, 0)
    if not run:
        return [], start + 1
    end = run[-1].end()
    marks = []
    if _is_citation(text_from[:end], text_from[end:], context):
        for match in run:
            cited = [sources.numbered(number) for number in numbers_in(match["numbers"])]
            # One number that is not ours, as in `[0, 1]`, shows that the list means something else.
            if cited and all(cited):
                marks.append(Mark(tuple(filter(None, cited)), start + match.start(), start + match.end()))
    return marks, start + end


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


def _is_citation(run: str, after: str, context: MarkdownContext) -> bool:
    before = context.before.rpartition("\n")[2]
    if context.in_code_block or context.in_inline_code or context.in_json(run if context.opening else ""):
        return False
    is_markdown = (
        (run[-1] == "]" and after.startswith(("(", "[")))  # a link
        or (after.startswith(":") and not before.strip())  # a link's or a footnote's definition
        or before.count("[") > before.count("]")  # part of a link's text, or of a longer list
        or before.endswith("\\")
    )
    if is_markdown:
        return False
    if ends_in_url(before):
        return not (before.endswith("://") or re.match(r"[\w=/&]", after))  # an IPv6 address, or a query
    if not _PLAIN.fullmatch(run):
        return True
    if not context.opening:
        return bool(after.strip())  # or else the whole answer is a JSON list
    if "," not in run and _AFTER_PROSE.fullmatch(before):  # the usual case, and far cheaper to tell
        return True
    return not (_BEFORE_SUBSCRIPT.search(before) or ("," in run and _BEFORE_LIST.search(before)))
