"""Tells a page from what a site sends in its place: a wall, or the empty shell of an app.

Both have little text. So has many a real page, which is why shortness alone never decides.
"""

import re
from collections.abc import Sequence

from msgspec import Struct
from selectolax.lexbor import LexborHTMLParser

from sidecar.evidence.document import Block

MAX_WALL = 1500  # characters
MAX_SHELL = 200

_GATE_NAMES = ("challenge", "captcha", "turnstile", "consent")
_GATE = ", ".join(
    ['input[type="password"]']
    + [f'[{attribute}*="{name}" i]' for name in _GATE_NAMES for attribute in ("id", "class", "src", "action")]
)
_WALL_WORDS = re.compile(
    r"cookie|куки|\u00e7erez|(?:your?|manage) consent|before you continue|(?:accept|reject) all|your privacy"
    r"|(?:we and our|wir und unsere|nous et nos) part|einwillig|zustimm"
    r"|captcha|ad ?blocker|(?:are|re) (?:a )?human|not a (?:ro)?bot|checking your browser|security of your connection"
    r"|just a moment|access denied|unusual traffic|(?:subscribe|sign in|log in) to (?:continue|read)"
)
_SHELL_WORDS = re.compile(
    r"^\W*(?:loading|please wait|redirecting)\b|^\w+ ?(?:\.\.\.|…)$"
    r"|(?:enable|turn on|requires?|without|aktivier|activ).{0,20}javascript|javascript.{0,30}(?:abled|required|aktiv)"
)


class Machinery(Struct, frozen=True):
    """What a page has besides its text."""

    has_script: bool
    has_gate: bool  # a password field, or an element that is named as challenges and consent forms are
    has_empty_mount: bool  # an empty element at the top, for an app to fill


def machinery_of(tree: LexborHTMLParser) -> Machinery:
    mounts = tree.css("body > div[id], body > div > div[id], app-root")
    return Machinery(
        has_script=tree.css_first('script:not([type="application/ld+json"])') is not None,
        has_gate=tree.css_first(_GATE) is not None,
        has_empty_mount=any(not mount.text(strip=True) for mount in mounts),
    )


def is_short(blocks: Sequence[Block]) -> bool:
    """Whether there is so little that the page might be a wall or a shell. Neither has code or a table."""
    return all(block.kind not in ("code", "table") for block in blocks) and _length(blocks) < MAX_WALL


def is_wall(blocks: Sequence[Block], machinery: Machinery, is_indexable: bool) -> bool:
    """A real page may have a login form, shun search engines or speak of cookies, but seldom two of these."""
    wording = _length([block for block in blocks if _WALL_WORDS.search(block.text.lower())])
    is_mostly_wording = 2 * wording > _length(blocks)
    has_sections = sum(block.kind == "heading" for block in blocks) > 2
    signs = [machinery.has_gate, not is_indexable and machinery.has_script, wording > 0]
    return not has_sections and (is_mostly_wording or sum(signs) >= 2)


def is_shell(blocks: Sequence[Block], machinery: Machinery) -> bool:
    content = [block for block in blocks if not is_placeholder(block)]
    if not content:
        return True
    has_sentence = any(block.kind != "heading" and len(block.text) > 40 for block in content)
    if not machinery.has_script or has_sentence or _length(content) > MAX_SHELL:
        return False
    return machinery.has_empty_mount or len(content) < len(blocks)


def is_placeholder(block: Block) -> bool:
    return len(block.text) < MAX_SHELL and _SHELL_WORDS.search(block.text.lower()) is not None


def _length(blocks: Sequence[Block]) -> int:
    return sum(len(block.text) for block in blocks)
