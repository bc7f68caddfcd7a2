"""Finds a search that a model announces in words, and then never calls."""

import re

MAX_OPENING = 800  # characters. An announcement opens the reply

_ANNOUNCEMENT = re.compile(
    r"""\b(?:I(?:\ will|'ll|'m\ going\ to|\ am\ going\ to)|Let\ me|Let's)\ [^.!?\n]{0,60}?
    (?:web[ _]search|search\ the\ web|search\ online) (?:[^.!?\n]{0,60}?\bquery|\ for) :?\ [*`]*
    (?P<quoted>["\u201c](?P<query>[^"\u201c\u201d\n]{2,300})["\u201d])""",
    re.VERBOSE,
)
_NEXT_LINE = re.compile(r"\n\s*(?=\S)")
TRIGGER = '"|\u201d'


class Announcement:
    """Reads the opening of a reply, less any call markup. It holds nothing back."""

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
            known = len(self._opening)
            if known >= MAX_OPENING:
                return None
            self._opening += text[: MAX_OPENING - known]
            if not ('"' in text or "\u201d" in text) or self._opening.lstrip().startswith(("<think", "[THINK]")):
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
