"""Reads a listing as it is written: with its lines and indentation, and without its line numbers."""

import re

from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block

_LINE_TAGS = frozenset(("div", "p", "li", "tr", "pre"))
_NOT_CODE = frozenset(("button", "svg", "-comment"))
_GUTTER = re.compile(r"(?i)\blnt?\b|line-?_?n(?:o|um|br)|gutter|(?:blob|code|ln)-num|user-select: ?none|select-none")
_LANGUAGE = re.compile(r"(?:\blang(?:uage)?-|\bhighlight-(?:source-)?|\bbrush: ?|\bsourceCode )([\w+#]+)")
_NO_LANGUAGE = ("default", "none", "text", "plaintext")


def read_code(node: LexborNode) -> Block | None:
    lines = _without_numbers(_lines_of(node))
    text = "\n".join("".join(line) for line in lines).replace("\xa0", " ")
    if not text.strip():
        return None
    blank_start = text[: len(text) - len(text.lstrip())]
    text = text[blank_start.rfind("\n") + 1 :].rstrip()
    return Block("code", text, language=_language_of(node))


def is_gutter(node: LexborNode) -> bool:
    """Whether the element is named as line numbers are, and holds nothing else."""
    attributes = node.attributes
    if not _GUTTER.search(f"{attributes.get('class')} {attributes.get('style')}"):
        return False
    return not node.text().strip("0123456789.:| \t\n\xa0")


def _lines_of(root: LexborNode) -> list[list[str]]:
    """Each line as the pieces of text that the highlighter made of it."""
    lines: list[list[str]] = [[]]
    waiting: list[LexborNode | None] = [root]  # None stands for the end of an element that is a line
    ended_by_element = False
    while waiting:
        node = waiting.pop()
        if node is None:
            if lines[-1]:
                lines.append([])
                ended_by_element = True
            continue
        tag = node.tag
        if tag == "-text":
            text = node.text_content or ""
            if not text.strip() and _is_between_lines(node, text, ended_by_element):
                continue
            first, *others = text.split("\n")
            if first:
                lines[-1].append(first)
            lines += ([other] if other else [] for other in others)
            ended_by_element = False
        elif tag == "br":
            lines.append([])
        elif tag not in _NOT_CODE and (node is root or not is_gutter(node)):
            children = list(node.iter(include_text=True))
            if tag in _LINE_TAGS:
                if lines[-1]:
                    lines.append([])
                if not node.text() and not node.css_first("br") and _is_blank_line(node):
                    lines.append([])
                waiting.append(None)
            waiting += reversed(children)
    return lines


def _is_between_lines(node: LexborNode, space: str, after_line: bool) -> bool:
    """White space between elements that are lines already only formats the page's source."""
    parent = node.parent
    if parent is not None and parent.tag in ("table", "tbody", "tr", "ol"):
        return True
    following = node.next
    return "\n" in space and after_line and following is not None and following.tag in _LINE_TAGS


def _is_blank_line(node: LexborNode) -> bool:
    return node.tag in ("tr", "li") or "line" in (node.attributes.get("class") or "")


def _without_numbers(lines: list[list[str]]) -> list[list[str]]:
    """Finds a gutter that has no name: each line opens with the next number, in an element of its own."""
    numbered = [line for line in lines if line]
    if len(numbered) < 2 or not all(line[0].strip().isdecimal() and len(line[0]) < 9 for line in numbered):
        return lines
    numbers = [int(line[0]) for line in numbered]
    is_counting = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    # A highlighter also gives each number of a program's output an element, but a space or a sign follows that.
    touches_code = any(len(line) > 1 and line[1][0].isalpha() for line in numbered)
    return [line[1:] for line in lines] if is_counting and touches_code else lines


def _language_of(node: LexborNode) -> str:
    parent = node.parent
    for element in (node.css_first("code"), node, parent, parent.parent if parent else None):
        attributes = element.attributes if element else {}
        named = _LANGUAGE.search(attributes.get("class") or "")
        language = attributes.get("data-language") or attributes.get("data-lang") or (named[1] if named else "")
        if re.fullmatch(r"[\w+#-]{1,20}", language):
            return "" if language in _NO_LANGUAGE else language.lower()
    return ""
