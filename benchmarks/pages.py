"""The stand-in's result pages. As on real sites, most of a page is script and menus, and a tenth is its article."""

import random
from functools import cache

FACT = b"the harbourmaster expects a spring tide"
SYLLABLES = ["ba", "ren", "to", "mi", "sal", "ku", "dor", "ve", "lin", "o", "stra", "pe", "gan", "ish", "u"]
COMMON_WORDS = ["the", "of", "and", "a", "in", "to", "is", "that", "tides", "water"]
# Each file's opening, what it repeats, and its size in MB.
UNREADABLE = {
    "binary": (b"", b"\1\2\3\4", 8),
    "damaged PDF": (b"%PDF-1.4\n", b"\1\2\3\4", 2),
    "oversized": (b"", b"<p>Tide ", 11),
    "only a script": (b"<script>", b"run();", 1),
}


@cache
def unreadable(kind):
    opening, piece, megabytes = UNREADABLE[kind]
    return opening + piece * (megabytes * 2**20 // len(piece))


def page(kb, site, search):
    """One sentence in the middle of the article answers this search, and no snippet has it."""
    before, after = _halves(kb, site)
    return b"%b<p>For tides %b, %b at pier %b.</p>%b" % (before, search.encode(), FACT, site.encode(), after)


def words(dice, count):
    rare = ("".join(dice.choices(SYLLABLES, k=dice.randint(1, 4))) for _ in range(count))
    return " ".join(dice.choice([word, word, dice.choice(COMMON_WORDS)]) for word in rare)


@cache
def _halves(kb, site):
    dice, size = random.Random(site), kb * 1000

    def fill(share, make):
        pieces, length = [], 0
        while length < size * share:
            pieces.append(make())
            length += len(pieces[-1])
        return "".join(pieces)

    def paragraph():
        return f"<p>{' '.join(f'{words(dice, dice.randint(8, 24)).capitalize()}.' for _ in range(4))}</p>\n"

    def link():
        anchor = f'<a href="/{words(dice, 1)}"><span>{words(dice, 3)}</span></a>'
        return f'<li class="menu-item"><div class="card">{anchor}</div></li>'

    script = fill(0.5, lambda: f'window.state.push({{"id": {dice.randrange(10**9)}, "label": "{words(dice, 4)}"}});')
    before = f'<!doctype html><html lang="en"><head><title>Tide table</title><script>{script}</script></head><body>'
    before += f"<nav><ul>{fill(0.2, link)}</ul></nav><main><article>{fill(0.05, paragraph)}"
    after = f"{fill(0.05, paragraph)}</article></main><footer><ul>{fill(0.2, link)}</ul></footer></body></html>"
    return before.encode(), after.encode()
