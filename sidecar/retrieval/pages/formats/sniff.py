"""Tells a file's format. As in a browser, the first bytes decide where the header is missing, vague or wrong."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from pathlib import PurePosixPath
from typing import Literal

from sidecar.retrieval.pages.formats.errors import Unreadable

Format = Literal["html", "markdown", "text", "csv", "pdf", "office"]

ZIP = b"PK\x03\x04"
OLE = b"\xd0\xcf\x11\xe0"  # how Office files began until 2007, and how encrypted ones still do

_WHOLE_PAGE = re.compile(rb"(?is)(?:<(?:\?|!--).*?>\s*)*+<(?:!doctype html|html|head|body)\b")
_PART_OF_A_PAGE = re.compile(rb"(?is)(?:<(?:\?|!--).*?>\s*)*+<(?:title|script|div|article|main|h1|p)\b")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x1a\x1c-\x1f]")  # about a tenth of any compressed file


def format_of(body: bytes, content_type: str, url: str) -> Format:
    opening = body[:1024].removeprefix(BOM_UTF8).lstrip()
    if opening.startswith(b"%PDF-"):
        return "pdf"
    if opening.startswith((ZIP, OLE)):
        return "office"
    if _is_binary(opening):
        if "pdf" in content_type:
            return "pdf"
        raise Unreadable("unsupported")

    if "html" in content_type:
        return "html"
    # A browser shows the source of HTML that is sent as plain text, and so do we.
    if content_type != "text/plain" and _WHOLE_PAGE.match(opening):
        return "html"
    extension = extension_of(url)
    if "markdown" in content_type or extension in ("md", "markdown", "mdx"):
        return "markdown"
    if not content_type.startswith("text/") and _PART_OF_A_PAGE.match(opening):
        return "html"
    if content_type in ("text/csv", "text/tab-separated-values") or extension in ("csv", "tsv"):
        return "csv"
    return "pdf" if "pdf" in content_type else "text"


def extension_of(url: str) -> str:
    address = re.split("[?#]", url, maxsplit=1)[0]
    path = address.partition("://")[2].partition("/")[2]
    return PurePosixPath(path).suffix.removeprefix(".").lower()


def _is_binary(opening: bytes) -> bool:
    if opening.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return False
    # One zero byte in a row may be half of a UTF-16 character.
    odd_bytes = len(_CONTROL.findall(opening)) + opening.count(b"\0\0")
    return odd_bytes > len(opening) / 20
