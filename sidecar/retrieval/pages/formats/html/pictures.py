"""Finds the words for a picture that stands for a value, such as a tick in a table of plans."""

import re

from selectolax.lexbor import LexborNode

from sidecar.retrieval.pages.formats.html.elements import Attributes

TICK, CROSS = "✓", "✗"
UNKNOWN = "[image]"  # an empty cell would read as "no"

_END = r"(?:[-_](?:mark|circle|square|solid|fill|icon|lg|green|red|\d+))*(?![-\w])"
_MARK = re.compile(rf"(?<![a-z])(?:(check|checkmark|tick|yes)|cross|times|xmark|close|no|(?<!flow-)x){_END}")
_VERDICT = re.compile(r"(?i)yes|no|(?:not |un)?(?:included|available|supported)|excluded|[^\x00-\u2000\w]{1,8}")
_FORMULA = re.compile(r"math|latex|equation|formula|\btex\b")
_TEX = re.compile(r"\\[a-zA-Z]+\{|[_^]\{")
_RATING = re.compile(r"(?i)(?:rat(?:ed|ing):? )?\d(?:[.,]\d\d?)? (?:out of (?:5|10)(?: stars)?|stars?)\.?")


def label_of(picture: LexborNode) -> str:
    """What the page tells a screen reader about it."""
    attributes = picture.attributes
    title = picture.css_first("title") if picture.tag == "svg" else None
    label = attributes.get("alt") or attributes.get("aria-label") or attributes.get("title")
    return (label or (title.text() if title else "")).strip()


def words_in_prose(picture: LexborNode) -> str:
    """Outside a table only an emoji, a formula, a rating or a verdict is part of the sentence."""
    label = label_of(picture)
    is_formula = picture.tag == "img" and (_FORMULA.search(picture.attributes.get("class") or "") or _TEX.search(label))
    if _RATING.fullmatch(label):
        return f" {label} "
    return label if is_formula or _VERDICT.fullmatch(label) else ""


def is_stars(element: LexborNode, attributes: Attributes) -> bool:
    """Whether the element draws a rating. Its stars are the same five for any, so only its label tells which."""
    if attributes.get("role") != "img" or not _RATING.fullmatch(attributes.get("aria-label") or ""):
        return False
    return not any(map(str.isdigit, element.text()))  # or its own words say as much, and often more


def is_tick_or_cross(text: str) -> bool:
    return text.rstrip("\ufe0f") in ("✓", "✔", "✅", "✗", "✘", "✕", "✖", "❌")


def mark_of(element: LexborNode) -> str:
    """A tick or a cross, where the names of the element or its pictures tell which."""
    for node in element.traverse():
        attributes = node.attributes if node.is_element_node else {}
        file = (attributes.get("src") or "").rpartition("/")[2][:100]
        sprite = (attributes.get("href") or attributes.get("xlink:href")) if node.tag == "use" else ""
        if mark := _MARK.search(f"{attributes.get('class')} {attributes.get('data-icon')} {file} {sprite}".lower()):
            return TICK if mark[1] else CROSS
    return ""


def value_of_wordless(cell: LexborNode) -> str:
    # A tick is often hidden from screen readers, with nothing in its place.
    return " ".join(cell.text().split()) or mark_of(cell) or (UNKNOWN if cell.css_first("img, svg") else "")
