"""Cuts a document into passages, the units that are ranked and handed over.

A passage never crosses a heading or a term. Short blocks share one. A long block is cut into pieces: prose between
sentences, code between lines, and a table between rows. Pieces that are handed over together are joined again.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence.document import Block, Document, Link
from sidecar.evidence.text import clip

# In characters. Only a long sentence makes a piece of prose longer than the usual.
MIN_PASSAGE, USUAL_PASSAGE, MAX_PASSAGE = 60, 260, 400
CODE_PIECE = 500
MAX_LINE = 1500  # a longer line of code or row of a table is cut, or it could never be handed over
MAX_HEADING = 600
MAX_OUTER_HEADING = 60  # of those above a passage's own
MAX_DEPTH = 8

# A full stop after one of these ends no sentence. The first two are an initial and a title such as "Dr."
ABBREVIATIONS = (
    "[A-Z]",
    "[A-Z][a-z]",
    r"[a-z]\.[a-z]",
    "Mrs|Inc|Ltd|Gen|Gov|Sen|Rep|Rev|Col|Sgt|Fig|Vol|Jan|Feb|Aug|Sep|Oct|Nov|Dec|bzw",
    "Prof|Corp|Capt|Sept",
)  # each entry has one length, as a lookbehind needs
_NO_ABBREVIATION = "".join(rf"(?<!\b(?:{words})\.)" for words in ABBREVIATIONS)
_SENTENCE_END = (
    r"[.!?\n\u061f\u06d4\u0964\u3002\uff01\uff1f]"
    rf"(?:(?<=[\n\u3002\uff01\uff1f])|{_NO_ABBREVIATION}[\"\u201d\u2019)]?(?=\s))"
)
_SENTENCE = re.compile(rf"(?s).+?(?:{_SENTENCE_END}|\Z)")
_PROSE_PIECE = re.compile(
    rf"""(?sx) . (?:
        .{{0,{USUAL_PASSAGE}}}+ \Z                               # the rest of the text
      | .{{{MIN_PASSAGE},{USUAL_PASSAGE}}} {_SENTENCE_END}       # as many sentences as fit
      | .{{{USUAL_PASSAGE},{MAX_PASSAGE - 3}}}? (?:{_SENTENCE_END}|\Z)  # a long one
      | .{{{MIN_PASSAGE},{MAX_PASSAGE - 2}}} [\s\uff0c]          # a longer one, cut at a space
      | .{{{MAX_PASSAGE - 1}}}
    )"""
)
_CODE_PIECE = re.compile(
    rf"""(?x)
        (?s: .{{1,{CODE_PIECE}}}+ ) \Z        # the rest of the block
      | (?s: .{{1,{CODE_PIECE}}} ) \n         # as many lines as fit
      | \n? .{{1,{MAX_LINE}}}+ (?: \n | \Z )  # a long one
      | (?s: .{{1,{CODE_PIECE}}} )            # a piece of a longer one
    """
)


class Passage(Struct, frozen=True, array_like=True):
    id: int  # its place in the page, from 0. A snippet's are negative
    source: int  # in findings the index of its result, in evidence its source's number
    headings: tuple[str, ...]  # the headings and terms that it stands under, outermost first
    blocks: tuple[Block, ...]
    opens_section: bool = True  # nothing stands between its heading and it
    continues_block: bool = False  # its first block is a later piece of the previous passage's last
    ends_page: bool = False
    is_cut: bool = False  # only its opening fitted
    heading_url: str = ""  # where its own heading is a link, as in a list of articles

    def follows(self, other: "Passage") -> bool:
        """Whether nothing is left out between the two."""
        return self.id == other.id + 1 and not other.is_cut

    @property
    def text(self) -> str:
        """Its words, with no markup."""
        return "\n".join(map(block_text, self.blocks))


class Section(Struct):
    headings: tuple[str, ...]
    blocks: list[Block]
    anchors: tuple[str, ...] = ()
    heading_url: str = ""


class _Heading(Struct, frozen=True):
    depth: int  # a term is deeper than any heading
    text: str


def block_text(block: Block) -> str:
    return "\n".join(map(" ".join, block.rows)) if block.rows else block.text


def sentences(text: str) -> list[str]:
    """Each with the white space before it, so that joining them gives the text back."""
    return _SENTENCE.findall(text)


def first_sentences(text: str, limit: int) -> str:
    """As many as fit, or else the first words."""
    if len(text) <= limit:
        return text
    end = 0
    for sentence in sentences(text[: limit + 1]):
        if end + len(sentence) > limit:
            break
        end += len(sentence)
    return text[:end].rstrip() or clip(text, max(limit, 0))


def split_into_sections(document: Document) -> list[Section]:
    """Each run of blocks, under the headings and terms that it belongs to."""
    sections = [Section((), [])]
    path: list[_Heading] = []
    for block in document.blocks:
        section = sections[-1]
        if block.kind not in ("heading", "term"):
            # A block after the end of a definition no longer stands under its term.
            if path and path[-1].depth > 6 + block.term_depth:
                path = [heading for heading in path if heading.depth <= 6 + block.term_depth]
                sections.append(Section(_texts(path), []))
            sections[-1].blocks.append(block)
            continue

        depth = block.level if block.kind == "heading" else 6 + block.level
        text, anchors = block.text, block.anchors
        if path and not section.blocks and not section.heading_url:
            above = path[-1]
            if block.kind == "term" and above.depth == depth and len(above.text) + len(text) < MAX_HEADING:
                text = f"{above.text}, {text}"  # terms in a row share one definition
                anchors += sections.pop().anchors
            elif above.depth < depth and len(above.text) <= MAX_OUTER_HEADING and len(path) < MAX_DEPTH:
                anchors += sections.pop().anchors  # the path will show it
        path = [heading for heading in path if heading.depth < depth][: MAX_DEPTH - 1]
        path.append(_Heading(depth, _shortened(text, MAX_HEADING)))
        # The path holds no long text, so such a heading is also its section's first paragraph.
        is_lossy = len(block.text) > MAX_HEADING
        blocks = [Block("paragraph", block.text, links=block.links)] if is_lossy else []
        sections.append(Section(_texts(path), blocks, anchors, _heading_url(block)))
    return _without_title([section for section in sections if section.blocks or section.headings], document.title)


def _without_title(sections: list[Section], title: str) -> list[Section]:
    """A heading that is above all the others, and that the title holds, need not open every path."""
    outermost = {_shortened(section.headings[0], MAX_OUTER_HEADING) for section in sections if section.headings}
    if len(outermost) == 1 and outermost.pop().removesuffix("\u2026").replace("`", "") in title:
        for section in sections:
            section.headings = section.headings[1:] or section.headings
    return sections


def cut_section(section: Section, first_id: int) -> list[Passage]:
    groups: list[tuple[list[Block], bool]] = []
    room = 0  # in the last group
    for block in section.blocks:
        size = len(block_text(block))
        if size <= room and not block.anchors:  # a read from an anchor must not start with the entry before it
            groups[-1][0].append(block)
            room -= size + 1
        elif size <= USUAL_PASSAGE:
            groups.append(([block], False))
            room = USUAL_PASSAGE - size
        else:
            groups += (([piece], continues) for piece, continues in _pieces(block))
            room = 0
    return [
        Passage(first_id + at, 0, section.headings, tuple(blocks), at == 0, continues, heading_url=section.heading_url)
        for at, (blocks, continues) in enumerate(groups or [([], False)])
    ]


def join_pieces(first: Block, second: Block) -> Block:
    if first.rows:
        return replace(first, rows=first.rows + second.rows[second.header_rows :])
    return replace(first, text=first.text + second.text, links=first.links + _moved(second.links, len(first.text)))


def split_passage(passage: Passage, chars: int) -> tuple[Passage, Passage]:
    """Its opening, of at most about so many characters, and the rest. Either may have no blocks."""
    opening, rest = [], list(passage.blocks)
    while rest and len(block_text(rest[0])) <= chars:
        opening.append(rest.pop(0))
        chars -= len(block_text(opening[-1])) + 1
    if rest and not opening and chars > 0:
        first, rest[0] = _split_block(rest[0], chars)
        opening.append(first)
    return (
        replace(passage, blocks=tuple(opening), is_cut=True, ends_page=False),
        replace(passage, blocks=tuple(rest), opens_section=False),
    )


def _split_block(block: Block, chars: int) -> tuple[Block, Block]:
    """Between rows, lines or sentences, unless the first of them is too long."""
    for count in range(len(block.rows) - 1, block.header_rows, -1):
        first = replace(block, rows=block.rows[:count])
        if len(block_text(first)) <= chars:
            return first, replace(block, rows=block.rows[: block.header_rows] + block.rows[count:])
    if block.rows:
        block = Block("paragraph", "; ".join(" | ".join(row) for row in block.rows))
    text = block.text
    end = (text.rfind("\n", 0, chars) + 1 if block.kind == "code" else len(first_sentences(text, chars))) or chars
    links = _moved([link for link in block.links if link.start >= end], -end)
    first = replace(block, text=text[:end], links=tuple(link for link in block.links if link.end <= end))
    return first, replace(block, text=text[end:], links=links)


def _heading_url(heading: Block) -> str:
    """Only where the whole heading is one link. One with an anchor most likely leads to the heading itself."""
    is_link = [(link.start, link.end) for link in heading.links] == [(0, len(heading.text))]
    return heading.links[0].url if is_link and heading.kind == "heading" and "#" not in heading.links[0].url else ""


def _texts(path: list[_Heading]) -> tuple[str, ...]:
    if not path:
        return ()
    return (*(_shortened(heading.text, MAX_OUTER_HEADING) for heading in path[:-1]), path[-1].text)


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{clip(text, limit - 1)}\u2026"


def _pieces(block: Block) -> Iterator[tuple[Block, bool]]:
    """Each piece, and whether it continues the one before it."""
    if block.rows:
        yield from _table_pieces(block)
        return
    texts = (_CODE_PIECE if block.kind == "code" else _PROSE_PIECE).findall(block.text)
    start = next_link = 0
    for text in texts:
        end, first_link = start + len(text), next_link
        while next_link < len(block.links) and block.links[next_link].start < end:
            next_link += 1
        links = _moved(block.links[first_link:next_link], -start) if next_link > first_link else ()
        yield replace(block, text=text, links=links, anchors=() if start else block.anchors), start > 0
        start = end


def _table_pieces(table: Block) -> Iterator[tuple[Block, bool]]:
    """A few rows at a time, each time under the header."""
    header, body = table.rows[: table.header_rows], table.rows[table.header_rows :]
    header_size = sum(map(_row_size, header))
    if header_size > MAX_LINE or not body:
        header, body, header_size = (), table.rows, 0
    rows: list[tuple[str, ...]] = []
    size, continues = 0, False
    for row in body:
        row_size = _row_size(row)
        if rows and size + row_size > max(USUAL_PASSAGE, header_size):
            yield replace(table, rows=(*header, *rows), header_rows=len(header)), continues
            rows, size, continues = [], 0, True
        if row_size > MAX_LINE:
            yield from _row_as_prose(row, header[-1] if header else ())
            continues = False
        else:
            rows.append(row)
            size += row_size
    if rows:
        yield replace(table, rows=(*header, *rows), header_rows=len(header)), continues


def _row_as_prose(row: Sequence[str], names: Sequence[str]) -> Iterator[tuple[Block, bool]]:
    cells = (f"{names[at]}: {cell}" if at < len(names) and names[at] else cell for at, cell in enumerate(row))
    return _pieces(Block("paragraph", " | ".join(cells)))


def _row_size(row: Sequence[str]) -> int:
    return sum(map(len, row)) + 3 * len(row)


def _moved(links: Sequence[Link], by: int) -> tuple[Link, ...]:
    return tuple(Link(link.start + by, link.end + by, link.url) for link in links)
