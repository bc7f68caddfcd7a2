"""Reads a listing as it is written: with its lines and indentation, and without its line numbers."""

import re
from functools import lru_cache

from msgspec import Struct
from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.html.elements import Attributes

_LINE_TAGS = frozenset(("div", "p", "li", "tr", "pre"))
_NOT_CODE = frozenset(("button", "svg", "-comment"))
_MORE_THAN_COLOURS = re.compile(r"<(?:div|p|li|tr|pre|br|button|svg|sup)[ >]|popup|tooltip|display: ?none")
_REMOVED = re.compile(r"\b(?:del|deleted|removed?)\b")
_ADDED = re.compile(r"\b(?:ins|inserted|add|added)\b")
_POPUP = re.compile(r"dropdown-menu|popup|tooltip-?(?:text|content)|display: ?none")
_OPENS_WITH_NUMBER = re.compile(r"^[^\S\n]*+\d", re.MULTILINE)
_LINE_NUMBER = re.compile(r"\s*(\d{1,8})[.:|\s]*")
_GUTTER = re.compile(r"(?i)\blnt?\b|line-?_?n(?:o|um|br)|gutter|(?:blob|code|ln)-num|user-select: ?none|select-none")
_LINE = re.compile(r"(?<![a-zA-Z])line(?![-\w])|[cC]ode_?[lL]ine")
_EDITOR = re.compile(r"(?i)code|highlight|syntax|source|editor|fragment|\bcm-|\bpre\b")
_KEEPS_SPACES = re.compile(r"white-space: ?pre(?![-\w])|^(?=.*white-space: ?pre-wrap).*(?:monospace|Courier|Consolas)")
_LANGUAGE = re.compile(r"(?:\blang(?:uage)?-|\bhighlight-(?:source-)?|\bbrush: ?|\bsourceCode )([\w+#]+)")
_NO_LANGUAGE = ("default", "none", "text", "plaintext")


class _CodeLine(Struct):
    pieces: list[str]  # as the highlighter cut it
    number: int | None = None  # what its first piece says, if that is a number in an element of its own
    sign: str = ""  # + or -, where a style sheet shows it as added or removed


class _EndOfLine(Struct, frozen=True):
    """The end of an element that is a line."""

    lines_before: int  # at its start
    may_be_blank: bool  # or else it is only a wrapper, if it is empty


def read_code(node: LexborNode) -> Block | None:
    text = node.text()
    if not _is_plain(node, text):
        text = "\n".join(_with_signs(_lines_of(node)))
    if not text.strip():
        return None
    blank_start = text[: len(text) - len(text.lstrip())]
    text = text[blank_start.rfind("\n") + 1 :].rstrip().replace("\xa0", " ")
    return Block("code", text, language=_language_of(node))


def is_styled_as_listing(node: LexborNode, attributes: Attributes) -> bool:
    """Whether an element other than <pre> is one: it keeps its spaces, or has an element for each line of code."""
    style = attributes.get("style")
    if style and _KEEPS_SPACES.search(style):
        return True
    classes = attributes.get("class") or ""
    if "whitespace-pre" in classes and "font-mono" in classes:
        return True
    if not _is_named_as_editor(classes):
        return False
    children = [child for child in node.iter() if child.is_element_node]
    return bool(children) and all(map(_is_named_as_line, children))


def is_listing(code: LexborNode) -> bool:
    """Whether a <code> outside any <pre> has lines of its own. One in a sentence may only be wrapped in the source."""
    if code.first_child is not None and code.first_child.next is not None and code.css_first("br, div"):
        return True
    if "\n" not in code.text().strip():
        return False
    return not any(beside and (beside.text_content or "").strip() for beside in (code.prev, code.next))


def is_gutter(node: LexborNode) -> bool:
    """Whether the element is named as line numbers are, and holds nothing else."""
    attributes = node.attributes
    if not _is_named_as_gutter(attributes.get("class"), attributes.get("style")):
        return False
    return not node.text().strip("0123456789.:| \t\n\xa0")


def numbers_the_lines_of(column: LexborNode, code: LexborNode) -> bool:
    """Whether the element only counts, up to as many lines as its neighbour has."""
    if not "".join(column.text().split()).isdecimal():
        return False
    lines = "\n".join("".join(line.pieces) for line in _lines_of(column)).split()
    if len(lines) < 2 or not _is_counting([int(line[:9]) for line in lines]):
        return False
    listing = "\n".join("".join(line.pieces) for line in _lines_of(code))
    return abs(listing.strip().count("\n") + 1 - len(lines)) <= 1


def _is_plain(node: LexborNode, text: str) -> bool:
    """Most listings are only coloured, so their text needs no walk through each token."""
    has_lines = "\n" in text.strip() or node.css_first('[class*="line" i]') is None
    if not has_lines or _OPENS_WITH_NUMBER.search(text) or _MORE_THAN_COLOURS.search(node.html or "", 1):
        return False
    return not any(map(_sign_of, node.css('[class*="del"], [class*="remove"]')))


def _lines_of(root: LexborNode) -> list[_CodeLine]:
    lines = [_CodeLine([])]
    has_breaks = "\n" in root.text().strip() or root.css_first("br") is not None
    waiting: list[LexborNode | _EndOfLine] = [root]
    ended_by_element = False
    while waiting:
        node = waiting.pop()
        if isinstance(node, _EndOfLine):
            if lines[-1].pieces or (node.may_be_blank and len(lines) == node.lines_before):
                lines.append(_CodeLine([]))
                ended_by_element = True
            continue
        tag = node.tag
        if tag == "-text":
            text = node.text_content or ""
            if text.strip() or not _is_between_lines(node, text, ended_by_element):
                _add_text(lines, node, text)
                ended_by_element = False
        elif tag == "br":
            lines.append(_CodeLine([]))
        elif tag not in _NOT_CODE and (node is root or not (is_gutter(node) or _is_popup(node))):
            if tag in _LINE_TAGS or (not has_breaks and _is_named_as_line(node)):
                if lines[-1].pieces:
                    lines.append(_CodeLine([]))
                waiting.append(_EndOfLine(len(lines), tag in ("tr", "li") or _is_named_as_line(node)))
            if tag == "sup" and "".join(lines[-1].pieces[-1:])[-1:].isalnum():
                lines[-1].pieces.append("^")
            lines[-1].sign = lines[-1].sign or _sign_of(node)
            waiting += reversed(list(node.iter(include_text=True)))
    return lines


def _is_popup(node: LexborNode) -> bool:
    """Some manuals put a word's type or its menu inside the listing, to show when the mouse is over it."""
    attributes = node.attributes
    if node.tag in ("code", "pre") or not attributes:
        return False
    return attributes.get("role") == "tooltip" or _is_named_as_popup(attributes.get("class"), attributes.get("style"))


def _add_text(lines: list[_CodeLine], node: LexborNode, text: str) -> None:
    is_own_element = node.prev is None and node.next is None
    if is_own_element and not lines[-1].pieces and "\n" not in text and (number := _LINE_NUMBER.fullmatch(text)):
        lines[-1].number = int(number[1])
    first, *others = text.split("\n")
    if first:
        lines[-1].pieces.append(first)
    lines += (_CodeLine([other] if other else []) for other in others)


def _is_between_lines(node: LexborNode, space: str, after_line: bool) -> bool:
    """White space between elements that are lines already only formats the page's source."""
    parent = node.parent
    if parent is not None and parent.tag in ("table", "tbody", "tr", "ol"):
        return True
    following = node.next
    return "\n" in space and after_line and following is not None and following.tag in _LINE_TAGS


def _sign_of(node: LexborNode) -> str:
    classes = node.attributes.get("class")
    if not classes or not _LINE.search(classes):
        return ""
    return "-" if _REMOVED.search(classes) else "+" if _ADDED.search(classes) else ""


def _with_signs(lines: list[_CodeLine]) -> list[str]:
    """Writes a change as a diff does, or the line that it removes would read as part of the new code."""
    pairs = list(zip(lines, _without_numbers(lines), strict=True))
    is_unmarked = any(line.sign == "-" and not text.startswith("-") for line, text in pairs)
    return [f"{line.sign or ' '} {text}" if is_unmarked and text else text for line, text in pairs]


def _without_numbers(lines: list[_CodeLine]) -> list[str]:
    """Finds a gutter that has no name: each line opens with the next number, in an element of its own."""
    filled = [line for line in lines if line.pieces]
    numbers = [line.number for line in filled if line.number is not None]
    is_numbered = len(numbers) == len(filled) > 1 and _is_counting(numbers) and any(map(_is_set_off, filled))
    return ["".join(line.pieces[1:] if is_numbered else line.pieces) for line in lines]


def _is_set_off(line: _CodeLine) -> bool:
    """A highlighter also gives each number of a program's output an element, but a space or a sign follows that."""
    if len(line.pieces) < 2:
        return False
    number, code = line.pieces[:2]
    return number[-1].isspace() or code[0].isalpha() or code[0] in "{<#@$\"'"


def _is_counting(numbers: list[int]) -> bool:
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_named_as_line(node: LexborNode) -> bool:
    return _LINE.search(node.attributes.get("class") or "") is not None


@lru_cache(maxsize=1024)
def _is_named_as_editor(names: str) -> bool:
    return _EDITOR.search(names) is not None


@lru_cache(maxsize=1024)
def _is_named_as_gutter(names: str | None, style: str | None) -> bool:
    return _GUTTER.search(f"{names} {style}") is not None


@lru_cache(maxsize=1024)
def _is_named_as_popup(names: str | None, style: str | None) -> bool:
    return _POPUP.search(f"{names} {style}") is not None


def _language_of(node: LexborNode) -> str:
    parent = node.parent
    for element in (node.css_first("code"), node, parent, parent.parent if parent else None):
        attributes = element.attributes if element else {}
        named = _LANGUAGE.search(attributes.get("class") or "")
        language = attributes.get("data-language") or attributes.get("data-lang") or (named[1] if named else "")
        if language and re.fullmatch(r"[\w+#-]{1,20}", language):
            return "" if language in _NO_LANGUAGE else language.lower()
    return ""
