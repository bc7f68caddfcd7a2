"""Where a streamed answer stands in its Markdown: in prose, in code or in JSON."""

import re

_KEPT = 80  # characters of a line's start, of the answer's start, and before the present position
_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?!.*`)|~{3,})(.*)")
_LIST_ITEM = re.compile(r"\s*(?:[-*+\u2022]|\d+[.)])\s")
_INDENTS = ("    ", "\t")
_BACKTICKS = re.compile(r"(?<!\\)`+")
_THINKING_END = re.compile(r"</(?:\w{1,12}:)?think(?:ing)?>|\[/THINK]")
_JSON_START = re.compile(r"""\{\s*["}]|\[[\s\d,.-]*(?:["{\[]|true\b|false\b|null\b)""")


class MarkdownContext:
    """`add` only queues text. Call `update` before reading the rest, so that plain tokens cost nothing."""

    def __init__(self) -> None:
        self._queued: list[str] = []
        self.add = self._queued.append
        self.before = ""  # the last few characters
        self._begin_answer()

    def _begin_answer(self) -> None:
        self.opening = ""  # how the answer begins, after any thinking and white space
        self.line = ""  # how the present line begins
        self._fence = ""
        self._in_list = False
        self._may_indent = True  # an indented line here would be code
        self._span = 0  # the number of backticks that opened the present inline code
        self._unfinished = ""  # backticks or a backslash, which the next text may continue

    def update(self) -> None:
        text = "".join(self._queued)
        self._queued.clear()
        seen = self.before + text
        self.before = seen[-_KEPT:]
        for thinking_end in _THINKING_END.finditer(seen) if "/" in seen else ():
            if thinking_end.end() > len(seen) - len(text):
                self._begin_answer()
                text = seen[thinking_end.end() :]
        if len(self.opening) < _KEPT:
            self.opening = (self.opening + text).lstrip()[:_KEPT]
        *lines, last = text.split("\n")
        for line in lines:
            self._end_line((self.line + line)[:_KEPT])
        self.line = (self.line + last)[:_KEPT]
        if self._unfinished or "`" in last or "\\" in last:
            self._count_backticks(last)

    @property
    def in_code_block(self) -> bool:
        return bool(self._fence) or (self._may_indent and self.line.startswith(_INDENTS))

    @property
    def in_inline_code(self) -> bool:
        """A backtick that is never closed counts to the end of its line, since a stream cannot look ahead."""
        return bool(self._span_after(self._unfinished) if self._unfinished else self._span)

    def in_json(self, following: str = "") -> bool:
        return bool(_JSON_START.match(self.opening + following))

    def _end_line(self, line: str) -> None:
        fence = _FENCE.match(line)
        if self._fence:
            if fence and fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
        elif fence:
            self._fence = fence[1]
        elif not line.strip():
            self._may_indent = not self._in_list
        elif not (self._may_indent and line.startswith(_INDENTS)):
            self._in_list = bool(_LIST_ITEM.match(line)) or (self._in_list and line[0].isspace())
            self._may_indent = False
        self.line, self._span, self._unfinished = "", 0, ""

    def _count_backticks(self, text: str) -> None:
        text = self._unfinished + text
        finished = text.rstrip("`").removesuffix("\\")
        self._span = self._span_after(finished)
        self._unfinished = text[len(finished) :][:_KEPT]

    def _span_after(self, text: str) -> int:
        span = self._span
        for run in _BACKTICKS.findall(text):
            span = 0 if span == len(run) else span or len(run)
        return span
