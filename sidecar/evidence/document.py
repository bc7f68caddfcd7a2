"""A page as typed blocks. Every format is read into this, and so is a provider's snippet."""

from typing import Literal

from msgspec import Struct

BlockKind = Literal["heading", "term", "paragraph", "item", "code", "table"]


class Link(Struct, frozen=True, gc=False):
    start: int  # the link's words are `text[start:end]` of its block
    end: int
    url: str  # absolute, with its path and query as the page spells them


class Block(Struct, frozen=True, gc=False):
    """The page's own words. They are made safe for a prompt only when they are written out."""

    kind: BlockKind
    text: str = ""  # code keeps its lines and spacing; inline code stands in backticks
    level: int = 0  # 1 to 6 for a heading; the depth of a term or an item, from 1
    term_depth: int = 0  # how many terms' definitions it stands in
    marker: str = ""  # an item's "-" or "3."; a quoted paragraph is an item with ">"
    language: str = ""  # of code
    rows: tuple[tuple[str, ...], ...] = ()  # a table's cells, with spanned ones repeated
    header_rows: int = 0  # how many of the rows name the columns
    anchors: tuple[str, ...] = ()  # the URL fragments that lead here
    links: tuple[Link, ...] = ()


class Document(Struct, frozen=True):
    title: str = ""
    date: str | None = None  # YYYY-MM-DD
    blocks: tuple[Block, ...] = ()
    is_cut: bool = False  # the file goes on, past the size that we read
    is_shell: bool = False  # scripts would fill the page, and these blocks are only what it says about itself
