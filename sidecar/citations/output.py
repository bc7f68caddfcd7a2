"""The text that leaves the linker, with the place of each citation in it."""

from collections.abc import Iterable

from sidecar.citations.links import Action, Citation
from sidecar.citations.matching import Match
from sidecar.jsonio import join_pieces


class Output:
    def __init__(self, removes_marks: bool) -> None:
        self.citations: list[Citation] = []
        self.gap = ""  # spaces that wait, since they go too if a mark is removed after them
        self._removes_marks = removes_marks
        self._after_removal = False
        self._ready: list[str] = []
        self._uncounted: list[str] = []
        self._length = 0

    def write(self, text: str) -> None:
        if self._removes_marks:
            text = self.gap + text
            kept = text.rstrip(", " if self._after_removal else " ")  # as in "[1], [2]"
            if kept and self._after_removal:
                self._after_removal = False
                kept = text.rstrip(" ")
            text, self.gap = kept, text[len(kept) :]
        self._ready.append(text)
        self._uncounted.append(text)

    def cite(self, text: str, matches: Iterable[Match], claim: str, action: Action) -> None:
        start = self.length()
        self.citations += [
            Citation(match.source, start, start + len(text), claim, match.sentence, action) for match in matches
        ]
        self.write(text)

    def remove_mark(self) -> None:
        self.gap, self._after_removal = "", True

    def length(self) -> int:
        self._length += len(join_pieces(self._uncounted))
        self._uncounted.clear()
        return self._length

    def take(self, final: bool = False) -> str:
        text = "".join(self._ready) + (self.gap if final else "")
        self._ready.clear()
        return text
