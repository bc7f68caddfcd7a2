"""The text filter that finds an answer's citation marks as it streams, and turns them into links."""

import re

from sidecar.citations.links import Citation, link_to
from sidecar.citations.marks import MARK_START, Mark, may_grow, read_marks
from sidecar.evidence.sources import Source, Sources
from sidecar.jsonio import join_pieces
from sidecar.markdown import MarkdownContext
from sidecar.url_scan import ends_in_url

_find_mark = re.compile(MARK_START).search


class CitationLinker:
    """A mark such as `[2]` comes out as `([2: host](URL))`. Without `links` it is only recorded."""

    def __init__(self, sources: Sources, links: bool = True) -> None:
        self.trigger = MARK_START if links else ""
        self.citations: list[Citation] = []  # with offsets in this filter's output
        self.length = 0  # of the output, once it is closed
        self._sources = sources
        self._links = links
        self._context = MarkdownContext()
        self._held = ""
        self._ready: list[str] = []  # output that `feed` has yet to give
        self._uncounted: list[str] = []  # output that is not yet in `length`

    @property
    def idle(self) -> bool:
        return not (self._links and self._held)

    def feed(self, text: str) -> str:
        if not self._held and not _find_mark(text):
            self._context.add(text)
            self._uncounted.append(text)
            return text
        released = self._scan(self._held + text, final=False)
        return released if self._links else text

    def close(self) -> str:
        released = self._scan(self._held, final=True)
        self._count()
        return released if self._links else ""

    def _scan(self, text: str, final: bool) -> str:
        context = self._context
        position = copied = passed = 0
        end = len(text)
        while bracket := _find_mark(text, position):
            start = bracket.start()
            context.add(text[passed:start])
            context.update()
            passed = start
            if context.in_code_block or context.in_inline_code or context.in_json():
                position = start + 1
                continue
            if not final and may_grow(text, start, context):
                end = start
                break
            marks, position = read_marks(text, start, context, self._sources)
            for mark in marks:
                between = text[copied : mark.start]
                before = text[start : mark.start] or context.before
                # Without a space, the link would become the target of `[9]`, or part of a bare URL.
                apart = (between.endswith("]") and mark.start > start) or ends_in_url(before)
                self._write(between)
                self._write_mark(mark, text[mark.start : mark.end], apart)
                copied = mark.end
        context.add(text[passed:end])
        self._write(text[copied:end])
        self._held = text[end:]
        released = "".join(self._ready)
        self._ready.clear()
        return released

    def _write_mark(self, mark: Mark, as_written: str, apart: bool) -> None:
        links = [link_to(source) for source in mark.sources]
        if not (self._links and all(links)):
            self._write_cited(as_written, *mark.sources)
            return
        for link, source in zip(links, mark.sources, strict=True):
            self._write(" " if apart else "")
            self._write_cited(link, source)
            apart = True

    def _write_cited(self, text: str, *sources: Source) -> None:
        self._count()
        self.citations += [Citation(source, self.length, self.length + len(text)) for source in sources]
        self._write(text)

    def _write(self, text: str) -> None:
        self._ready.append(text)
        self._uncounted.append(text)

    def _count(self) -> None:
        self.length += len(join_pieces(self._uncounted))
        self._uncounted.clear()
