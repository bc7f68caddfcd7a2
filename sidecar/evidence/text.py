"""Turns what providers send into one line of plain text.

A snippet may be HTML, Markdown or plain text about either, and nothing says which. So only what is surely markup
goes: `vector<int>`, `{**x,**y}` and "the <div> element" stay as they are.
"""

import html
import re
from html.entities import html5

_INLINE = "a|b|i|u|em|strong|mark|span|code|su[bp]|small|font"
_BLOCK = "p|br|hr|div|h[1-6]|[uo]l|li|t[dhr]|table|pre|img|script|style"
_TAG = re.compile(rf"<(?P<end>/)?(?P<name>{_INLINE}|(?P<block>{_BLOCK}))(?P<rest>(?: [\w-]+=[\"'\w/#][^<>]*| ?/)?)>")
_SURELY_TAGS = ("br", "em", "strong", "mark")  # even with no end tag: a snippet may be cut inside a highlight
_RAISED = re.compile(r"<(su[bp])(?: [^<>]*)?>((?:[^<]|<(?!/?su[bp]))*+)</\1>")
_ORDINAL = re.compile(r"st|nd|rd|th|e|er|re|ème|[ºª®™]")
_CODE = re.compile(r"(```.*?```|`[^`\n]+`)", re.DOTALL)
_ENTITY = re.compile(r"&(#\d{1,7};|#[xX][\da-fA-F]{1,6};|\w{2,10};)")
_LINK = re.compile(r"(?<![A-Za-z\d_\]])!?\[([^\[\]]*)\]\((?:https?:|/|#)(?:[^()]|\([^()]*\))*\)")
_BOLD = re.compile(r"(?<![\w*/)\]])\*\*(?=[^\s/.,])([^*]+)(?<=[^\s/,(\[{])\*\*(?![A-Za-z\d_*])")
_HEADING = re.compile(r"^(?:#{2,6} |# (?=.*\n\n))", re.MULTILINE)  # a lone # may open a comment
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str, limit: int) -> str:
    """Without HTML or Markdown, and at most `limit` characters long."""
    parts = _CODE.split(text[: limit * 2])
    closed = {tag["name"] for tag in _TAG.finditer(" ".join(parts[::2])) if tag["end"]}
    parts[::2] = (_without_markup(prose, closed) for prose in parts[::2])
    # Brave and Kagi highlight words and escape brackets inside backticks too.
    parts[1::2] = (_unescape(re.sub("</?strong>", "", code)) for code in parts[1::2])
    return clip(one_line("".join(parts)), limit)


def _without_markup(text: str, closed: set[str]) -> str:
    def drop(tag: re.Match[str]) -> str:
        if tag["rest"] or tag["name"] in closed or tag["name"] in _SURELY_TAGS:
            return " " if tag["block"] else ""
        return tag[0]

    if "<" in text:
        text = _TAG.sub(drop, _RAISED.sub(_mark_raised, text))
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    if "**" in text:
        text = _BOLD.sub(r"\1", text)
    if "# " in text:
        text = _HEADING.sub("", text)
    return _unescape(text)


def _mark_raised(match: re.Match[str]) -> str:
    before, after = match.string[max(0, match.start() - 1) : match.start()], match.string[match.end() : match.end() + 1]
    return raised(match[1], _TAG.sub("", match[2]).strip(), before, after)


def raised(tag: str, text: str, before: str, after: str) -> str:
    """Keeps the digits of 2<sup>31</sup> apart, as 2^31. H<sub>2</sub>O needs no mark."""
    if tag == "sub":
        if re.search("[-+\u2212].", text):
            return f"_({text})"
        return "_" * before.isdigit() + text + " " * after.isdigit()
    if not text or _ORDINAL.fullmatch(text):
        return text
    return f"^{text}" if text.lstrip("-\u2212").isalnum() and not after.isalnum() else f"^({text})"


def _unescape(text: str) -> str:
    """Whole entities only: `html.unescape` alone would read `&regs;` as ®s;."""
    return _ENTITY.sub(lambda m: html.unescape(m[0]) if m[1] in html5 or m[1][0] == "#" else m[0], text)


def one_line(text: str) -> str:
    if not text.isprintable():
        text = _UNPRINTABLE.sub("", text)
    return " ".join(text.split())


def clip(text: str, limit: int) -> str:
    """Cuts between words, where the text has any."""
    if len(text) <= limit:
        return text
    return text[: limit + 1].rpartition(" ")[0] or text[:limit]
