"""Where a sentence of a streamed answer ends, and whether a link may follow it."""

import re

from sidecar.citations.claims import terms_of, without_list_marker
from sidecar.evidence.passages import ABBREVIATIONS

FULL_STOPS = ".!?\u3002\uff01\uff1f\u0964\u061f"
_UNSPACED_STOPS = "\u3002\uff01\uff1f"
_CLOSERS = "\"'\u201d\u2019\xbb)*_\u300d\u300f\uff09"
# What may stand between a full stop and the next sentence.
AFTER_STOP = re.compile(rf"[{_CLOSERS} \t\r]*")

_ABBREVIATION = re.compile(
    rf"""(?<![\w'\u2019\xb0])(?: {"|".join(ABBREVIATIONS)} | vs? | cf | ca | approx
          | (?i:am|der|den|dem|des|die|das|vom|zum|im|bis)\ \d\d?  # a German ordinal
        )\.\Z | \.\.\Z""",
    re.VERBOSE,
)
_THAI = re.compile("[\u0e00-\u0eff]")  # and Lao, which have no full stop
_INLINE_CODE = re.compile(r"`[^`]*`")
_CODE_SIGN = re.compile(r"[{}<>\\|]|://|[=!+-]=|\w=| = |\w\(\)|;\s*\Z")
# A heading, a table's row, a comment, a shell's prompt, or a key of YAML.
_NO_PROSE_LINE = re.compile(r"\s*(?:[#|%;]|//|/\*|--|\$ |(?:- )?[a-z_][\w.-]*:|[\"'][^\"']*[\"']:)")
# A command's argument, or a string in a list of YAML.
_QUOTED_VALUE = re.compile(r"""\s*(?:[a-z][\w.-]*(?: -\S+)* |- )["']|.*("{3}|'{3})""")
_PLAIN_WORDS = re.compile(
    r"(?![A-Z]{2,} )(?:[\w,'\u2019\u201c\u201d$%*]|(?<=\w)[-.:&](?=\w)|(?<=\w)[.+](?= |\Z)| (?:& )?)+"
)
_ONLY_EMPHASIS = re.compile(r"\*\*[^*]*\*\*:?")
# The words before a mark that opens its sentence. They name a source, and say nothing yet.
_LEAD_IN = re.compile(
    r"""\W* (?:\w+,\ )? (?:
        (?: according\ to | based\ on | as\ (?:\w+\ )?(?:in|by|on|per) | per | from | in\ (?:the\ )?(?=\W*\Z)
          | selon | d['\u2019]apr\xe8s | laut | gem\xe4\xdf | seg\xfan | de\ acuerdo | de\ acordo | segundo | secondo
          | volgens | enligt | if\xf8lge | podle | menurut | theo
          | wed\u0142ug | \u0441\u043e\u0433\u043b\u0430\u0441\u043d\u043e | [\u6839\u4f9d]?[\u636e\u64da]
        ) [^,.\uff0c]{0,40}
      | (?:in\ )? (?:the\ )? (?:web\ |search\ )* (?:source|result|article|page|document|passage|reference)s?
    )? \W*""",
    re.VERBOSE | re.IGNORECASE,
)


def has_full_stop(sentence: str) -> bool:
    """Whether the words so far end as a sentence does."""
    words = sentence.rstrip(_CLOSERS + " \t\r")
    return bool(words) and words[-1] in FULL_STOPS


def is_ended(sentence: str) -> bool:
    """Whether a sentence has a full stop that belongs to no abbreviation."""
    return has_full_stop(sentence) and not _ABBREVIATION.search(sentence.rstrip(_CLOSERS + " \t\r")[-12:])


def starts_next(sentence: str, char: str) -> bool:
    """Whether the character after a full stop, and after any spaces, begins another sentence."""
    is_apart = sentence[-1] in " \t" or sentence.rstrip(_CLOSERS)[-1:] in _UNSPACED_STOPS
    return is_apart and not char.islower() and char not in FULL_STOPS and is_ended(sentence)


def is_lead_in(words: str, following: str) -> bool:
    """Whether a mark after these words opens its sentence, as in "According to [1], …" or "Laut [1] ist …"."""
    if not following or following[0] in FULL_STOPS + "\n|":
        return False
    return len(words) < 100 and bool(_LEAD_IN.fullmatch(without_list_marker(words)))


def may_take_link(sentence: str, line: str, is_whole_answer: bool) -> bool:
    """Whether a finished sentence without a mark is surely prose. `line` is how its line begins."""
    words = without_list_marker(sentence).strip().lstrip("> ")
    if not words or _NO_PROSE_LINE.match(line) or _QUOTED_VALUE.match(line):
        return False
    if _CODE_SIGN.search(_INLINE_CODE.sub("", words)):
        return False
    if has_full_stop(words) or (len(words) > 20 and _THAI.match(words[-1])):
        return True
    # Without a full stop, a line may as well be a command, a title or a value.
    if words[0].islower() or words[0] == "`":
        return False
    if is_whole_answer and _PLAIN_WORDS.fullmatch(words):
        return True
    is_item = without_list_marker(line) != line
    return is_item and len(terms_of(words)) > 1 and not _ONLY_EMPHASIS.fullmatch(words)
