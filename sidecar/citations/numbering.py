"""The numbers that a conversation already uses, for its own documents and references or for earlier sources."""

import re
from collections.abc import Iterable
from itertools import islice

from msgspec import Struct

from sidecar.citations.links import LINK
from sidecar.citations.marks import MARK, numbers_in

MAX_NUMBER = 9000  # leaves room for the sources that follow, within a mark's four digits
MAX_GAP = 20  # a plain mark further than this above all the others is a year or a code
NEARBY = 300  # characters on each side of a user's mark that count as its sentence
MAX_USER_MARKS = 2000

_UPLOAD = re.compile(r"""<source\s[^<>]{0,300}?(?<![\w-])id=\\?["']?([0-9]{1,4})\b""")
_UPLOAD_EXAMPLE = "(e.g., [1], [2])"  # in Open WebUI's prompt for an upload, where it names no source
# How other front ends number their documents: `<document index="3">`, `[webpage 3 begin]`, `Source 3:`.
_DOCUMENT = re.compile(
    r"""(?:doc|document|source|context|webpage)(?: (?:id|index)=["']?| #?)([0-9]{1,4})(?:["'>\]:]| b)"""
)


class UserMarks(Struct, frozen=True):
    used: dict[int, str]  # the numbers that the user wrote in brackets, each with the words around it
    defined: set[int]  # those that start a line, as in a list of references


def user_marks(texts: Iterable[str]) -> UserMarks:
    text = LINK.sub("", "\n".join(texts).replace(_UPLOAD_EXAMPLE, ""))
    passages: dict[int, list[str]] = {}
    defined: set[int] = set()
    for mark in islice(MARK.finditer(text), MAX_USER_MARKS):
        before = text[max(mark.start() - NEARBY, 0) : mark.start()].rpartition("\n")[2]
        after = text[mark.end() : mark.end() + NEARBY].partition("\n")[0]
        for number in numbers_in(mark["numbers"]):
            passages.setdefault(number, []).append(before + after)
            if not before.strip() and after.lstrip(":. ")[:1].isupper():
                defined.add(number)
    return UserMarks({number: " ".join(found[:20]) for number, found in passages.items()}, defined)


def upload_numbers(texts: Iterable[str]) -> set[int]:
    """The numbers that Open WebUI gave to the user's files, as `<source id="1">`."""
    return {int(number) for text in texts for number in _UPLOAD.findall(text)}


def highest_number(texts: Iterable[str]) -> int:
    """The highest number that a conversation already uses for a source, or 0."""
    text = "\n".join(texts).replace(_UPLOAD_EXAMPLE, "")
    certain = upload_numbers([text]) | {int(number) for number, _ in LINK.findall(text)}
    likely = {int(number) for number in _DOCUMENT.findall(text.lower())}
    likely.update(*map(numbers_in, {numbers for _, numbers in MARK.findall(text)}))
    highest = max((number for number in certain if number <= MAX_NUMBER), default=0)
    for number in sorted(likely):
        if highest < number <= min(highest + MAX_GAP, MAX_NUMBER):
            highest = number
    return highest
