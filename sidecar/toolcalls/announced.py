"""Finds a search that a model announces in words, and then never calls."""

import re

MAX_OPENING = 800  # characters. An announcement opens the reply

INTENT = r"\b(?:I(?:\ will|['\u2019]ll|(?:['\u2019]m|\ am)\ going\ to|\ need\ to)|Let(?:\ me|['\u2019]s))\b"

_WEB_SEARCH = r"(?i:(?:web|online|internet)[ _]search|search(?:ing)?\ (?:the\ (?:web|internet)|online))"
_ANNOUNCEMENT = re.compile(
    rf"""(?: {INTENT}\ [^.!?\n]{{0,60}}? | \A\W*(?=Searching) ) {_WEB_SEARCH}
    (?: [^.!?\n]{{0,60}}? (?:\bquery|\ search\ for) | \ for
      | [^.!?\n]{{0,100}} [.:]\s+ \**(?:Search\ [Qq]|Q)uery\**  # in a sentence or a line of its own
    ) :?\**\ [*`]*
    (?P<quoted>["\u201c](?P<query>[^"\u201c\u201d\n]{{2,300}})["\u201d])""",
    re.VERBOSE,
)
_THINKING_END = re.compile(r"</think(?:ing)?>|\[/THINK]")
_NEXT_LINE = re.compile(r"\n\s*(?=\S)")
TRIGGER = '"|\u201d'


class Announcement:
    """Reads the opening of a reply, less any thinking and call markup. It holds nothing back."""

    def __init__(self) -> None:
        self.query = ""
        self.quoted = ""  # the query as the model wrote it
        self.words = ""  # the whole announcement
        self._opening = ""
        self._line_has_ended = False

    def add(self, text: str) -> int | None:
        """Gives the place in `text` where prose goes on below an announcement, if it does."""
        start = 0
        if not self.query:
            if len(self._opening) >= MAX_OPENING:
                return None
            seen = self._opening + text
            if seen.lstrip().startswith(("<think", "[THINK]")):
                if not (thinking_end := _THINKING_END.search(seen)):
                    self._opening = f"<think{seen[-12:]}"  # enough to find an end that comes in two pieces
                    return None
                seen = seen[thinking_end.end() :]
            known, self._opening = len(seen) - len(text), seen[:MAX_OPENING]
            if not ('"' in text or "\u201d" in text):
                return None
            if not (found := _ANNOUNCEMENT.search(self._opening)):
                return None
            self.query, self.quoted, self.words = found["query"], found["quoted"], found[0]
            start = found.end() - known
        carried = "\n" * self._line_has_ended
        if next_line := _NEXT_LINE.search(carried + text, start):
            return next_line.end() - len(carried)
        self._line_has_ended |= "\n" in text[start:]
        return None

    def ignore(self) -> None:
        self.query, self._opening = "", " " * MAX_OPENING
