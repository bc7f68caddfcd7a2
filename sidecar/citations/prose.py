"""Tells an answer's prose from its code, data, maths and markup, also where no fence says which is which."""

import re

from sidecar.citations.code_lines import ends_as_code, is_code_line
from sidecar.markdown import MarkdownContext

MAX_DEPTH = 100  # of the brackets that are tracked

# An element whose name has an underscore is a tool call, as agents have their models write them.
_CODE_TAG = r"(?:\w+:)?(?:[A-Za-z]+_\w+|function|invoke|parameter|tool|pre|code|script|style)\b"
_TOKEN = re.compile(
    rf"""(?=[\\$<`"'/*()\[\]{{}}]) (?:
        \\(?:begin|end)\b | \\. | \$+ | `+ | "{{3}} | '{{3}} | (?<!\S)/\*(?![\w/.]) | \*/
      | </?think(?:ing)?> | </(?P<closed>{_CODE_TAG})>
      | (?<![\w`]) <(?P<opened>{_CODE_TAG}) [^<>\n]{{0,200}}> | (?P<call>(?<=[A-Za-z0-9_])\() | ["()\[\]{{}}]
    )""",
    re.VERBOSE,
)
_MATHS_ENDS = {"$$": "$$", "\\[": "\\]", "\\(": "\\)", "\\begin": "\\end"}
_COMMENT_ENDS = {"/*": "*/", '"""': '"""', "'''": "'''"}
_OPENED_BY = {")": ("(", "call", "["), "]": ("[",), "}": ("{",)}  # an interval may open with `[` and close with `)`
_PRICE_RANGE_END = re.compile(r" ?[.,;)|]| -")  # after the "$$" of a restaurant's prices


class Prose:
    """`add` only queues text. Call `update` at each bracket and line end, and wherever the state is read."""

    def __init__(self) -> None:
        self.markdown = MarkdownContext()
        self.in_thinking = False
        self._queued: list[str] = []
        self._tag = ""  # the element of code that is open
        self._comment_end = ""  # of the comment or the long string that is open
        self._in_backticks = False
        self._begin_paragraph()

    def _begin_paragraph(self) -> None:
        """A bracket or a formula that is never closed counts only to the end of its paragraph."""
        self._brackets: list[str] = []
        self._in_string = False
        self._maths_end = ""
        self._follows_code = False  # the line before this one was code

    def add(self, text: str) -> None:
        self._queued.append(text)

    def update(self) -> None:
        text = "".join(self._queued)
        self._queued.clear()
        if not text:
            return
        line_before, last = self.markdown.line, self.markdown.before[-1:]
        self.markdown.add(text)
        self.markdown.update()
        if not self.markdown.in_code_block:
            # A backslash and its bracket come in two updates.
            self._read(last + text if last == "\\" and text[0] == "[" else text, line_before)

    def end_line(self) -> None:
        self.update()
        if not self.markdown.line.strip() or self.markdown.in_code_block:
            self._begin_paragraph()
        else:
            self._follows_code = self._in_code_line or ends_as_code(self.markdown.before.rpartition("\n")[2])
        self._in_backticks = self._in_string = False
        self.markdown.add("\n")
        self.markdown.update()

    @property
    def in_code(self) -> bool:
        markdown = self.markdown
        if markdown.in_code_block or markdown.in_inline_code or markdown.in_json():
            return True
        if self._tag or self._maths_end or self._comment_end or self._in_code_line:
            return True
        return any(bracket != "(" for bracket in self._brackets)

    @property
    def _in_code_line(self) -> bool:
        return bool(self.markdown.line) and is_code_line(self.markdown.line, self._follows_code)

    def _read(self, text: str, line_before: str) -> None:
        for token in _TOKEN.finditer(text):
            opens_line = not (line_before + text[max(token.start() - 80, 0) : token.start()]).strip()
            if self._comment_end and "think" not in token[0]:
                self._comment_end = "" if token[0] == self._comment_end else self._comment_end
            elif token[0][0] == "<":
                self._read_tag(token, opens_line)
            elif token[0][0] == "`":
                self._in_backticks = not self._in_backticks
            elif self._in_backticks:
                continue
            elif self._maths_end:
                self._maths_end = "" if token[0] == self._maths_end else self._maths_end
            elif token[0] == '"':
                self._in_string = not self._in_string and "{" in self._brackets
            elif self._in_string:
                continue
            elif token[0] in _COMMENT_ENDS and (token[0] != "/*" or opens_line):
                self._comment_end = _COMMENT_ENDS[token[0]]
            elif token[0] in _MATHS_ENDS:
                is_price = token[0] == "$$" and _PRICE_RANGE_END.match(text, token.end())
                self._maths_end = "" if is_price else _MATHS_ENDS[token[0]]
            else:
                self._read_bracket("call" if token["call"] else token[0])

    def _read_tag(self, tag: re.Match[str], opens_line: bool) -> None:
        if tag["closed"]:
            self._tag = "" if tag["closed"] == self._tag else self._tag
        elif tag["opened"]:
            # In the middle of a sentence, `<your_key>` is a placeholder that nothing will close.
            following = tag.string[tag.end() : tag.end() + 1]
            if not self._in_backticks and (opens_line or following in ("", "<", "{") or tag["opened"] == "code"):
                self._tag = self._tag or tag["opened"]
        else:
            self.in_thinking = tag[0][1] != "/"
            self._tag, self._comment_end, self._in_backticks = "", "", False
            self._begin_paragraph()

    def _read_bracket(self, bracket: str) -> None:
        if bracket in _OPENED_BY:
            if self._brackets and self._brackets[-1] in _OPENED_BY[bracket]:
                self._brackets.pop()
        elif bracket in ("(", "call", "[", "{") and len(self._brackets) < MAX_DEPTH:
            self._brackets.append(bracket)
