"""Writes text that is raised, lowered or struck out."""

from typing import Literal

from sidecar.evidence.line import Line
from sidecar.evidence.text import raised

Look = Literal["", "sup", "sub", "struck"]


def add_runs(line: Line, text: str, look: Look) -> None:
    """Office may cut text into runs anywhere, so `text` is that of all the neighbours with this look."""
    words = text.strip()
    if words and look == "struck":
        text = f" ~~{words}~~ "
    elif words and look:
        text = raised(look, words, line.pieces[-1][-1:] if line.pieces else "", "") + " " * text.endswith(" ")
    line.pieces.append(text)
