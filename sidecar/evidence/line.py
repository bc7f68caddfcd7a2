"""Gathers one block's words and links."""

import re
from functools import lru_cache
from urllib.parse import urljoin

from sidecar.evidence.document import Link

_BACKTICKS = re.compile("`+")
_PLAIN_PATH = re.compile(r"(/|(?:\.\./)*+)((?:[\w%-][\w%.-]*+/?)++)")


class Line:
    """Text comes in pieces, with the source's white space. A link is a range of those pieces."""

    def __init__(self, link: str = "") -> None:
        self.pieces: list[str] = []
        self._links: list[tuple[int, int, str]] = []
        self.link = link  # the URL of the link that is open
        self._link_start = 0

    def set_link(self, url: str) -> None:
        """Ends the open link. What follows belongs to `url`, or to no link if that is empty."""
        if self.link:
            self._links.append((self._link_start, len(self.pieces), self.link))
        self.link = url
        self._link_start = len(self.pieces)

    def text_from(self, start: int) -> str:
        return "".join(self.pieces[start:])

    def replace_from(self, start: int, text: str) -> None:
        """The number of pieces stays the same, so the links stay in place."""
        if count := len(self.pieces) - start:
            self.pieces[start:] = [text] + [""] * (count - 1)

    def end_with(self, sign: str) -> None:
        """Puts the sign right after the last word, if that is near."""
        for at in reversed(range(len(self.pieces))[-20:]):
            if self.pieces[at].strip():
                self.pieces[at] = self.pieces[at].rstrip() + sign
                return

    def finish(self) -> tuple[str, tuple[Link, ...]]:
        """The text with single spaces, and where the links stand in it."""
        if self.link:
            self.set_link(self.link)
        text = " ".join("".join(self.pieces).split())
        if not (text and self._links):
            return text, ()

        start, end, url = self._links[0]
        if start == 0 and end == len(self.pieces):  # as in every menu
            return text, (Link(0, len(text), url),)

        links = []
        position = 0
        done = 0
        for start, end, url in self._links:
            position, _ = _pass_over(self.pieces[done:start], text, position)
            position, length = _pass_over(self.pieces[start:end], text, position)
            if length:
                links.append(Link(position - length, position, url))
            done = end
        return text, tuple(links)


def _pass_over(pieces: list[str], text: str, position: int) -> tuple[int, int]:
    """Where these pieces end in the text, given that they come next after `position`, and their length there."""
    length = len(" ".join("".join(pieces).split()))
    if length and text[position] == " ":
        position += 1
    return position + length, length


def in_backticks(code: str) -> str:
    """Inline code as Markdown writes it. White space at its ends stays outside."""
    words = code.strip()
    if not words:
        return code
    before, _, after = code.partition(words)
    if "`" not in words:
        return f"{before}`{words}`{after}"
    fence = "`" * (max(map(len, _BACKTICKS.findall(words))) + 1)
    return f"{before}{fence} {words} {fence}{after}"


def link_target(href: str, base_url: str) -> str:
    """The absolute URL, or "" if the link does not lead to a web page."""
    address, mark, fragment = href.strip().partition("#")
    target = _absolute(address, base_url) if len(address) < 2000 else ""
    return target and target + mark + fragment


@lru_cache(maxsize=512)  # a manual links to the same few pages thousands of times
def _absolute(address: str, base_url: str) -> str:
    if address.startswith(("https://", "http://")) and address.isprintable():
        return address
    if (path := _PLAIN_PATH.fullmatch(address)) and (folder := _absolute(path[1] or "./", base_url)):
        return folder + path[2]  # `urljoin` would take ten times as long
    try:
        target = urljoin(base_url.partition("#")[0], address)
    except ValueError:
        return ""
    return target if target.lower().startswith(("https://", "http://")) else ""
