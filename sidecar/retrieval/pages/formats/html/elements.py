"""What an element's attributes and neighbours say about it."""

import re

from selectolax.lexbor import LexborNode

Attributes = dict[str, str | None]

MAX_BOLD_HEADING = 80  # characters
MIN_FOLDED_WORDS = 6  # fewer hidden words in a sentence are a tooltip, an icon or a key for sorting
_LABELS = frozenset(("span", "a", "time", "label", "small", "strong", "b"))
_HIDING_STYLE = re.compile(r"display: ?none|visibility: ?hidden")
_RAISING_STYLE = re.compile(r"vertical-align: ?(sup|sub)")
_RAISING_CLASS = re.compile(r"(?<!\S)(sup|sub)(?:er)?script(?!\S)")
_LIST_STYLE = re.compile(r"list-style(?:-type)?: ?(lower|upper)-(alpha|latin|roman)")
FOOTNOTE = re.compile(r"\[(?:\d+|[a-z]+ [\w ]+)\]")  # [2], [note 2] or [citation needed]


def is_hidden(attributes: Attributes) -> bool:
    if "hidden" in attributes or attributes.get("aria-hidden") == "true":
        return True
    return "style" in attributes and _HIDING_STYLE.search(attributes["style"] or "") is not None


def element_before(node: LexborNode) -> LexborNode | None:
    earlier = node.prev
    while earlier is not None and not earlier.is_element_node:
        earlier = earlier.prev
    return earlier


def element_after(node: LexborNode) -> LexborNode | None:
    later = node.next
    while later is not None and not later.is_element_node:
        later = later.next
    return later


def only_text_of(node: LexborNode) -> str:
    """Its text, if it holds nothing else but perhaps one <span> around that."""
    child = node.first_child
    if child is not None and child.tag == "span" and child.next is None:
        child = child.first_child
    return (child.text_content or "") if child is not None and child.next is None else ""


def is_bold_line(paragraph: LexborNode) -> bool:
    """Whether it is short, all bold, and neither a sentence nor a value."""
    first = paragraph.first_child
    if first is not None and first.tag == "-text" and (first.text_content or "").isspace():
        first = first.next
    if first is None or first.tag not in ("b", "strong"):
        return False
    text = first.text().strip()
    is_name = 1 < len(text) <= MAX_BOLD_HEADING and text[0].isalpha() and not text.endswith((".", "!", "。"))
    return is_name and ": " not in text and paragraph.text().strip() == text and not first.css_first("br, a[href]")


def is_icon(node: LexborNode, tag: str) -> bool:
    return tag in ("i", "span") and node.first_child is None


def is_folded_text(hidden: LexborNode) -> bool:
    """Whether a hidden part of a sentence is content, such as what "Read more" unfolds."""
    return len(hidden.text().split()) >= MIN_FOLDED_WORDS or hidden.css_first("math, p") is not None


def is_struck_out(attributes: Attributes) -> bool:
    classes = attributes.get("class")
    if classes and "line-through" in classes:
        return "line-through" in classes.split()  # unlike "hover:line-through"
    return "style" in attributes and "line-through" in (attributes["style"] or "")


def styled_place(attributes: Attributes) -> str:
    """Gives "sup" or "sub" for text that only its style raises or lowers, as in a word processor's pages."""
    style, classes = attributes.get("style"), attributes.get("class")
    found = (style and _RAISING_STYLE.search(style)) or (
        classes and "script" in classes and _RAISING_CLASS.search(classes)
    )
    return found[1] if found else ""


def list_style(attributes: Attributes) -> str:
    """How the list writes its first number."""
    if named := _LIST_STYLE.search(attributes.get("style") or ""):
        first = "i" if named[2] == "roman" else "a"
        return first.upper() if named[1] == "upper" else first
    return attributes.get("type") or "1"


def is_in_sentence(node: LexborNode) -> bool:
    return all(beside and (beside.text_content or "").strip() for beside in (node.prev, node.next))


def is_note_link(attributes: Attributes) -> bool:
    return attributes.get("role") == "doc-noteref" or "footnote" in (attributes.get("class") or "")


def stands_apart(node: LexborNode, character_before: str) -> bool:
    """Whether an element that touches its neighbour starts a new word. Style sheets put the space between such."""
    before = node.prev
    if before is None or before.tag not in _LABELS or node.tag not in _LABELS:
        return False
    if all("font" in (part.attributes.get("style") or "") for part in (before, node)):
        return False  # a word processor starts a new element inside any word, as in "iPhone" or "S3"
    first = node.text()[:1]
    if node.tag == "a" and before.tag == "a":
        return first.isalnum()
    if first.isdigit() and character_before.isdigit():  # a word processor may cut 2024 anywhere, but names no part
        return before.attributes.get("class") != node.attributes.get("class")
    return first.isdigit() or (first.isupper() and not character_before.isupper())


def is_mark(link: LexborNode, attributes: Attributes) -> bool:
    """Whether a link within the page is only a heading's ¶, or a footnote's number."""
    text = link.text(strip=True)
    if len(text) > 5 or link.css_first("[id], [name]") not in (None, link):
        return False
    if text in ("¶", "#", "§", "🔗", "↩", "↩︎"):
        return True
    is_raised = link.first_child is not None and link.first_child.tag == "sup"
    return is_raised or is_note_link(attributes)


def is_footnote(sup: LexborNode) -> bool:
    return bool(FOOTNOTE.fullmatch(sup.text(strip=True)) or sup.css_first('a[href*="#"]'))
