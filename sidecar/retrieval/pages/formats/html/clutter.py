"""Drops what surrounds a page's content.

A ranker follows, so keeping content matters more than dropping clutter. Hence no rule trusts a name or a tag alone:
each also looks at what the element holds. `evals/wcxb.py` measures what each rule earns.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate, groupby
from operator import mul

from selectolax.lexbor import LexborNode

from sidecar.evidence.document import Block
from sidecar.retrieval.pages.formats.html.blocks import Region
from sidecar.retrieval.pages.formats.html.tree import Landmarks
from sidecar.retrieval.pages.formats.limits import size_of

# In characters:
MIN_PROSE = 80  # of a block that reads as a sentence
MAX_LABEL = 100  # a longer link is content that happens to be linked
MIN_ARTICLE = 2000  # of prose
MIN_COMMENTED_ARTICLE = 4000  # a shorter text may be a forum's question, and the comments its answers

# As shares of the page's text:
SURE_MAIN = 0.75  # a <main> that holds this much is read alone
MAX_NAMED_CLUTTER = 0.15
MAX_FORM = 0.2
MAX_LINK_LIST = 0.3
MAX_FILTERS = 0.4
MAX_NOSCRIPT = 0.1  # a longer one is the page itself, for those who run no scripts
MIN_ARTICLE_PROSE = 0.25  # a page with less is a shop's shelf or an index, whose links and short lines are its content

# As shares of the page's prose:
MAIN_PROSE = 0.3  # a <main> with less is not believed
ARTICLE_PROSE = 0.6  # the smallest element that holds this much is the article
MAX_MARGIN = 0.15  # what may stand before the title

LINK_LIST = 0.02  # an element is a list of links if lines that are only a link make this share of its text
MIN_LINKS = 3
FEW_LINKS = 0.2  # the same share, where it has fewer links than that
LONE_LINK = 0.7  # a line is only a link if links make this share of it
MIN_FILTERS = 5  # lines
MAX_MENUS = 50  # menus or dialogs that are looked at one by one

_FRAME_TAGS = ("nav", "footer", "dialog")
_FRAME_ROLES = ("navigation", "contentinfo", "dialog", "alertdialog", "menu", "search", "listbox")
# These words in a class or an id name clutter.
_CLUTTER_WORDS = frozenset(
    ("avatar", "bio", "consent", "cookie", "newsletter", "reactions", "signup", "subscribe", "toolbar")
)
# These may also name content, such as a restaurant's menu, so they count only for a list of links.
_LINK_LIST_WORDS = frozenset(
    """facet facets filter filters flyout footer menu modal nav navigation popup recommendations related share sidebar
    social submenu""".split()  # noqa: SIM905
)
_FILTER_WORDS = frozenset(("facet", "facets", "filter", "filters"))
_COMMENT_WORDS = frozenset(("comment", "comments", "commentlist"))
_KNOWN_WORDS = _CLUTTER_WORDS | _LINK_LIST_WORDS | _COMMENT_WORDS
_DIGIT = re.compile(r"\d")
_NAME_IN_CODE = re.compile(r"`|^(?=\S+$).*(?:\w_\w|[a-z][A-Z].*[a-z][A-Z]|\(\))")
_ADDRESS = re.compile(r"https?://|www\.|[\w-]++(?:\.[\w-]++)++/")
_WORD = re.compile("[A-Z]?[a-z]+")
_PROMOTION = re.compile(
    r"(?:related|similar|recommended|popular|recent|latest|trending|more) (?:\w+ )?"
    r"(?:posts|articles|products|stories|reads|content|news|threads|topics|items|blogs?|recipes)$"
    r"|you (?:may|might) (?:also|like)|more like this|recently viewed|(?:customers|people) also|frequently bought"
    r"|leave a (?:reply|comment)|about the author|read next|keep reading|share this"
)


class Totals:
    """The sum of one measure over the blocks that are still kept, for any region at once."""

    def __init__(self, measures: Iterable[int], kept: list[bool]) -> None:
        self.before: list[int] = [0, *accumulate(map(mul, measures, kept))]
        self.whole = self.before[-1]

    def within(self, region: Region) -> int:
        return self.before[region.end] - self.before[region.start]


class Page:
    """A page's blocks, some measures of each in characters, and which of them are still kept."""

    def __init__(self, blocks: list[Block], regions: list[Region]) -> None:
        self.blocks = blocks
        self.regions = regions
        self.kept = [True] * len(blocks)
        self.sizes = list(map(size_of, blocks))
        self.unlinked = list(map(_unlinked_size, blocks, self.sizes))
        self.prose = list(map(_prose_size, blocks, self.unlinked))
        self.lone_links = list(map(_lone_link_size, blocks, self.sizes, self.unlinked))
        self.facts = list(map(_fact_size, blocks, self.sizes, self.lone_links))
        self._titles = [at for at, block in enumerate(blocks) if block.level == 1 and block.kind == "heading"]
        self._names = [(region, words) for region in regions if region.attributes and (words := self._words_of(region))]

    def totals(self, measures: list[int]) -> Totals:
        return Totals(measures, self.kept)

    def title_index(self) -> int:
        """Where the first top heading is, or -1."""
        return next((at for at in self._titles if self.kept[at]), -1)

    def named(self, words: frozenset[str]) -> list[Region]:
        """A word of the title names the page's subject, be that a cookie or a modal."""
        title = self.title_index()
        subject = self.blocks[title].text.lower() if title >= 0 else ""
        words = frozenset(word for word in words if word not in subject)
        return [region for region, names in self._names if not words.isdisjoint(names)]

    def link_lists(self, regions: list[Region]) -> list[Region]:
        """A box with a warning or with ingredients may have a link too, but has more to say than to link."""
        if not regions:
            return []
        sizes, links, facts = self.totals(self.sizes), self.totals(self.lone_links), self.totals(self.facts)
        count = self.totals([size > 0 for size in self.lone_links])
        return [
            region
            for region in regions
            if links.within(region) > max(LINK_LIST * sizes.within(region), facts.within(region))
            and (count.within(region) >= MIN_LINKS or links.within(region) > FEW_LINKS * sizes.within(region))
        ]

    def drop(self, spans: Iterable[range]) -> None:
        """Clutter has no code and no table of data, so those stay wherever they stand."""
        done = 0  # elements nest, and each block is looked at once
        for span in sorted(spans, key=lambda span: span.start):
            for at in range(max(span.start, done), span.stop):
                block = self.blocks[at]
                if block.kind != "code" and not block.header_rows:
                    self.kept[at] = False
            done = max(done, span.stop)

    def drop_small(self, regions: list[Region], share: float) -> None:
        """Drops each region that holds at most this share of the text, and not the title."""
        if regions:
            sizes, title = self.totals(self.sizes), self.title_index()
            small = (region.span for region in regions if sizes.within(region) <= share * sizes.whole)
            self.drop(span for span in small if title not in span)

    def _words_of(self, region: Region) -> frozenset[str]:
        names = region.attributes.get("class") or ""
        # A manual makes a section's id from its heading, which may well be "Cookie objects".
        if "id" in region.attributes and self.blocks[region.start].kind not in ("heading", "term"):
            names = f"{names} {region.attributes['id']}"
        return _known_words_in(names)


def element_to_read(body: LexborNode | None, landmarks: Landmarks) -> LexborNode | None:
    """Leaves out plain menus and what is outside a sure <main>, which saves walking through them."""
    for menu in landmarks["nav"][:MAX_MENUS]:
        if not menu.css_first("h1, pre") and len(menu.text(strip=True)) < MIN_PROSE / 2 * len(menu.css("a")):
            menu.decompose(recursive=False)
    for main in landmarks["main"][:1]:
        if (1 - SURE_MAIN) * len(main.text(strip=True)) > SURE_MAIN * _length_around(main):
            return main
    return body


def find_content(blocks: list[Block], regions: list[Region]) -> list[bool]:
    """Which blocks to keep."""
    page = Page(blocks, regions)
    for rule in RULES:
        rule(page)
    return page.kept if any(page.kept) else [True] * len(blocks)


def drop_the_frame(page: Page) -> None:
    """Navigation, footers and dialogs, unless one was left open and so holds the page."""
    unlinked = page.totals(page.unlinked)
    frame = [r for r in page.regions if r.tag in _FRAME_TAGS or r.attributes.get("role") in _FRAME_ROLES]
    # The footer of an article or a quotation holds its notes or its author.
    ends = {region.end for region in page.regions if region.tag in ("article", "blockquote", "figure")}
    own_footers = [region for region in frame if region.tag == "footer" and region.end in ends]
    frame = [region for region in frame if region.tag != "footer" or region.end not in ends]
    frame += page.link_lists(own_footers)
    page.drop(region.span for region in frame if 2 * unlinked.within(region) <= unlinked.whole)

    # A dialog about cookies can be longer than the page that it covers.
    prose, title = page.totals(page.prose), page.title_index()
    consents = [r.span for r in page.named(frozenset(["consent"])) if prose.within(r) < prose.whole and r.start > title]
    dialogs = [region.start for region in frame if region.attributes.get("role") in ("dialog", "alertdialog")]
    page.drop(span for span in consents[-MAX_MENUS:] if any(start in span for start in dialogs[-MAX_MENUS:]))


def drop_notices_about_scripts(page: Page) -> None:
    notices = [region for region in page.regions if region.tag == "noscript"]
    page.drop_small([region for region in notices if len(region.span) <= 2], MAX_NOSCRIPT)


def drop_named_clutter(page: Page) -> None:
    page.drop_small(page.named(_CLUTTER_WORDS), MAX_NAMED_CLUTTER)


def drop_what_is_outside_main(page: Page) -> None:
    """A page that is streamed may send its text after <main>, for a script to move there."""
    prose = page.totals(page.prose)
    mains = [region for region in page.regions if region.tag == "main" or region.attributes.get("role") == "main"]
    main = max(mains, key=prose.within, default=None)
    if main and prose.within(main) > MAIN_PROSE * prose.whole:
        page.kept = [is_kept and main.start <= at < main.end for at, is_kept in enumerate(page.kept)]


def drop_named_link_lists(page: Page) -> None:
    asides = [r for r in page.regions if r.tag == "aside" or r.attributes.get("role") == "complementary"]
    page.drop_small(page.link_lists(page.named(_LINK_LIST_WORDS) + asides), MAX_LINK_LIST)


def drop_forms(page: Page) -> None:
    """Those that are only labels. A shop puts its price in a form, and some forums each post."""
    forms = [region for region in page.regions if region.tag in ("form", "fieldset")]
    if forms:
        figures = page.totals([_DIGIT.search(block.text) is not None for block in page.blocks])
        sizes, prose = page.totals(page.sizes), page.totals(page.prose)
        labels = [form for form in forms if not figures.within(form) and 2 * prose.within(form) < sizes.within(form)]
        page.drop_small(labels, MAX_FORM)


def drop_filters(page: Page) -> None:
    """A shop's lists of sizes and colours to choose from. They have no sentence, unlike a manual's page on filters."""
    if filters := [region for region in page.named(_FILTER_WORDS) if len(region.span) >= MIN_FILTERS]:
        prose = page.totals(page.prose)
        page.drop_small([region for region in filters if not prose.within(region)], MAX_FILTERS)


def drop_comments(page: Page) -> None:
    """Those under a long article."""
    comments = [region for region in page.named(_COMMENT_WORDS) if any(page.prose[region.start : region.end])]
    start = min((region.start for region in comments), default=0)
    # A question may be long because of its logs, and its answers are the comments.
    article = sum(size for size, block in zip(page.prose[:start], page.blocks, strict=False) if block.kind != "code")
    if article >= MIN_COMMENTED_ARTICLE:
        page.drop(region.span for region in comments)


def drop_what_precedes_the_title(page: Page) -> None:
    """Only its short lines, since a warning may stand there."""
    title, prose = page.title_index(), page.totals(page.prose)
    if title > 0 and prose.before[title] <= MAX_MARGIN * prose.whole:
        page.drop(range(at, at + 1) for at in range(title) if not page.prose[at])


def drop_promotions(page: Page) -> None:
    """Elements that open with a heading such as "Related posts"."""
    starts = {at for at, block in enumerate(page.blocks) if block.kind == "heading" and _is_promotion(block.text)}
    page.drop_small([region for region in page.regions if region.start in starts], MAX_LINK_LIST)


def drop_link_lists_after_the_article(page: Page) -> None:
    prose = page.totals(page.prose)
    if prose.whole < max(MIN_ARTICLE, MIN_ARTICLE_PROSE * page.totals(page.sizes).whole):
        return
    articles = (r for r in page.regions if prose.within(r) >= ARTICLE_PROSE * prose.whole and len(r.span) > 2)
    if article := next(articles, None):
        after = [region for region in page.regions if region.start >= article.end]
        page.drop_small(page.link_lists(after), MAX_LINK_LIST)


def drop_copies(page: Page) -> None:
    """An element that repeats what stands right before it, as one for phones repeats one for wide screens."""
    texts = [(block.text, block.rows) for block in page.blocks]
    copies = []
    for region in page.regions:
        start, end = region.start, region.end
        original = 2 * start - end
        is_copy = original >= 0 and texts[original] == texts[start] and texts[original:start] == texts[start:end]
        # A short one may be a value that two columns share.
        if is_copy and all(page.kept[original:start]) and sum(page.sizes[start:end]) > MIN_PROSE:
            copies.append(region.span)
    page.drop(copies)


def drop_lone_links(page: Page) -> None:
    """Lines that are only a link, unless they are much of the page, or a colon announces them."""
    if page.totals(page.lone_links).whole >= MAX_LINK_LIST * page.totals(page.sizes).whole:
        return
    is_lone = [size > 0 and _is_navigation(block) for block, size in zip(page.blocks, page.lone_links, strict=True)]
    runs = [list(run) for lone, run in groupby(range(len(is_lone)), is_lone.__getitem__) if lone]
    page.drop(range(run[0], run[-1] + 1) for run in runs if not page.blocks[run[0] - 1].text.endswith(":"))


RULES: list[Callable[[Page], None]] = [
    drop_the_frame,
    drop_notices_about_scripts,
    drop_named_clutter,
    drop_what_is_outside_main,
    drop_named_link_lists,
    drop_forms,
    drop_filters,
    drop_comments,
    drop_what_precedes_the_title,
    drop_promotions,
    drop_link_lists_after_the_article,
    drop_copies,
    drop_lone_links,
]


def _length_around(node: LexborNode) -> int:
    length = 0
    while (parent := node.parent) is not None and node.tag not in ("body", "html"):
        others = (child for child in parent.iter(include_text=True) if child.mem_id != node.mem_id)
        length += sum(len(child.text(strip=True)) for child in others)
        node = parent
    return length


def _unlinked_size(block: Block, size: int) -> int:
    linked = sum(link.end - link.start for link in block.links) if block.links else 0
    return size - linked if linked < MAX_LABEL else size


def _prose_size(block: Block, unlinked: int) -> int:
    return unlinked if unlinked >= MIN_PROSE or block.kind in ("code", "table") else 0


def _lone_link_size(block: Block, size: int, unlinked: int) -> int:
    """A term, a name in code or "2 cups of flour" is often linked, and is content all the same."""
    if size - unlinked <= LONE_LINK * size or block.kind == "term" or _NAME_IN_CODE.search(block.text):
        return 0
    return 0 if _DIGIT.search(block.text, 0, block.links[0].start) else size


def _fact_size(block: Block, size: int, lone_link: int) -> int:
    return size if block.kind == "item" and not lone_link and _DIGIT.search(block.text) else 0


def _is_navigation(link: Block) -> bool:
    """No menu spells out an address, as a forum's reply does. And a model may want to open a file that is offered."""
    is_file = link.links[0].url.endswith((".pdf", ".docx", ".pptx", ".xlsx", ".csv"))
    return link.kind != "heading" and not is_file and not _ADDRESS.match(link.text)


def _is_promotion(heading: str) -> bool:
    return _PROMOTION.match(heading.lower().rstrip(":")) is not None


@lru_cache(maxsize=1024)
def _known_words_in(names: str) -> frozenset[str]:
    """Of the words of "site-footer" or "shareButtons", those that a rule looks for."""
    return _KNOWN_WORDS.intersection(map(str.lower, _WORD.findall(names)))
