"""Finds a document's title and main text. This runs in the worker processes, which alone import the parsers."""

import logging
import os
import re
import signal
import sys
import threading
import time
from io import BytesIO
from typing import Any, NamedTuple

from sidecar.retrieval.passages import SplitText, split
from sidecar.retrieval.text import raised

MAX_CHARACTERS = 1_000_000
MAX_TITLE = 300
MAX_MEMORY = 2**30
MAX_WALL = 4000  # characters
MAX_RAISED = 300  # more is a tag that was never closed

# What a site says in place of its page until the visitor consents, logs in or proves to be human.
_WALL = re.compile(
    r"cookie|consent|before you continue|(?:accept|reject) all|your privacy|javascript|captcha|ad ?blocker"
    r"|are (?:a )?human|not a robot|checking your browser|just a moment|access denied|unusual traffic"
    r"|(?:subscribe|sign in|log in) to (?:continue|read)|einwillig|zustimm|\u00e7erez"
)
_FOOTNOTE = re.compile(r"\s*\[[^\]]*\]\s*")


class Document(NamedTuple):
    kind: str  # html, pdf or text
    charset: str
    body: bytes


class Page(NamedTuple):
    title: str
    text: SplitText
    is_wall: bool


def extract(document: Document) -> Page:
    title, text = {"html": _read_html, "pdf": _read_pdf, "text": _read_text}[document.kind](document)
    text = text[:MAX_CHARACTERS]
    return Page(" ".join(title[:MAX_TITLE].split()), split(text), _is_wall(text))


def sounds_like_wall(text: str) -> bool:
    return _WALL.search(text.casefold()) is not None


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

    tree = HTMLTree.parse(_read_text(document)[1])
    _mark_raised_text(tree)
    return tree.title or "", extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)


def _mark_raised_text(tree: Any) -> None:
    """Plain text would join it to its neighbours, so that 2<sup>31</sup> became 231. Struck-out text is marked too."""
    for node in reversed(list(tree.document.query_selector_all("sup, sub, del, s"))):  # the innermost first
        text = node.text.strip()
        if len(text) > MAX_RAISED:
            continue
        if node.tag in ("del", "s"):
            text = f" ~~{text}~~ " if text else ""
        elif _FOOTNOTE.fullmatch(text) or node.query_selector("a[href^='#']"):
            text = ""
        else:
            before, after = (other.text if other else "" for other in (node.prev, node.next))
            text = raised(node.tag, text, before[-1:], after[:1])
        node.parent.replace_child(tree.create_text_node(text), node)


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
    return len(text) < MAX_WALL and 2 * sum(map(len, filter(sounds_like_wall, text.splitlines()))) > len(text)
