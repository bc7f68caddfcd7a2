"""Writes a source's passages out as Markdown: each under its heading, in the page's order, with every gap marked."""

import re
from collections.abc import Iterable, Iterator

from sidecar.evidence.document import Block, BlockKind
from sidecar.evidence.passages import Passage, first_sentences, join_pieces
from sidecar.evidence.sanitize import disarm_tokens, one_visible_line, safe_url, visible, without_footnotes

GAP = "[\u2026]"
HEADING = "## "
_BETWEEN_HEADINGS = " \u203a "
_MAX_INDENT = 6  # levels of a list

_BACKTICKS = re.compile("`{3,}")
_LANGUAGE = re.compile(r"[\w+#.-]{1,20}")
_FENCE = re.compile(r" *(`{3,})([^`]*)")
# Prose that starts so would read as our own markup.
_LOOKS_LIKE_MARKUP = re.compile(r"```|~~~|#{1,6} |\| |\[\u2026]$")
_BULLET = re.compile(r" *(?:(?:-|\d{1,9}[.)]) )?")
_SOURCE_NUMBER = re.compile(r"(\s*)[\[\u3010](\^?[1-9]\d*)[\]\u3011]")
_SOURCE_ENTRY = re.compile(r"^\[\d+] .*\n+https?://", re.MULTILINE)
_AFTER_PAGE_NAME = re.compile(r"$| [-|\u2013\u2014\xb7] ")
_LINK_TARGET = re.compile(r"]\((https?://(?:[^\s()]|\([^\s()]*\))++)\)")


def write_passages(passages: Iterable[Passage], title: str, with_links: bool = False) -> str:
    """`title` stands above this text, so a first heading that only repeats it is left out."""
    lines: list[str] = []
    previous: Passage | None = None
    for run in _runs(sorted(passages, key=lambda passage: passage.id)):
        first = run[0]
        follows = previous is not None and first.follows(previous)
        if previous and not follows and (previous.id >= 0 or first.id != 0 or previous.is_cut):
            lines.append(GAP)
        if heading := _heading_above(first, previous, title):
            lines.append(_linked(heading, first.heading_url) if with_links and first.heading_url else heading)
        if not first.opens_section and not follows and lines[-1:] != [GAP]:
            lines.append(GAP)
        for block in _joined_blocks(run):
            if block.rows and lines and lines[-1].startswith("| "):
                lines.append("")  # or its rows would seem to stand under the other table's header
            lines += filter(None, [_write_block(block, with_links)])
        previous = run[-1]
    if previous and not previous.ends_page:
        lines.append(GAP)
    return disarm_tokens("\n".join(lines))


def heading_line(headings: tuple[str, ...], title: str) -> str:
    return HEADING + one_visible_line(_BETWEEN_HEADINGS.join(headings) or title)


def repeats_title(headings: tuple[str, ...], title: str) -> bool:
    """Whether a heading is the title, less the site's name after it. To be a part of the title is not enough."""
    if len(headings) != 1:
        return False
    heading = headings[0].replace("`", "")
    return title.startswith(heading) and bool(_AFTER_PAGE_NAME.match(title, len(heading)))


def body_size(passage: Passage, with_links: bool = False) -> int:
    """About the characters that its blocks take, without the cost of writing them."""
    size = 0
    for block in passage.blocks:
        if block.rows:
            size += _rows_size(block.rows)
        elif block.kind == "code":
            size += len(block.text) + len(block.language) + 9
        else:
            size += len(block.text) + 1 + len(_bullet(block))
            size += sum(len(link.url) + 4 for link in block.links) if with_links else 0
    return size


def shared_size(piece: Passage) -> int:
    """Of the fence or the header, which a later piece of a block shares with the one before it."""
    block = piece.blocks[0]
    if block.rows:
        return _rows_size(block.rows[: block.header_rows])
    return len(block.language) + 9 if block.kind == "code" else 1 + len(_bullet(block))


def added_size(passage: Passage) -> int:
    """What it adds to an opened page's text, after the passage before it."""
    size = body_size(passage, with_links=True)
    if passage.continues_block:
        return size - shared_size(passage)
    return size + _heading_size(passage) * passage.opens_section


def opening_size(passage: Passage) -> int:
    """What it takes beyond that, where it opens a part."""
    size = 2 * len(GAP) + 2 + _heading_size(passage) * (not passage.opens_section)
    return size + shared_size(passage) if passage.continues_block else size


def _heading_size(passage: Passage) -> int:
    link_size = len(passage.heading_url) + 4 if passage.heading_url else 0
    return sum(map(len, passage.headings)) + 3 * len(passage.headings) + 1 + link_size


def _rows_size(rows: tuple[tuple[str, ...], ...]) -> int:
    return sum(sum(map(len, row)) + 3 * len(row) + 2 for row in rows)


def written_lines(passage: Passage) -> list[str]:
    """The lines of its blocks, less fences, as they stand in a text that holds the passage."""
    text = disarm_tokens("\n".join(_write_block(block, with_links=False) for block in passage.blocks))
    return [line.strip() for line in text.split("\n") if line.strip() and not _FENCE.fullmatch(line)]


def made_safe(markdown: str) -> str:
    """For a text that a client sent back, which may no longer be ours. What we wrote ourselves stays as it is."""
    lines = []
    fence = ""
    for line, fence in _with_fences(disarm_tokens(visible(markdown))):
        if not fence and (number := _SOURCE_NUMBER.match(line)):
            line = f"{number[1]}\u27e6{number[2]}\u27e7{line[number.end() :]}"
        lines.append(line)
    return "\n".join([*lines, fence] if fence else lines)


def opening_of(markdown: str, limit: int) -> str:
    """As much of a written text as fits. Code and tables are cut between lines, and the cut is marked."""
    if len(markdown) <= limit:
        return markdown
    kept: list[str] = []
    open_fence = ""
    room = limit - len(GAP)
    for line, fence in _with_fences(markdown):
        if len(line) + len(fence) + 2 > room:
            if not (fence or open_fence or line.startswith((HEADING, "| "))):
                kept += filter(None, [first_sentences(line, room - 1)])
            break
        kept.append(line)
        room -= len(line) + 1
        open_fence = fence
    while kept and not open_fence and (kept[-1] == GAP or kept[-1].startswith(HEADING)):
        kept.pop()
    return "\n".join([*kept, *filter(None, [open_fence]), GAP]) if kept else ""


def text_by_heading(markdown: str) -> dict[str, str]:
    """What a written text holds under each of its heading lines."""
    lines: dict[str, list[str]] = {"": []}
    under = lines[""]
    for line, fence in _with_fences(markdown):
        if not fence and line.startswith(HEADING):
            under = lines.setdefault(_without_links(line), [])
        else:
            under.append(_without_links(line))
    return {heading: "\n".join(under) for heading, under in lines.items()}


def plain_lines(markdown: str) -> Iterator[tuple[BlockKind, str]]:
    """The page's own words in a written text, without our marks, fences, bullets and links' targets."""
    was_open = ""
    for line, fence in _with_fences(markdown):
        if fence or was_open:
            if fence and was_open and line.strip():
                yield "code", line.strip()
            was_open = fence
        elif line.startswith(HEADING):
            yield "heading", line.removeprefix(HEADING)
        elif line.startswith("| "):
            yield "table", line[1:].removesuffix("|").strip().replace("\\|", "|")
        elif line.strip() and line != GAP:
            words = _without_links(_BULLET.sub("", line, count=1))
            yield "paragraph", words[1:] if words[:1] == "\\" and _LOOKS_LIKE_MARKUP.match(words, 1) else words


def link_targets(markdown: str) -> list[str]:
    return _LINK_TARGET.findall(markdown)


def _without_links(line: str) -> str:
    return re.sub(rf"\[([^\[\]]*){_LINK_TARGET.pattern}", r"\1", line) if "](" in line else line


def _with_fences(markdown: str) -> Iterator[tuple[str, str]]:
    """Each line, and the fence that is open after it."""
    fence = ""
    for line in markdown.split("\n"):
        if "```" in line and (found := _FENCE.fullmatch(line)):
            if not fence:
                fence = found[1]
            elif found[1].startswith(fence) and not found[2].strip():
                fence = ""
        yield line, fence


def _runs(passages: list[Passage]) -> list[list[Passage]]:
    """The passages that follow each other within a section."""
    runs: list[list[Passage]] = []
    for passage in passages:
        if runs and passage.follows(runs[-1][-1]) and not passage.opens_section:
            runs[-1].append(passage)
        else:
            runs.append([passage])
    return runs


def _heading_above(passage: Passage, previous: Passage | None, title: str) -> str:
    if previous and previous.headings:
        is_same_section = passage.headings == previous.headings and not passage.opens_section
        return "" if is_same_section else heading_line(passage.headings, title)
    is_redundant = passage.blocks and repeats_title(passage.headings, title)
    return heading_line(passage.headings, title) if passage.headings and not is_redundant else ""


def _linked(heading: str, url: str) -> str:
    above, between, own = heading.removeprefix(HEADING).rpartition(_BETWEEN_HEADINGS)
    return f"{HEADING}{above}{between}[{own}]({_link_target(url)})"


def _joined_blocks(run: list[Passage]) -> list[Block]:
    blocks: list[Block] = []
    for passage in run:
        if blocks and passage.continues_block:
            blocks[-1] = join_pieces(blocks[-1], passage.blocks[0])
            blocks += passage.blocks[1:]
        else:
            blocks += passage.blocks
    return blocks


def _write_block(block: Block, with_links: bool) -> str:
    if block.rows:
        return "\n".join(map(_write_row, block.rows))
    if block.kind == "code":
        return _write_code(block)
    text = without_footnotes(one_visible_line(_with_links(block) if with_links else block.text))
    if _LOOKS_LIKE_MARKUP.match(text):
        text = f"\\{text}"
    return text and _bullet(block) + text


def _write_row(row: tuple[str, ...]) -> str:
    cells = (one_visible_line(cell).replace("|", "\\|") for cell in map(disarm_tokens, map(visible, row)))
    return f"| {' | '.join(cells)} |"


def _write_code(block: Block) -> str:
    code = visible(block.text).removesuffix("\n")
    fence = "`" * (max(map(len, _BACKTICKS.findall(code)), default=2) + 1)
    language = block.language if _LANGUAGE.fullmatch(block.language) else ""
    fenced = f"{fence}{visible(language)}\n{code}\n{fence}"
    # Markdown takes an indented fence's indent off its lines, so the code stays the same and opens no entry of ours.
    return "  " + fenced.replace("\n", "\n  ") if _SOURCE_ENTRY.search(code) else fenced


def _bullet(block: Block) -> str:
    if block.kind != "item":
        return ""
    return "  " * min(max(block.level - 1, 0), _MAX_INDENT) + (f"{block.marker} " if block.marker else "  ")


def _with_links(block: Block) -> str:
    parts: list[str] = []
    done = 0
    for link in block.links:
        words = block.text[link.start : link.end]
        # A link whose words are a number in brackets is a footnote, and a bare "#" is a button for a script.
        leads_somewhere = words.strip() and not _SOURCE_NUMBER.fullmatch(words) and not link.url.endswith("#")
        if link.start >= done and leads_somewhere:
            parts += block.text[done : link.start], f"[{words}]({_link_target(link.url)})"
            done = link.end
    return "".join(parts) + block.text[done:]


def _link_target(url: str) -> str:
    url = safe_url(url)
    return url if _LINK_TARGET.fullmatch(f"]({url})") else url.replace("(", "%28").replace(")", "%29")
