"""Finds a document's title and main text. This runs in the worker processes, which alone import the parsers."""

import logging
import os
import re
import signal
import sys
import threading
import time
from functools import partial
from html import escape, unescape
from io import BytesIO

from msgspec import Struct

from sidecar.evidence.passages import SplitText, split
from sidecar.evidence.text import raised

MAX_CHARACTERS = 1_000_000
MAX_TITLE = 300
MAX_MEMORY = 2**30
MAX_WALL = 4000  # characters

# What a site says in place of its page until the visitor consents, logs in or proves to be human.
_WALL = re.compile(
    r"cookie|куки|\u00e7erez|(?:your?|manage) consent|before you continue|(?:accept|reject) all|your privacy"
    r"|(?:we and our|wir und unsere|nous et nos) part|einwillig|zustimm"
    r"|(?:enable|turn on|requires?|aktivier|activ).{0,20}javascript|javascript (?:is|must) .{0,20}(?:abled|required)"
    r"|captcha|ad ?blocker|are (?:a )?human|not a robot|checking your browser|security of your connection"
    r"|just a moment|access denied|unusual traffic|(?:subscribe|sign in|log in) to (?:continue|read)"
)
_WALL_TOPIC = re.compile(r"cookie|consent|privacy|javascript|captcha|ad ?block|access denied|einwillig|\u00e7erez")
_UNREAD = re.compile(r"<(?:!--(?!-?>)|(script|style|nav)(?=[\s>]))")
_INLINE = re.compile(r"(?is)<(su[bp]|del|s|strike)(?:\s[^<>]*)?>(.{0,600}?)</\1>")
_MATH = re.compile(r"<m(sup|sub|frac)\b[^<>]*>\s*<(\w+)[^<>]*>(?:[^<]|<(?!/?\2\b)){0,600}+</\2>")
_MATH_SIGNS = {"sup": "^", "sub": "_", "frac": "/"}
_FOOTNOTE = re.compile(r"\[[^\]]*\]")
_ANCHOR = re.compile(r"href=[\"']?#")
_LIST = re.compile(r"<(/)?(?:ul|UL)(?=[\s>])")
_LINK = re.compile(r"(?is)<a\s.*?(?:</a>|\Z)")
_TAG = re.compile(r"<[^<>]*>")


class Document(Struct, frozen=True):
    kind: str  # html, pdf or text
    charset: str
    body: bytes


class Page(Struct, frozen=True):
    title: str
    text: SplitText
    is_wall: bool


def extract(document: Document) -> Page:
    title, text = {"html": _read_html, "pdf": _read_pdf, "text": _read_text}[document.kind](document)
    text = text[:MAX_CHARACTERS]
    return Page(" ".join(title[:MAX_TITLE].split()), split(text), _is_wall(text))


def is_about_walls(title: str) -> bool:
    """A page about cookies reads like a consent wall, and is none."""
    return _WALL_TOPIC.search(title.casefold()) is not None


def prepare_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sidecar, which then ends its workers
    logging.disable()  # pypdf's warnings quote the document
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    extract(Document("html", "", b"<p>"))  # imports the parser


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


def _read_html(document: Document) -> tuple[str, str]:
    from resiliparse.extract.html2text import extract_plain_text
    from resiliparse.parse.html import HTMLTree

    # The markup is edited as text, because walking Resiliparse's node lists takes seconds on a long article.
    html = _keep_lists(_INLINE.sub(_mark_inline, _empty_unread(_read_text(document)[1])))
    if "</math>" in html:
        html = _MATH.sub(lambda match: match[0] + _MATH_SIGNS[match[1]], html)
    tree = HTMLTree.parse(html)
    read = partial(extract_plain_text, tree, list_bullets=False, alt_texts=False)
    # A wrapper with a class such as "nav-open" makes the whole page look like a menu.
    return tree.title or "", read(main_content=True) or read(skip_elements=["nav", "header", "footer"])


def _empty_unread(html: str) -> str:
    """Scripts, styles, menus and comments are most of a page. Emptying them first halves the work."""
    kept: list[str] = []
    done = 0
    while (tag := _UNREAD.search(html, done)) and (end := html.find(f"</{tag[1]}" if tag[1] else "-->", tag.end())) > 0:
        kept += html[done : tag.end()], ">" if tag[1] else ""
        done = end
    return "".join(kept) + html[done:]


def _mark_inline(match: re.Match[str]) -> str:
    """Plain text would join raised or struck-out text to its neighbours, so that 2<sup>31</sup> became 231."""
    tag, text = match[1].lower(), _TAG.sub("", match[2]).strip()
    if tag in ("del", "s", "strike"):
        return f" ~~{text}~~ " if text else ""
    if _FOOTNOTE.fullmatch(unescape(text)) or _ANCHOR.search(match[2]):
        return ""
    before = _TAG.sub("", match.string[max(0, match.start() - 20) : match.start()])[-1:]
    return escape(raised(tag, unescape(text), before, match.string[match.end() : match.end() + 1]), quote=False)


def _keep_lists(html: str) -> str:
    """Resiliparse takes a <ul> for a menu if it is near the top or has a few links. It keeps an <ol>."""
    open_lists: list[str] = []

    def rename(tag: re.Match[str]) -> str:
        if tag[1]:
            return "</" + (open_lists.pop() if open_lists else "ul")
        opening = html[tag.start() : tag.start() + 2000].partition("</ul")[0].rpartition(">")[0] + ">"
        everything, unlinked = (len("".join(_TAG.sub("", part).split())) for part in (opening, _LINK.sub("", opening)))
        open_lists.append("ol" if 2 * unlinked > everything else "ul")
        return "<" + open_lists[-1]

    return _LIST.sub(rename, html)


def _read_pdf(document: Document) -> tuple[str, str]:
    from pypdf import PdfReader

    pdf = PdfReader(BytesIO(document.body))
    title = pdf.metadata.title if pdf.metadata else None
    # A PDF breaks its lines in the middle of sentences.
    return str(title or ""), "\n".join(page.extract_text().replace("\n", " ") for page in pdf.pages)


def _read_text(document: Document) -> tuple[str, str]:
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

    declared = map_encoding_to_html5(document.charset, fallback_utf8=False)
    return "", bytes_to_str(document.body, declared or detect_encoding(document.body, from_html_meta=True) or "utf-8")


def _is_wall(text: str) -> bool:
    """Whether a short text is mostly such lines."""
    return len(text) < MAX_WALL and 2 * sum(map(len, filter(_WALL.search, text.lower().splitlines()))) > len(text)
