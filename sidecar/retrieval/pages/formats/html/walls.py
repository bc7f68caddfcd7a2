"""Tells a page from what a site sends in its place: a wall, or the empty shell of an app.

Both have little text. So has many a real page, which is why shortness alone never decides.
"""

import re
from collections.abc import Sequence

from msgspec import Struct
from selectolax.lexbor import LexborHTMLParser

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.html.metadata import Metadata

# In characters:
MAX_WALL = 4000
MAX_TERSE_WALL = 1500  # a longer one must show surer signs
MAX_SHELL = 200
MAX_PLACEHOLDER = 300
MIN_SENTENCE = 40

MAX_BARE_LINKS = 5  # a page with no more has none of its site's menus

_CHALLENGE = ", ".join(
    f'[{attribute}*="{name}" i]'
    for name in ("challenge", "captcha", "turnstile")
    for attribute in ("id", "class", "src", "action")
)
_MOUNTS = "#root, #app, #__next, #__nuxt, app-root, [data-reactroot], [ng-app]"
_SPINNERS = '[class*="spinner" i], [class*="loading" i], [class*="loader" i], [aria-busy="true"], [role="progressbar"]'
_WALL_TITLE = re.compile(
    r"(?:access (?:to this page has been )?denied|request (?:rejected|blocked)|(?:403 )?forbidden|just a moment"
    r"|attention required|pardon our interruption|(?:security|robot|bot) check|(?:human|bot) verification"
    r"|are you (?:a )?(?:human|robot)|client challenge|too many requests|cookie (?:consent|settings))\W*(?:[|:].*)?$"
    r"|before you continue"
)
_WALL_WORDS = re.compile(
    r"cookie|куки|\u00e7erez|(?:your?|manage) consent|before you continue|(?:accept|reject) all|your privacy"
    r"|(?:we and our|wir und unsere|nous et nos) part|einwillig|zustimm"
    r"|captcha|ad ?blocker|(?:are|re) (?:a )?human|not a (?:ro)?bot|checking your browser|security of your connection"
    r"|just a moment|access denied|unusual traffic|(?:subscribe|sign in|log in) to (?:continue|read)"
)
_PLACEHOLDER = re.compile(
    r"^\W*(?:loading|please wait|redirecting)\W*$|^(?:loading|please wait|redirecting to) .*(?:\.\.\.|…)$"
    r"|^redirecting to|^\w+ ?(?:\.\.\.|…)$"
    r"|(?:enable|turn on|requires?|without|aktivier|activ).{0,20}javascript|javascript.{0,30}(?:abled|required|aktiv)"
)


class Machinery(Struct, frozen=True):
    """What a page has besides its text."""

    has_script: bool
    has_challenge: bool  # an element is named as bot checks are, and it guards no form for a message
    has_password: bool
    is_bare: bool
    awaits_script: bool  # all that a browser would show outside the frame is a spinner, or an app's placeholder
    has_empty_mount: bool  # an empty element at the top, for an app to fill


def machinery_of(tree: LexborHTMLParser) -> Machinery:
    """This takes the tree apart."""
    has_script = tree.css_first('script:not([type="application/ld+json"])') is not None
    has_challenge = bool(tree.css_first(_CHALLENGE) and not tree.css_first('textarea:not([name*="captcha" i])'))
    is_bare = len(tree.css("a[href]")) <= MAX_BARE_LINKS
    has_password = tree.css_first('input[type="password"]') is not None
    tree.strip_tags(["script", "style"])
    has_empty_mount = any(not mount.text(strip=True) for mount in tree.css("body > div[id], body > div > div[id]")[:50])

    tree.strip_tags(["noscript", "nav", "header", "footer", "svg"])
    shown = tree.body.text(strip=True) if tree.body else ""
    is_label = len(shown) < MIN_SENTENCE and not re.search(r"\d", shown) and not tree.css_first("h1, h2")
    holders = tree.css(f"{_MOUNTS}, {_SPINNERS}")[:50] if is_label else []
    awaits_script = has_script and any(holder.text(strip=True) == shown for holder in holders)
    return Machinery(has_script, has_challenge, has_password, is_bare, awaits_script, has_empty_mount)


def is_short(blocks: Sequence[Block]) -> bool:
    """Whether there is so little that the page might be a wall or a shell. Neither has code or a table."""
    return all(block.kind not in ("code", "table") for block in blocks) and length_of(blocks) < MAX_WALL


def is_wall(blocks: Sequence[Block], machinery: Machinery, metadata: Metadata) -> bool:
    """A real page may have a login form, shun search engines or speak of cookies, but seldom two of these."""
    headings = [block.text.lower() for block in blocks if block.kind == "heading"]
    titles = [metadata.title.lower(), *headings[:1]]
    is_unlisted = not metadata.is_indexable and machinery.has_script
    if machinery.has_challenge and is_unlisted and machinery.is_bare:
        return True
    is_terse = length_of(blocks) < MAX_TERSE_WALL
    if is_terse and any(map(_WALL_TITLE.match, titles)) and (machinery.is_bare or machinery.has_challenge):
        return True
    if len(headings) > 2:
        return False

    wording = length_of([block for block in blocks if _WALL_WORDS.search(block.text.lower())])
    if is_terse and machinery.has_challenge and (wording or (machinery.is_bare and length_of(blocks) < MAX_SHELL / 2)):
        return True
    if machinery.has_password and blocks and not any(map(_states_a_fact, blocks)):
        return True
    is_their_subject = any(_WALL_WORDS.search(title) and not _WALL_TITLE.match(title) for title in titles)
    if is_their_subject and metadata.is_indexable:
        return False
    return 3 * wording > 2 * length_of(blocks) or (is_terse and is_unlisted and 3 * wording > length_of(blocks))


def is_shell(blocks: Sequence[Block], machinery: Machinery) -> bool:
    content = [block for block in blocks if not _is_placeholder(block)]
    if not content:
        return True
    if machinery.awaits_script:  # then the text is the frame's, or what <noscript> says
        return not any(len(block.text) > 2 * MIN_SENTENCE and "JavaScript" not in block.text for block in content)
    has_sentence = any(block.kind != "heading" and len(block.text) > MIN_SENTENCE for block in content)
    if not machinery.has_script or has_sentence or length_of(content) > MAX_SHELL:
        return False
    return machinery.has_empty_mount or len(content) < len(blocks)


def length_of(blocks: Sequence[Block]) -> int:
    return sum(len(block.text) for block in blocks)


def _is_placeholder(block: Block) -> bool:
    return len(block.text) < MAX_PLACEHOLDER and _PLACEHOLDER.search(block.text.lower()) is not None


def _states_a_fact(block: Block) -> bool:
    return len(block.text) > 2 * MIN_SENTENCE or re.search(r"\d", block.text) is not None
