"""Turns what providers send into one line of plain text."""

import html
import re

# Only tags that are surely markup, so that `vector<int>` and `a < b` survive.
_INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|mark|span|code|su[bp]|small|font)(?: [^<>]*=[^<>=]*)?>")
_BLOCK_TAG = re.compile(
    r"</?(?:p|br|hr|div|h[1-6]|[uo]l|li|t[dhr]|table|pre|img|script|style)(?: [^<>]*=[^<>=]*| ?/)?>"
)
_ENTITY = re.compile(r"&#?\w{1,10};")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\((?:https?:|/|#)(?:[^()]|\([^()]*\))*\)")
_BOLD = re.compile(r"(?<!\w)\*\*(?=\S)([^*]+)(?<=\S)\*\*")
_HEADING = re.compile(r"^#{1,6} ", re.MULTILINE)
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str, limit: int) -> str:
    """Without HTML or Markdown, and at most `limit` characters long."""
    text = text[: limit * 2]
    if "<" in text:
        text = _BLOCK_TAG.sub(" ", _INLINE_TAG.sub("", text))
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    if "**" in text:
        text = _BOLD.sub(r"\1", text)
    if "# " in text:
        text = _HEADING.sub("", text)
    return clip(one_line(text), limit)


def one_line(text: str) -> str:
    if not text.isprintable():
        text = _UNPRINTABLE.sub("", text)
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    """Cuts between words, where the text has any."""
    if len(text) <= limit:
        return text
    return text[: limit + 1].rpartition(" ")[0] or text[:limit]
