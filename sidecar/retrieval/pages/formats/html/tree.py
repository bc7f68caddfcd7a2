"""Parses a page, and finds the elements that are needed before its text is read."""

import re
from collections import defaultdict

from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode, SelectolaxError

MAX_OPEN_STYLES = 20

Landmarks = dict[str, list[LexborNode]]  # by tag, each in the page's order

# A tag such as <b class=x> whose end tag is not the next tag.
_OPEN_STYLE = re.compile(
    r"<(?=[bcefinstuBCEFINSTU])(?i:(b|big|code|em|font|i|nobr|s|small|strike|strong|tt|u))"
    r"[\s/][^>]*+(?:>|\Z)(?![^<]*+</\1>)"
)
_LANDMARKS = (
    'meta, title, base, script, style, time, article, main, nav, [role="main"], [role="navigation"],'
    ' [itemprop="datePublished"]'
)
_TAGS_OF_ROLES = {"main": "main", "navigation": "nav"}


def parse(html: str) -> LexborHTMLParser:
    """HTML's rules copy each unclosed <b> into every later paragraph, so a few thousand of them take gigabytes.

    Of tags that are alike, only three are copied. So on a page with many that may be unclosed, they are made alike.
    """
    if len({tag[0] for tag in _OPEN_STYLE.finditer(html)}) > MAX_OPEN_STYLES:
        html = _OPEN_STYLE.sub(r"<\1>", html)
    try:
        return LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    except SelectolaxError as error:  # any text is valid HTML, so the parser fails only for want of memory
        raise MemoryError from error


def landmarks_of(tree: LexborHTMLParser) -> Landmarks:
    """Each search of the tree takes a fifth as long as parsing it, so one search finds them all."""
    found: Landmarks = defaultdict(list)
    for node in {node.mem_id: node for node in tree.css(_LANDMARKS)}.values():  # it may match twice
        attributes = node.attributes
        if attributes.get("itemprop") == "datePublished":
            found["published"].append(node)
        found[_TAGS_OF_ROLES.get(attributes.get("role") or "") or node.tag or ""].append(node)
    return found


def remove_scripts(landmarks: Landmarks) -> None:
    for node in landmarks["script"] + landmarks["style"]:
        if (node.attributes.get("type") or "").startswith("math/tex"):
            node.replace_with(node.text())
        else:
            node.decompose()
